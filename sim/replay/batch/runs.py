"""One replay of one flight. Its results directory is named by a fingerprint of everything that they depend on."""

import hashlib
import re
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from edge.common.errors import InputError
from sim.replay.batch.discovery import DiscoveredFlight

SOURCE_ROOT = Path(__file__).parents[3]
FINGERPRINTED_PACKAGES = "calibration", "edge", "firmware_bridge", "ground", "models", "sim"
REPLAYS_DIRECTORY_NAME = "replays"
SPRAYED_GEOMETRY_NAME = "sprayed.wkb"


@dataclass(frozen=True)
class ReplaySetup:
    """The files that a flight is replayed with. With an empty setup, a flight record is read as it was flown."""

    model_path: Path | None = None
    rig_path: Path | None = None
    grader_path: Path | None = None

    @property
    def paths(self) -> tuple[Path | None, ...]:
        return self.model_path, self.rig_path, self.grader_path

    @property
    def is_empty(self) -> bool:
        return not any(self.paths)

    def apply_defaults(self, defaults: "ReplaySetup") -> "ReplaySetup":
        return ReplaySetup(*(path or default for path, default in zip(self.paths, defaults.paths, strict=True)))

    def to_absolute(self) -> "ReplaySetup":
        """Workers run in another working directory."""
        return ReplaySetup(*(path.absolute() if path else None for path in self.paths))


@dataclass(frozen=True)
class ReplayRun:
    flight: DiscoveredFlight
    setup: ReplaySetup
    directory: Path  # for its results


def plan_run(flight: DiscoveredFlight, setup: ReplaySetup, output_directory: Path) -> ReplayRun:
    if not (flight.is_record or setup.model_path):
        raise InputError("A video needs a model. Pass --model.")
    if not (flight.is_record or setup.rig_path):
        raise InputError("The video has no rig. Put a rig.yaml in its directory or a parent of it, or pass --config.")
    slug = re.sub(r"[^A-Za-z0-9]+", "-", flight.name)[-60:].strip("-")
    directory = output_directory / REPLAYS_DIRECTORY_NAME / f"{slug}-{compute_fingerprint(flight, setup)}"
    return ReplayRun(flight, setup, directory)


def resolve_setups(
    flight: DiscoveredFlight, candidate: ReplaySetup, baseline: ReplaySetup
) -> tuple[ReplaySetup, ReplaySetup | None]:
    """Return the complete candidate setup of `flight`, and the setup that it is compared with, if any.

    That is the requested `baseline`, else a flight record as flown, else a video on its own rig.
    """
    if flight.is_record:
        if baseline.is_empty:
            return candidate, baseline
        return candidate, baseline.apply_defaults(replace(candidate, rig_path=None))
    flight_setup = ReplaySetup(rig_path=flight.rig_path)
    replaces_rig = candidate.rig_path is not None and flight.rig_path is not None
    if baseline.is_empty and not replaces_rig:
        return candidate.apply_defaults(flight_setup), None
    return candidate.apply_defaults(flight_setup), baseline.apply_defaults(flight_setup).apply_defaults(candidate)


def compute_fingerprint(flight: DiscoveredFlight, setup: ReplaySetup) -> str:
    """Footage and logs count by name, size and modification time, because hashing them would be slow."""
    file_metadata = [(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in flight.recorded_paths]
    file_hashes = [_hash_file(path) if path else None for path in (*setup.paths, flight.truth_path)]
    description = ascii((file_metadata, file_hashes, dict(flight.notes), _hash_source_code()))
    return hashlib.sha256(description.encode()).hexdigest()[:16]


def _hash_file(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


@cache
def _hash_source_code() -> str:
    """The version number is not enough, because several commits share one."""
    paths = sorted(path for package in FINGERPRINTED_PACKAGES for path in (SOURCE_ROOT / package).rglob("*.py"))
    return hashlib.sha256("".join(map(_hash_file, paths)).encode()).hexdigest()
