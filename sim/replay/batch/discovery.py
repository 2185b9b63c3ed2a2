"""Discovery of the flights under a directory: flight records, and videos with their logs, in any layout."""

import difflib
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import Field, model_validator

from edge.common.config_loader import load_config
from edge.common.config_model import ConfigModel
from edge.common.errors import InputError
from edge.common.video_container import has_subtitle_track
from edge.common.video_files import find_subtitle_sidecar, list_video_parts

LOG_SUFFIXES = ".tlog", ".bin", ".ulg"  # in order of preference, for a flight that has several logs
LOG_DIRECTORY_NAMES = "log", "logs"
REPLAY_OUTPUT_NAMES = "commands.tlog", "annotated.mp4"
MIN_KEY_SIMILARITY = 0.75


class FlightNotes(ConfigModel):
    """The options of `replay` for one video, from `VIDEO.yaml` or `flight.yaml`."""

    log: str | None = None
    first_frame_boot_s: float | None = Field(default=None, ge=0, lt=1e7)
    height_m: float | None = Field(default=None, ge=0.5, le=500)
    fixed_camera: bool = False

    @model_validator(mode="before")
    @classmethod
    def _drop_unrelated_keys(cls, document: Any) -> Any:
        """The file may also hold the user's own keys. A key that resembles a field stays, and is reported as a typo."""
        return {
            key: value
            for key, value in document.items()
            if difflib.get_close_matches(key, cls.model_fields, n=1, cutoff=MIN_KEY_SIMILARITY)
        }


@dataclass(frozen=True)
class DiscoveredFlight:
    name: str
    footage_paths: tuple[Path, ...]  # a flight record, or the parts of a video
    log_path: Path | None = None  # None for a flight record, and for a video with a subtitle file
    rig_path: Path | None = None
    truth_path: Path | None = None
    notes: FlightNotes = field(default_factory=FlightNotes)
    error: str | None = None  # why it cannot be replayed

    @property
    def is_record(self) -> bool:
        return self.footage_paths[0].suffix.lower() == ".mcap"

    @property
    def recorded_paths(self) -> list[Path]:
        """The files that the aircraft and its camera wrote."""
        if self.log_path:
            return [*self.footage_paths, self.log_path]
        if self.is_record:
            return list(self.footage_paths)
        return [*self.footage_paths, *filter(None, map(find_subtitle_sidecar, self.footage_paths))]


def find_flights(root: Path) -> list[DiscoveredFlight]:
    if not root.is_dir():
        raise InputError(f"{root} is not a directory. Pass the directory that contains the flights.")
    flights = sorted(_DirectoryIndex(root.resolve()).iterate_flights(), key=lambda flight: flight.name)
    if not flights:
        raise InputError(f"{root} contains no flight record (.mcap) and no video. Check the path.")
    return flights


class _DirectoryIndex:
    """The files, videos and logs under `root`, by directory."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._files = dict(_walk_directories(root))
        self._videos = {
            directory: [video for video in list_video_parts(directory) if video.name not in REPLAY_OUTPUT_NAMES]
            for directory in self._files
        }
        self._logs: dict[Path, list[Path]] = {}  # the logs in logs/ are listed under its parent
        for directory, files in self._files.items():
            is_log_directory = directory.name.lower() in LOG_DIRECTORY_NAMES and directory != root
            logs = self._logs.setdefault(directory.parent if is_log_directory else directory, [])
            logs.extend(path for path in files if path.suffix.lower() in LOG_SUFFIXES)

    def iterate_flights(self) -> Iterator[DiscoveredFlight]:
        for directory, videos in self._videos.items():
            for path in self._files[directory]:
                if path.suffix.lower() == ".mcap":
                    yield DiscoveredFlight(self._get_flight_name(path), (path,))
            if len(videos) > 1 and self._is_one_recording(directory):
                yield self._build_video_flight(tuple(videos), is_only_video=True)
            else:
                for video in videos:
                    yield self._build_video_flight((video,), is_only_video=len(videos) == 1)

    def _get_flight_name(self, path: Path) -> str:
        """Return the relative path decoded as UTF-8, in any locale."""
        return os.fsencode(path.relative_to(self._root).as_posix()).decode(errors="replace")

    def _find_file(self, directories: Iterable[Path], *names: str) -> Path | None:
        """Return the first case-insensitive match, in the order of `directories` and then of `names`."""
        for directory in directories:
            for name in names:
                for path in self._files[directory]:
                    if path.name.lower() == name:
                        return path
        return None

    def _get_ancestors(self, video: Path) -> list[Path]:
        return [directory for directory in video.parents if directory.is_relative_to(self._root)]

    def _load_notes(self, directory: Path, *stems: str) -> FlightNotes:
        path = self._find_file([directory], *(f"{stem}.{suffix}" for stem in stems for suffix in ("yaml", "yml")))
        if path is None or path.stat().st_size == 0:
            return FlightNotes()
        return load_config(path, FlightNotes, "Notes", "docs/guides/season.md")

    def _is_one_recording(self, directory: Path) -> bool:
        """Videos that share a `first_frame_boot_s` in `flight.yaml` are the parts of one recording."""
        try:
            return self._load_notes(directory, "flight").first_frame_boot_s is not None
        except InputError:
            return True  # so that the error is reported once

    def _build_video_flight(self, parts: tuple[Path, ...], *, is_only_video: bool) -> DiscoveredFlight:
        video = parts[0]
        stem = video.stem.lower()
        name = self._get_flight_name(video)
        try:
            notes = self._load_notes(video.parent, stem, "flight")
            log_path = video.parent / notes.log if notes.log else self._find_log(video)
        except (InputError, OSError) as error:
            return DiscoveredFlight(name, parts, error=str(error))
        truth_names = [f"{stem}.truth.csv", "truth.csv"] if is_only_video else [f"{stem}.truth.csv"]
        return DiscoveredFlight(
            name=name,
            footage_paths=parts,
            log_path=log_path,
            rig_path=self._find_file(self._get_ancestors(video), "rig.yaml", "rig.yml"),
            truth_path=self._find_file([video.parent], *truth_names),
            notes=notes,
        )

    def _find_log(self, video: Path) -> Path | None:
        """Return the log with the video's stem, else None if it has subtitles, else the nearest unmatched log."""
        if log_path := self._find_log_by_stem(video):
            return log_path
        if find_subtitle_sidecar(video):
            return None
        for directory in self._get_ancestors(video):
            unmatched_logs = _select_preferred_logs(self._get_unmatched_logs(directory))
            if len(unmatched_logs) == 1:
                return unmatched_logs[0]
            if unmatched_logs:
                raise InputError(
                    f"The video's log may be any of {len(unmatched_logs)} in {directory}. "
                    f"Rename the log to match the video, or write `log: NAME` in {video.stem}.yaml."
                )
        if has_subtitle_track(video):
            return None
        raise InputError("The video has no log. Put its .tlog, .BIN, .ulg or .SRT beside it, under the same name.")

    def _find_log_by_stem(self, video: Path) -> Path | None:
        stem = video.stem.lower()
        for directory in self._get_ancestors(video):
            # A log in an ancestor directory belongs to a video of the same stem in that directory, if there is one.
            if directory != video.parent and any(other.stem.lower() == stem for other in self._videos[directory]):
                continue
            matches = [log for log in self._logs.get(directory, []) if log.stem.lower() == stem]
            if matches:
                return _select_preferred_logs(matches)[0]
        return None

    def _get_unmatched_logs(self, directory: Path) -> list[Path]:
        """Return the logs of `directory` that share their stem with no video in or below it."""
        video_stems = {
            video.stem.lower()
            for video_directory, videos in self._videos.items()
            if video_directory.is_relative_to(directory)
            for video in videos
        }
        return [log for log in self._logs.get(directory, []) if log.stem.lower() not in video_stems]


def _walk_directories(root: Path) -> Iterator[tuple[Path, list[Path]]]:
    """Yield each directory once with its files, following links, and ignoring hidden entries and replay outputs."""

    def raise_walk_error(error: OSError) -> None:
        if Path(error.filename).name != "lost+found":
            raise error

    visited_paths = set()
    for directory, subdirectory_names, file_names in os.walk(root, onerror=raise_walk_error, followlinks=True):
        real_path = os.path.realpath(directory)
        if real_path in visited_paths:
            subdirectory_names.clear()
            continue
        visited_paths.add(real_path)
        subdirectory_names[:] = sorted(name for name in subdirectory_names if not name.startswith("."))
        names = sorted(name for name in file_names if not name.startswith(".") and name not in REPLAY_OUTPUT_NAMES)
        yield Path(directory), [Path(directory, name) for name in names]


def _select_preferred_logs(logs: list[Path]) -> list[Path]:
    """Return those of `logs` whose suffix comes first in `LOG_SUFFIXES`."""
    for suffix in LOG_SUFFIXES:
        matches = [log for log in logs if log.suffix.lower() == suffix]
        if matches:
            return matches
    return []
