"""The model file format: a zip archive of `manifest.json` and data members. Loading one never runs code."""

import io
import json
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from models.errors import ModelError

FORMAT_NAME = "sprayline-model"
FORMAT_VERSION = 2  # the newest. A file states the oldest version that can hold it.
MANIFEST_MEMBER = "manifest.json"
MAX_UNPACKED_BYTES = 512 << 20

_CORRUPTION_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, LookupError, TypeError, ValueError)


@dataclass(frozen=True)
class ModelBundle:
    """The contents of a model file."""

    kind: str
    info: dict[str, Any]  # the manifest's JSON object, whose keys depend on `kind`
    members: Mapping[str, bytes]  # by file name within the archive
    version: int = 1

    def read_array(self, name: str) -> np.ndarray:
        """Decode the member `name`.npy, rejecting pickled objects and non-finite values."""
        array: np.ndarray = np.load(io.BytesIO(self.members[f"{name}.npy"]), allow_pickle=False)
        if not np.isfinite(array).all():
            raise ValueError(f"array {name} contains NaN or infinity")
        return array

    def has_array(self, name: str) -> bool:
        return f"{name}.npy" in self.members


def pack_arrays(**arrays: np.ndarray) -> dict[str, bytes]:
    """Encode arrays as bundle members. Each keyword is a stored name, and so part of the file format."""
    members = {}
    for name, array in arrays.items():
        buffer = io.BytesIO()
        np.save(buffer, array, allow_pickle=False)
        members[f"{name}.npy"] = buffer.getvalue()
    return members


def serialize_bundle(bundle: ModelBundle) -> bytes:
    """Return the contents of a model file. Equal bundles give identical bytes."""
    manifest = {"format": FORMAT_NAME, "version": bundle.version, "kind": bundle.kind, "info": bundle.info}
    members = {MANIFEST_MEMBER: json.dumps(manifest, indent=1, allow_nan=False).encode(), **bundle.members}
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def write_bundle(path: Path, bundle: ModelBundle) -> None:
    """Write a model file in place. To replace a user's file atomically, pass a staging path."""
    content = serialize_bundle(bundle)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


@contextmanager
def open_bundle(path: Path, *kinds: str) -> Iterator[ModelBundle]:
    """Read a model file whose kind is in `kinds`, or of any kind if none is given.

    An error that the block raises for a missing or malformed member becomes a ModelError that names `path`.
    """
    if not path.is_file():
        raise ModelError(f"Model {path} is not a file. Check the path.")
    try:
        yield _read_bundle(path, kinds)
    except _CORRUPTION_ERRORS as error:
        cause = f"no {error}" if isinstance(error, KeyError) else str(error).partition("\n")[0]
        raise ModelError(
            f"Model {path} is damaged or is not a Sprayline model ({cause}). Copy it again or create a new one."
        ) from error


def _read_bundle(path: Path, kinds: tuple[str, ...]) -> ModelBundle:
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise ValueError(f"it unpacks to more than {MAX_UNPACKED_BYTES >> 20} MB")
        members = {name: archive.read(name) for name in archive.namelist()}
    manifest = json.loads(members.pop(MANIFEST_MEMBER))
    if manifest["format"] != FORMAT_NAME:
        raise ValueError(f"the manifest's format is not {FORMAT_NAME}")
    if manifest["version"] > FORMAT_VERSION:
        raise ModelError(f"Model {path} has format version {manifest['version']}. Upgrade Sprayline to open it.")
    if kinds and manifest["kind"] not in kinds:
        raise ModelError(f"Model {path} is a {manifest['kind']} model. Pass a {' or '.join(kinds)} model.")
    return ModelBundle(manifest["kind"], manifest["info"], members, manifest["version"])
