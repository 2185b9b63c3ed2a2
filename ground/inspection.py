"""A file's metadata, as JSON-serialisable values. Each format is opened by the reader that the other commands use."""

import math
import zipfile
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

import numpy as np
from typing_extensions import TypedDict

from edge.common.errors import InputError
from edge.common.video_files import RAW_STREAM_SUFFIXES, VIDEO_SUFFIXES, find_subtitles, list_video_parts
from firmware_bridge.errors import LinkError
from firmware_bridge.events import Heartbeat
from firmware_bridge.logs import FlightLog, LogSegment, detect_log_format, open_log
from firmware_bridge.logs.derived import METRES_PER_DEGREE
from firmware_bridge.logs.photos import PHOTO_SUFFIXES, read_photo_metadata
from firmware_bridge.logs.time_series import wrap_angles
from ground.rig_setup.camera_files import is_calibration_file, read_camera_info

IMAGE_SUFFIXES = PHOTO_SUFFIXES | {".png", ".bmp", ".webp"}
YAML_SUFFIXES = {".yaml", ".yml"}
TABLE_SUFFIXES = {".csv", ".tsv", ".xlsx"}
VECTOR_SUFFIXES = {".geojson", ".json", ".kml", ".kmz", ".gpkg", ".zip", ".xml", ".shp", ".shx", ".dbf", ".prj"}
GROUND_STATION_SUFFIXES = {".poly", ".txt", ".plan", ".waypoints", ".mission", ".fen", ".fence"}
MAP_SUFFIXES = VECTOR_SUFFIXES | GROUND_STATION_SUFFIXES | {".tif", ".tiff", ".geotiff"}
SUPPORTED_FORMATS = "a log, video, photograph, flight record, model, rig, calibration, job, table or map"
MAX_LISTED_SUFFIXES = 20
# A video is truncated only if it is shorter than its header states by both of these.
TRUNCATION_FRAME_COUNT = 5
TRUNCATION_S = 0.5

# The keys for a log, model, rig or map depend on the file. The other kinds have a TypedDict below.
FileMetadata = Mapping[str, object]


class LatLon(TypedDict):
    lat: float
    lon: float


class DirectoryMetadata(TypedDict):
    kind: str
    entries: dict[str, int]


class LogSegmentMetadata(TypedDict):
    start_utc: str | None
    positions_from_to_s: list[float]
    gaps: int
    flown_m: int
    height_from: str
    height_m: list[float | None] | None
    rates_hz: dict[str, float]
    modes: list[str]
    assumptions: list[str]


class VideoMetadata(TypedDict):
    kind: str
    duration_s: float | None
    frames: int
    cut_short: bool
    fps: float | None
    size_px: tuple[int, int]
    codec: str
    rotation_deg: int
    parts: list[str]
    subtitles: list[str]


class GimbalAngles(TypedDict):
    roll: float | None
    tilt: float
    heading: float | None


class PhotoFileMetadata(TypedDict):
    kind: str
    size_px: tuple[int, int]
    camera: str | None
    camera_clock: str | None
    first_position: LatLon | None
    height_m: float | None
    altitude_m: float | None
    gimbal_deg: GimbalAngles | None


class RecordMetadata(TypedDict):
    kind: str
    duration_s: float
    first_position: Any
    start_utc: str | None
    profile: str
    model: Any
    grader: Any
    dry_run: bool
    frames: int
    openings: int
    flown_m: float
    sprayed_m: float
    whole: bool
    warnings: list[str]


class JobMetadata(TypedDict):
    kind: str
    name: str
    first_position: LatLon | None
    spray: str
    dose: dict[str, Any] | None
    sorties: int


class CameraInfoMetadata(TypedDict):
    kind: str
    size_px: tuple[int, int]
    focal_px: tuple[float, float]
    centre_px: tuple[float, float]
    distortion_model: str
    distortion: tuple[float, ...]


class TableMetadata(TypedDict):
    kind: str
    columns: list[str]
    rows: int


def inspect_path(path: Path) -> FileMetadata:
    if path.is_dir():
        return _inspect_directory(path)
    if not path.is_file():
        raise InputError(f"{path} is not a file or a directory. Check the path.")
    if not path.stat().st_size:
        raise InputError(f"{path} is empty. Copy it again.")
    with path.open("rb") as file:
        magic_bytes = file.read(8)
    suffix = path.suffix.lower()
    if suffix == ".mcap" or magic_bytes.startswith(b"\x89MCAP"):
        return _inspect_record(path)
    if suffix == ".model" or has_model_manifest(path):
        return _inspect_model(path)
    if path.name == "job.json":
        return _inspect_job(path)
    if _is_part_of_taskdata(path):
        return _inspect_map(path.parent)
    if suffix in VIDEO_SUFFIXES or magic_bytes[4:] == b"ftyp":
        return _inspect_video(path)
    if is_calibration_file(path):
        return _inspect_camera_info(path)
    if detect_log_format(path):
        return _describe_log(open_log(path))
    inspectors: dict[str, Callable[[Path], FileMetadata]] = {
        **dict.fromkeys(MAP_SUFFIXES, _inspect_map),
        **dict.fromkeys(TABLE_SUFFIXES, _inspect_table),
        **dict.fromkeys(YAML_SUFFIXES, _inspect_rig),
        **dict.fromkeys(IMAGE_SUFFIXES, _inspect_photo),
    }
    if suffix not in inspectors:
        raise InputError(f"{path} has an unsupported format. Pass {SUPPORTED_FORMATS}.")
    return inspectors[suffix](path)


def _inspect_directory(directory: Path) -> FileMetadata:
    if (directory / "job.json").is_file():
        return _inspect_job(directory)
    if list_video_parts(directory):
        return _inspect_video(directory)
    names = [entry.name.lower() for entry in directory.iterdir() if not entry.name.startswith(".")]
    suffix_counts = Counter(Path(name).suffix or "other" for name in names)
    if {"taskdata", "taskdata.xml"} & set(names) or suffix_counts.keys() & {".shp", ".kml"}:
        return _inspect_map(directory)
    with suppress(LinkError):
        return _describe_log(open_log(directory))
    return DirectoryMetadata(kind="folder", entries=dict(suffix_counts.most_common(MAX_LISTED_SUFFIXES)))


def has_model_manifest(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return "manifest.json" in archive.namelist()
    except (zipfile.BadZipFile, ValueError, NotImplementedError):
        return False


def _is_part_of_taskdata(path: Path) -> bool:
    if path.suffix.lower() not in (".bin", ".xml") or not path.name.upper().startswith(("GRD", "TLG", "LINKLIST")):
        return False
    return any(sibling.name.upper() == "TASKDATA.XML" for sibling in path.parent.iterdir())


def _to_lat_lon(lat_deg: float, lon_deg: float) -> LatLon | None:
    """Return None for a position that is out of range, or is the (0, 0) of a receiver with no fix."""
    is_valid = abs(lat_deg) <= 90 and abs(lon_deg) <= 180 and (lat_deg, lon_deg) != (0, 0)
    return LatLon(lat=round(lat_deg, 7), lon=round(lon_deg, 7)) if is_valid else None


def _round_finite(value: float, digit_count: int = 2) -> float | None:
    """Return None for NaN or infinity. Adding 0.0 turns -0.0 into 0.0."""
    return round(float(value), digit_count) + 0.0 if math.isfinite(value) else None


def _describe_log(log: FlightLog) -> FileMetadata:
    metadata = {"kind": log.kind, "duration_s": round(log.duration_s, 3), "first_position": None, **log.metadata}
    metadata["damaged_bytes"] = log.corrupt_byte_count
    if not log.segments:
        return {**metadata, "note": "The log has no position: the GPS had no fix, or none was logged."}
    metadata["first_position"] = _to_lat_lon(*log.segments[0].position.values[0].tolist())
    segments = [_describe_log_segment(segment) for segment in log.segments]
    if len(segments) == 1:
        return {**metadata, **segments[0]}
    return {**metadata, "boots": segments}


def _describe_log_segment(segment: LogSegment) -> LogSegmentMetadata:
    trajectory = segment.build_trajectory()
    position = segment.position
    longitude_scale = math.cos(math.radians(position.values[0, 0]))
    steps_deg = wrap_angles(np.diff(position.values, axis=0), 360) * (1, longitude_scale)
    heights_m = trajectory.height_m[np.isfinite(trajectory.height_m)]
    series_by_name = {
        "position": position,
        "attitude": segment.attitude,
        "rangefinder": segment.ranges,
        "gimbal": segment.view,
    }
    start_utc = None
    if segment.boot_unix_time_s:
        start_utc = datetime.fromtimestamp(
            round(segment.boot_unix_time_s + segment.span_s[0]), timezone.utc
        ).isoformat()
    modes = [event.mode for _, event in segment.read_state_events() if isinstance(event, Heartbeat)]
    return LogSegmentMetadata(
        start_utc=start_utc,
        positions_from_to_s=[round(time_s, 3) for time_s in segment.span_s],
        gaps=int(position.gap_mask.sum()),
        flown_m=round(np.hypot(*steps_deg.T).sum() * METRES_PER_DEGREE),
        height_from=trajectory.height_from,
        height_m=[_round_finite(heights_m.min()), _round_finite(heights_m.max())] if len(heights_m) else None,
        rates_hz={
            name: round(1 / series.period_s, 2)
            for name, series in series_by_name.items()
            if len(series) and name not in segment.assumptions
        },
        modes=list(dict.fromkeys(modes)),
        assumptions=list(segment.assumptions.values()),
    )


def _inspect_video(path: Path) -> VideoMetadata:
    from edge.common.video import count_frames, open_video

    video = open_video(path)
    has_timestamps = video.header_frame_count > 0 and video.path.suffix.lower() not in RAW_STREAM_SUFFIXES
    frame_count, last_frame_s = count_frames(video)
    is_truncated = (
        has_timestamps
        and frame_count < video.header_frame_count - TRUNCATION_FRAME_COUNT
        and last_frame_s < video.header_duration_s - TRUNCATION_S
    )
    duration_s = last_frame_s if is_truncated else video.header_duration_s
    return VideoMetadata(
        kind="video",
        duration_s=round(duration_s, 3) if has_timestamps else None,
        frames=frame_count,
        cut_short=is_truncated,
        fps=round(video.fps, 3) if has_timestamps else None,
        size_px=video.size_px,
        codec=video.codec,
        rotation_deg=video.rotation_deg,
        parts=[part.name for part in video.parts],
        subtitles=[subtitle_path.name for subtitle_path in map(find_subtitles, video.parts) if subtitle_path],
    )


def _inspect_photo(path: Path) -> PhotoFileMetadata:
    photo = read_photo_metadata(path)
    roll_deg, tilt_deg, heading_deg = (_round_finite(math.degrees(angle_rad), 1) for angle_rad in photo.view_rad)
    return PhotoFileMetadata(
        kind="photograph",
        size_px=photo.size_px,
        camera=photo.camera_model or None,
        camera_clock=str(photo.capture_time) if photo.capture_time else None,
        first_position=_to_lat_lon(photo.lat_deg, photo.lon_deg),
        height_m=_round_finite(photo.above_home_m),
        altitude_m=_round_finite(photo.altitude_m),
        gimbal_deg=None if tilt_deg is None else GimbalAngles(roll=roll_deg, tilt=tilt_deg, heading=heading_deg),
    )


def _inspect_record(path: Path) -> RecordMetadata:
    from edge.recording.reader import FlightRecord
    from ground.reports.record_analysis import RecordAnalysis

    analysis = RecordAnalysis(FlightRecord(path))
    analysis.process_record()
    summary = analysis.build_summary()
    return RecordMetadata(
        kind="record",
        duration_s=summary["duration_s"],
        first_position=summary["origin"],
        start_utc=summary["start_utc"],
        profile=summary["profile"],
        model=summary["model"],
        grader=summary["grader"],
        dry_run=summary["dry_run"],
        frames=summary["frames"],
        openings=summary["openings"],
        flown_m=summary["flown_m"],
        sprayed_m=summary["sprayed_m"],
        whole=summary["whole"],
        warnings=summary["warnings"],
    )


def _inspect_model(path: Path) -> FileMetadata:
    from models.bundle import open_bundle
    from models.spray.serialization import PROFILES, load_classifier

    with open_bundle(path) as bundle:
        manifest_fields = {key: value for key, value in dict(bundle.info).items() if key != "kind"}
    if bundle.kind in PROFILES:
        load_classifier(path)  # raises if the arrays are invalid
    return {"kind": "model", "model_kind": bundle.kind, **manifest_fields}


def _inspect_job(path: Path) -> FileMetadata:
    from edge.job.directory import JobDirectory
    from ground.jobs.job_summary import summarize_job

    job_directory = JobDirectory(path)
    job = job_directory.job
    dose = None
    if job.dose:
        dose = job.dose.model_dump(mode="json", exclude={"prescription": {"png", "l_ha"}}, exclude_defaults=True)
    metadata = JobMetadata(
        kind="job",
        name=job.name,
        first_position=_to_lat_lon(*job.origin_deg),
        spray=job.spray,
        dose=dose,
        sorties=len(job_directory.list_journals()),
    )
    return {**metadata, **summarize_job(job_directory)}


def _inspect_rig(path: Path) -> FileMetadata:
    """camera.source is omitted, because it may contain a password."""
    from edge.config.rig_file import load_rig

    settings = load_rig(path).model_dump(mode="json", exclude={"camera": {"source"}}, exclude_defaults=True)
    return {"kind": "rig", **settings}


def _inspect_camera_info(path: Path) -> CameraInfoMetadata:
    info = read_camera_info(path)
    focal_x_px, _, centre_x_px, _, focal_y_px, centre_y_px, *_ = info.matrix
    return CameraInfoMetadata(
        kind="camera_info",
        size_px=info.size_px,
        focal_px=(focal_x_px, focal_y_px),
        centre_px=(centre_x_px, centre_y_px),
        distortion_model=info.distortion_model,
        distortion=info.distortion,
    )


def _inspect_table(path: Path) -> TableMetadata:
    from ground.tables.table import read_header_and_row_count

    column_names, row_count = read_header_and_row_count(path)
    return TableMetadata(kind="table", columns=column_names, rows=row_count)


def _inspect_map(path: Path) -> FileMetadata:
    from ground.geo.summary import summarize_map_file

    return summarize_map_file(path)
