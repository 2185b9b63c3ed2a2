"""The hidden file in an output directory that lists which command wrote each result, with the result's hash."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

MANIFEST_NAME = ".sprayline-outputs.json"
MANIFEST_VERSION = 1
HASH_BLOCK_BYTES = 1 << 20


@dataclass
class OutputManifest:
    """The manifest of `directory`, as read and updated by the command `command_name`."""

    directory: Path
    command_name: str
    entries: dict[str, object]  # by file name
    is_modified: bool = False

    @classmethod
    def from_directory(cls, directory: Path, command_name: str) -> "OutputManifest":
        """A missing, corrupt or newer manifest is read as empty, so that no file counts as owned."""
        try:
            document = json.loads((directory / MANIFEST_NAME).read_bytes())
            entries = dict(document["files"]) if document["version"] == MANIFEST_VERSION else {}
        except (OSError, ValueError, TypeError, KeyError, RecursionError):
            entries = {}
        return cls(directory, command_name, entries)

    @property
    def path(self) -> Path:
        return self.directory / MANIFEST_NAME

    def is_owned(self, name: str) -> bool:
        """Return whether this command wrote the file `name`, and its content is unchanged."""
        if name not in self.entries:
            return False
        file_hash = compute_file_hash(self.directory / name)
        return file_hash is not None and self.entries[name] == self._build_entry(file_hash)

    def set_hash(self, name: str, file_hash: str | None) -> None:
        """List `name` as written by this command. A `file_hash` of None removes its entry."""
        self.is_modified = True
        if file_hash is None:
            self.entries.pop(name, None)
        else:
            self.entries[name] = self._build_entry(file_hash)

    def to_json(self) -> str:
        return json.dumps({"version": MANIFEST_VERSION, "files": self.entries}, indent=1, sort_keys=True) + "\n"

    def _build_entry(self, file_hash: str) -> dict[str, str]:
        return {"command": self.command_name, "sha256": file_hash}


def compute_file_hash(path: Path) -> str | None:
    """Return the SHA-256 of a regular file in hexadecimal, or None for a link, a directory or a missing file."""
    if path.is_symlink() or not path.is_file():
        return None
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(HASH_BLOCK_BYTES):
            digest.update(block)
    return digest.hexdigest()
