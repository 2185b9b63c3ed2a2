"""Reading of a lens calibration that ROS or OpenCV saved as YAML, XML or JSON."""

import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

import yaml

from edge.common.config_loader import MAX_CONFIG_FILE_BYTES
from edge.common.errors import InputError
from edge.common.text import read_text

CALIBRATION_SUFFIXES = {".yaml", ".yml", ".xml", ".json"}
MAX_FILE_BYTES = 4 * MAX_CONFIG_FILE_BYTES  # OpenCV's samples also save every corner that they detected
# The names of each value, in lower case and without punctuation.
MATRIX_KEYS = "cameramatrix", "intrinsicmatrix", "intrinsics", "intrinsic", "mtx", "k"
DISTORTION_KEYS = "distortioncoefficients", "distortioncoeffs", "distcoeffs", "distcoeff", "distortion", "dist", "d"
SIZE_KEYS = "imagesize", "cameraresolution", "resolution"
SIDE_KEYS = ("imagewidth", "imageheight"), ("width", "height")
CALIBRATION_SIGNATURE = re.compile(rb"camera_?matrix|opencv[-_](?:matrix|storage)|distortion_model", re.IGNORECASE)
DISTORTION_MODELS = "plumb_bob", "rational_polynomial"
MAX_COEFFICIENT_COUNT = 8


class _CalibrationError(Exception):
    """The message is a predicate: the file's path is prepended as its subject."""


@dataclass(frozen=True)
class CameraInfo:
    size_px: tuple[int, int]
    matrix: tuple[float, ...]  # 3x3, by rows
    distortion_model: str
    distortion: tuple[float, ...]


def is_calibration_file(path: Path) -> bool:
    if path.suffix.lower() not in CALIBRATION_SUFFIXES:
        return False
    with path.open("rb") as file:
        return bool(CALIBRATION_SIGNATURE.search(file.read(MAX_CONFIG_FILE_BYTES).replace(b"\0", b"")))


def read_camera_info(path: Path) -> CameraInfo:
    if not path.is_file() or path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"Calibration {path} is not a file of at most {MAX_FILE_BYTES >> 20} MB. Check the path.")
    try:
        values = {re.sub(r"[\W_]", "", key).lower(): value for key, value in _read_document(path).items()}
        distortion = _parse_distortion(values)
        return CameraInfo(_parse_size_px(values), _parse_matrix(values), _parse_model(values, distortion), distortion)
    except _CalibrationError as error:
        raise InputError(f"Calibration {path} {error}") from None


def _read_document(path: Path) -> dict[str, Any]:
    """Return the top-level values, with every scalar as a string. JSON is read as YAML."""
    text = read_text(path)
    if text.lstrip().startswith("<"):
        from ground.geo.map_files import parse_xml, translate_map_errors

        with translate_map_errors(path):
            document = _convert_element(parse_xml(path.read_bytes().lstrip()))
    else:
        # OpenCV's first line, "%YAML:1.0", is not a valid directive, and it writes // comments into JSON.
        text = re.sub(r"(?m)^(?:%YAML|[ \t]*//).*", "", text).replace("\xa0", " ").expandtabs()
        try:
            document = next(yaml.load_all(text, yaml.BaseLoader), None)  # `rostopic echo` prints many messages
        except (yaml.YAMLError, RecursionError) as error:
            mark = getattr(error, "problem_mark", None)
            location = f" on line {mark.line + 1}" if mark else ""
            raise _CalibrationError(f"is not valid YAML or JSON{location}. Save it again.") from None
    if not isinstance(document, dict):
        raise _CalibrationError("has no named values. Pass a ROS camera_info file, or OpenCV's calibration file.")
    return document


def _convert_element(element: Element) -> Any:
    return {child.tag: _convert_element(child) for child in element} if len(element) else (element.text or "").strip()


def _parse_numbers(values: dict[str, Any], keys: tuple[str, ...], name: str) -> tuple[float, ...]:
    """Parse the first of `keys`: a number, a list, a list of rows, or a matrix with `rows`, `cols` and `data`."""
    value = next((values[key] for key in keys if key in values), None)
    if value is None:
        raise _CalibrationError(f"has no {name}. Add it; see docs/guides/calibration.md.")
    matrix = value if isinstance(value, dict) else {"data": value}
    data = matrix.get("data", "")
    rows = data if isinstance(data, list) else [data]
    items = [item for row in rows for item in (row if isinstance(row, list) else [row])]
    try:
        # XML and ROS Kinetic separate with spaces. With commas too, the commas may be decimal marks.
        texts = items[0].split() if len(items) == 1 and isinstance(items[0], str) else items
        numbers = tuple(map(float, texts))
        expected_count = int(matrix["rows"]) * int(matrix["cols"]) if {"rows", "cols"} <= matrix.keys() else None
    except (TypeError, ValueError):
        raise _CalibrationError(f"has an invalid {name}. Write decimal points, and commas between numbers.") from None
    if not all(map(math.isfinite, numbers)):
        raise _CalibrationError(f"has NaN or infinity in {name}. Calibrate the camera again.")
    # ROS's calibrator states 5 columns for any distortion model.
    if expected_count not in (None, len(numbers)) and (expected_count, len(numbers)) not in ((5, 8), (5, 14)):
        raise _CalibrationError(f"has {len(numbers)} numbers in {name}, whose size is {expected_count}. Correct it.")
    return numbers


def _parse_size_px(values: dict[str, Any]) -> tuple[int, int]:
    side_keys = next((keys for keys in SIDE_KEYS if values.keys() >= set(keys)), None)
    if side_keys:
        size_px = tuple(side for key in side_keys for side in _parse_numbers(values, (key,), "image size"))
    else:
        size_px = _parse_numbers(values, SIZE_KEYS, "image size (image_width and image_height)")
    if len(size_px) != 2 or not all(side > 0 and side.is_integer() for side in size_px):
        raise _CalibrationError("has an invalid image size. Set image_width and image_height, in pixels.")
    return int(size_px[0]), int(size_px[1])


def _parse_matrix(values: dict[str, Any]) -> tuple[float, ...]:
    matrix = _parse_numbers(values, MATRIX_KEYS, "camera_matrix")
    if len(matrix) != 9 or (matrix[3], *matrix[6:]) != (0, 0, 0, 1) or min(matrix[0], matrix[4]) <= 0:
        raise _CalibrationError("has an invalid camera_matrix. Write it by rows: fx, 0, cx, 0, fy, cy, 0, 0, 1.")
    return matrix


def _parse_distortion(values: dict[str, Any]) -> tuple[float, ...]:
    """OpenCV pads the rational model with zeros, for its thin-prism and tilt terms."""
    distortion = _parse_numbers(values, DISTORTION_KEYS, "distortion_coefficients")
    if any(distortion[MAX_COEFFICIENT_COUNT:]):
        raise _CalibrationError(
            f"has {len(distortion)} distortion coefficients; the limit is {MAX_COEFFICIENT_COUNT}. "
            "Calibrate without the thin-prism and tilted models."
        )
    return distortion[:MAX_COEFFICIENT_COUNT]


def _parse_model(values: dict[str, Any], distortion: tuple[float, ...]) -> str:
    model = str(values.get("distortionmodel", "")).strip('"').lower()
    if str(values.get("fisheyemodel", "0")).lower() not in ("0", "false"):
        model = "fisheye"
    if not model and len(distortion) == 4 and "distortioncoefficients" not in values and "d" in values:
        raise _CalibrationError(
            "has 4 coefficients in D and no distortion_model, as OpenCV's fisheye calibrations do. "
            "If the model is the standard one, add distortion_model: plumb_bob."
        )
    if model and model not in DISTORTION_MODELS:
        raise _CalibrationError(
            f"has the distortion model {model[:40]!r}. Calibrate with {' or '.join(DISTORTION_MODELS)}."
        )
    return model or DISTORTION_MODELS[len(distortion) == MAX_COEFFICIENT_COUNT]
