"""The coverage of a job's journals, cached in the job's directory so that a start need not read them all again.

The journals remain the truth. A snapshot is used only if its checksum is right, the job and its retractions are
unchanged, and every journal in it still has the same content. Otherwise the coverage is rebuilt from the journals.
The file is a SHA-256 line, a JSON header line, and the compressed tiles.
"""

import hashlib
import json
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from edge.common.output_files import write_atomic
from edge.core.coverage import CELL_SIZE_M, TILE_SIZE, CoverageMap
from edge.core.events import WETTING_STATES, CoverageTile
from edge.core.rasterize import iter_segment_batches
from edge.job.directory import JobDirectory, compute_job_hash
from edge.job.journal_reader import JournalReader
from edge.job.retraction import Retraction, list_retraction_files

SNAPSHOT_FILE_NAME = "coverage.cache"
SNAPSHOT_VERSION = 1  # raise it whenever the same journals would give other coverage
MAX_SNAPSHOT_BYTES = 256 << 20


class JournalFingerprint(NamedTuple):
    file_status: list[int]  # while it is unchanged, the file is not read
    sha256: str


class CoverageSnapshot:
    """`feed_watchdog` is called regularly while journals are read, which can take many seconds."""

    def __init__(self, directory: JobDirectory) -> None:
        self._directory = directory
        self._job_hash = compute_job_hash(directory.job)
        self._key = ""
        self._fingerprints: dict[str, JournalFingerprint] = {}  # by file name
        self._tiles: dict[tuple[int, int], bytes] = {}
        self._is_saved = True
        with suppress(OSError, LookupError, TypeError, ValueError, RecursionError):
            self._load_file()

    def list_tiles(self) -> list[CoverageTile]:
        return [CoverageTile(*key, np.frombuffer(packed, np.uint8)) for key, packed in self._tiles.items()]

    def update_from_journals(self, feed_watchdog: Callable[[], None]) -> None:
        """Make the coverage that of the directory's present journals. Raises `InputError` for a corrupt journal."""
        key = self._compute_key()
        retractions = self._directory.load_retractions()
        paths = {path.name: path for path in self._directory.list_journals()}
        if key != self._key or not self._confirm_fingerprints(paths, feed_watchdog):
            self._key = key
            self._fingerprints = {}
            self._tiles = {}
        new_paths = [path for name, path in paths.items() if name not in self._fingerprints]
        if new_paths:
            self._add_journals(new_paths, retractions, feed_watchdog)

    def save_file(self) -> None:
        """A write error is ignored: it only makes the next start slower."""
        if self._is_saved:
            return
        tile_index = [(*key, len(packed)) for key, packed in self._tiles.items()]
        header = json.dumps({"key": self._key, "journals": self._fingerprints, "tiles": tile_index})
        body = b"".join([header.encode(), b"\n", *self._tiles.values()])
        with suppress(OSError):
            write_atomic(self._directory.path / SNAPSHOT_FILE_NAME, _compute_sha256(body).encode() + b"\n" + body)
            self._is_saved = True

    def _load_file(self) -> None:
        with (self._directory.path / SNAPSHOT_FILE_NAME).open("rb") as file:
            checksum, _, body = file.read(MAX_SNAPSHOT_BYTES).partition(b"\n")
        if checksum.decode() != _compute_sha256(body):
            return
        header_line, _, packed_tiles = body.partition(b"\n")
        header = json.loads(header_line)
        offset = 0
        for row, column, size_bytes in header["tiles"]:
            self._tiles[row, column] = packed_tiles[offset : offset + size_bytes]
            offset += size_bytes
        self._fingerprints = {name: JournalFingerprint(*fields) for name, fields in header["journals"].items()}
        self._key = header["key"]  # last, so that a partly loaded snapshot is discarded

    def _compute_key(self) -> str:
        """Return a digest of everything but the journals that the coverage depends on."""
        retraction_hashes = [_compute_sha256(path.read_bytes()) for path in list_retraction_files(self._directory.path)]
        inputs = SNAPSHOT_VERSION, CELL_SIZE_M, TILE_SIZE, self._job_hash, retraction_hashes
        return _compute_sha256(json.dumps(inputs).encode())

    def _confirm_fingerprints(self, paths: dict[str, Path], feed_watchdog: Callable[[], None]) -> bool:
        """Return whether every cached journal is unchanged. A copy has another file status, but the same hash."""
        for name, fingerprint in self._fingerprints.items():
            if name not in paths:
                return False
            if _read_file_status(paths[name]) == fingerprint.file_status:
                continue
            present_fingerprint = _compute_fingerprint(paths[name])
            feed_watchdog()
            if present_fingerprint.sha256 != fingerprint.sha256:
                return False
            self._fingerprints[name] = present_fingerprint
            self._is_saved = False
        return True

    def _add_journals(
        self, paths: Sequence[Path], retractions: Sequence[Retraction], feed_watchdog: Callable[[], None]
    ) -> None:
        """A dry strip subtracts only a pass of its own journal, so the coverage of separate journals is a union."""
        coverage = CoverageMap()
        fingerprints = {}
        for path in paths:
            fingerprints[path.name] = _compute_fingerprint(path)  # first, so that a later append invalidates it
            for batch in iter_segment_batches(JournalReader(path, self._directory, retractions)):
                coverage.rasterize_segments([strip for strip in batch if strip.state in WETTING_STATES])
                feed_watchdog()
        for tile in coverage.export_tiles():
            bits = _decompress_bits(tile.packed.tobytes())
            if earlier_tile := self._tiles.get((tile.row, tile.column)):
                bits = bits | _decompress_bits(earlier_tile)
            self._tiles[tile.row, tile.column] = zlib.compress(bits.tobytes())
            feed_watchdog()
        self._fingerprints |= fingerprints
        self._is_saved = False


def _decompress_bits(packed: bytes) -> np.ndarray:
    return np.frombuffer(zlib.decompress(packed), np.uint8)


def _compute_sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _read_file_status(path: Path) -> list[int]:
    status = path.stat()
    return [status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def _compute_fingerprint(path: Path) -> JournalFingerprint:
    return JournalFingerprint(_read_file_status(path), _compute_sha256(path.read_bytes()))
