"""The hint for a file of the wrong kind: what the file is, and which commands take it. Used only after an error."""

import re
import zipfile
from enum import Enum
from pathlib import Path

from edge.common.video_files import VIDEO_SUFFIXES
from firmware_bridge.logs import detect_log_format
from ground.inspection import IMAGE_SUFFIXES, MAP_SUFFIXES, TABLE_SUFFIXES, YAML_SUFFIXES, has_model_manifest
from ground.rig_setup.camera_files import is_calibration_file
from models.bundle import open_bundle
from models.errors import ModelError
from models.spray.serialization import PROFILES

HEADER_BYTES = 1 << 16


class FileKind(Enum):
    """Each value is a description, and the commands that take the kind."""

    VIDEO = "a video", "`sprayline replay`, `sprayline scout` or `sprayline learn`"
    LOG = "a flight log", "`sprayline replay` or `sprayline scout` as --log, with the flight's video"
    SUBTITLES = "a subtitle file", "`sprayline replay` or `sprayline scout` as --log, with its video"
    RECORD = "a flight record", "`sprayline report` or `sprayline replay`"
    SPRAY_MODEL = "a spray model", "`sprayline replay`, `sprayline check` or `sprayline fly` as --model"
    OTHER_MODEL = "a model from `sprayline train`", "`sprayline predict`, `sprayline evaluate` or `sprayline export`"
    RIG = "a rig", "`sprayline replay`, `sprayline check` or `sprayline fly` as --config"
    CALIBRATION = "a camera calibration", "`sprayline calibrate camera`"
    JOB_SPEC = "a job's settings", "`sprayline job new`, which creates the job's directory"
    JOB = "a prepared job", "`sprayline job mission` or `sprayline job records`, or to `sprayline fly` as --job"
    MAP = "a map or mission file", "`sprayline job new`, by naming it as the boundary in a job's YAML file"
    RASTER = "a TIFF image", "`sprayline plots` or `sprayline predict`"
    IMAGE = "an image", "`sprayline predict`, or its directory to `sprayline learn` or `sprayline scout`"
    LABELS = "an annotation file", "`sprayline learn`, with its images"
    TABLE = "a table", "`sprayline plots` as --spad, `sprayline ratios`, or `sprayline learn` as --times"

    def __init__(self, description: str, commands: str) -> None:
        self.description = description
        self.commands = commands


MODEL_KINDS = {FileKind.SPRAY_MODEL, FileKind.OTHER_MODEL}
IMAGE_KINDS = {FileKind.IMAGE, FileKind.RASTER}
# Parameters, and the kinds that they take. A parameter is an option or argument name, or "COMMAND NAME" where
# commands differ. One that takes only a directory has no kind, and one that is not listed gets no hint.
ACCEPTED_KINDS: list[tuple[list[str], set[FileKind]]] = [
    (["--config", "--baseline-config"], {FileKind.RIG}),
    (["--model", "--baseline-model"], {FileKind.SPRAY_MODEL}),
    (["--grader", "--baseline-grader", "export model_path"], {FileKind.OTHER_MODEL}),
    (["model_path", "model_paths"], MODEL_KINDS),
    (["--log", "log_paths"], {FileKind.LOG, FileKind.SUBTITLES}),
    (["--job", "job_path", "job refill directory", "job retract directory", "job records directory"], {FileKind.JOB}),
    (["--area", "--areas", "--spray-areas", "--non-spray-areas"], {FileKind.MAP}),
    (["--polygons", "--block", "--grey-card", "--fence-from"], {FileKind.MAP}),
    (["--catch", "--edges", "--times", "--spad", "--nitrogen", "ratios plots"], {FileKind.TABLE}),
    (["dataset", "--dataset", "dataset_directory", "season directory", "--against"], set()),
    (["record_path", "--record"], {FileKind.RECORD}),
    (["scout flight", "calibrate mount video"], {FileKind.VIDEO, FileKind.RECORD}),
    (["footage"], {FileKind.VIDEO, FileKind.RECORD, FileKind.LOG}),
    (["inspect file"], set(FileKind) - {FileKind.JOB_SPEC, FileKind.LABELS}),
    (["--video"], {FileKind.VIDEO}),
    (["spec_path"], {FileKind.JOB_SPEC}),
    (["mosaic"], {FileKind.RASTER}),
    (["calibrate camera sources"], {FileKind.VIDEO, FileKind.CALIBRATION, *IMAGE_KINDS}),
    (["calibrate colour sources"], {FileKind.VIDEO, *IMAGE_KINDS}),
    (["learn source_paths"], {FileKind.VIDEO, FileKind.RECORD, FileKind.LABELS, *IMAGE_KINDS}),
    (["predict input_path"], {FileKind.VIDEO, *IMAGE_KINDS}),
    (["evaluate dataset_directory"], {FileKind.LABELS}),
]
KINDS_BY_PARAMETER = {name: kinds for names, kinds in ACCEPTED_KINDS for name in names}


def describe_wrong_file(command_name: str, parameter_name: str, path: Path) -> str | None:
    """Return the hint if `path` is of a known kind that the parameter does not take."""
    expected_kinds = KINDS_BY_PARAMETER.get(f"{command_name} {parameter_name}", KINDS_BY_PARAMETER.get(parameter_name))
    if expected_kinds is None:
        return None
    try:
        kind = identify_file(path)
    except (OSError, ModelError, zipfile.BadZipFile):
        return None
    if kind is None or kind in expected_kinds:
        return None
    return f"{path} is {kind.description}: pass it to {kind.commands}."


def identify_file(path: Path) -> FileKind | None:
    """Identify a file by its first bytes, or else by its suffix. It is not validated."""
    if path.is_dir():
        return FileKind.JOB if (path / "job.json").is_file() else None
    if not path.is_file() or not path.stat().st_size:
        return None
    with path.open("rb") as file:
        header = file.read(HEADER_BYTES)
    suffix = path.suffix.lower()
    if header.startswith(b"\x89MCAP"):
        return FileKind.RECORD
    if has_model_manifest(path):
        with open_bundle(path) as bundle:
            return FileKind.SPRAY_MODEL if bundle.kind in PROFILES else FileKind.OTHER_MODEL
    if suffix in VIDEO_SUFFIXES or header[4:8] == b"ftyp":
        return FileKind.VIDEO
    if header.startswith((b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")):
        return FileKind.RASTER
    if log_format := detect_log_format(path):
        return FileKind.SUBTITLES if log_format == "srt" else FileKind.LOG
    if path.name == "job.json":
        return FileKind.JOB
    if is_calibration_file(path):
        return FileKind.CALIBRATION
    if suffix in IMAGE_SUFFIXES:
        return FileKind.IMAGE
    if suffix in TABLE_SUFFIXES:
        return FileKind.TABLE
    return _identify_text(suffix, header.replace(b"\0", b"").lower())


def _identify_text(suffix: str, header: bytes) -> FileKind | None:
    """YAML, JSON, XML, text and zip files each hold several kinds."""
    if suffix in YAML_SUFFIXES:
        if re.search(rb"(?m)^\W*nozzles\W*:", header):
            return FileKind.RIG
        return FileKind.JOB_SPEC if re.search(rb"(?m)^\W*boundary\W*:", header) else None
    if suffix == ".json" and re.search(rb'"(?:shapes|annotations|categories|images)"\s*:\s*\[', header):
        return FileKind.LABELS
    if suffix in (".json", ".xml", ".txt", ".zip"):
        is_map = re.search(rb'"coordinates"|"filetype"|iso11783|qgc wpl|taskdata|\.(?:shp|dbf|kml)', header)
        return FileKind.MAP if is_map else None
    return FileKind.MAP if suffix in MAP_SUFFIXES else None
