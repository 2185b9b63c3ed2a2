"""The reader of YOLO label files: boxes, oriented boxes and segments, in fractions of the image's size."""

import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import shapely

from edge.common.errors import InputError
from edge.common.text import read_text
from ground.datasets.images import read_image
from ground.learning.annotations import MAX_FILE_BYTES, MAX_SHAPE_COUNT
from ground.learning.image_areas import build_polygon, render_pixel_areas
from ground.learning.label_map import SprayLabelMap
from ground.learning.rasterize import LabelledArea

MAX_OVERSHOOT = 0.5  # beyond the image, as a fraction of its size
PROBE_BYTES = 256
# Also matches a class name, commas and UTF-16's byte order mark, so that the error for such a file names its line.
_SHAPE_LINE_PATTERN = re.compile(
    rb"^[ \t]*[^\s,]+(?:[ \t,]+[-+]?[\d.]+(?:[eE][-+]?\d+)?){4,}[ \t\r]*(?:$|[-.eE])", re.MULTILINE
)


def is_yolo_file(path: Path) -> bool:
    with path.open("rb") as file:
        return _SHAPE_LINE_PATTERN.search(file.read(PROBE_BYTES).replace(b"\0", b"")) is not None


def read_yolo_shapes(path: Path) -> list[tuple[int, np.ndarray]]:
    """Return the class number and the vertices (x, y) of each shape."""
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"YOLO file {path} is over {MAX_FILE_BYTES // 10**6} MB. Split its image into tiles.")
    lines = read_text(path).splitlines()
    if len(lines) > MAX_SHAPE_COUNT:
        raise InputError(f"YOLO file {path} has over {MAX_SHAPE_COUNT:,} shapes. Split its image into tiles.")
    shapes = []
    for line_number, line in enumerate(lines, 1):
        if not line.strip() or line.startswith("#"):
            continue
        try:
            shapes.append(_parse_line(line))
        except ValueError:
            raise InputError(
                f"Line {line_number} of YOLO file {path} is not a class number and a box or a polygon, in fractions "
                "of the image from 0 to 1. Export it again."
            ) from None
    return shapes


def read_yolo_image(
    image_path: Path, path: Path, class_names: Mapping[int, str], label_map: SprayLabelMap
) -> tuple[np.ndarray, np.ndarray]:
    """Return the BGR image and its mask. YOLO labels refer to the image after its EXIF rotation."""
    image = read_image(image_path)
    shapes = read_yolo_shapes(path)
    labels = label_map.resolve_class_numbers({number for number, _ in shapes}, class_names, path)
    areas = [LabelledArea(build_polygon(points * image.shape[1::-1]), labels[number]) for number, points in shapes]
    return image, render_pixel_areas(areas, image.shape, label_map.background_label)


def _parse_line(line: str) -> tuple[int, np.ndarray]:
    """An odd number of values after the class ends with a confidence, which is ignored."""
    number, *values = map(float, line.split())
    pairs = np.reshape(values[: len(values) // 2 * 2], (-1, 2))
    if (
        number < 0
        or not number.is_integer()
        or len(pairs) < 2
        or not (np.abs(pairs - 0.5) <= 0.5 + MAX_OVERSHOOT).all()
    ):
        raise ValueError(line)
    if len(pairs) > 2:
        return int(number), pairs
    centre, size = pairs
    return int(number), shapely.get_coordinates(shapely.box(*(centre - size / 2), *(centre + size / 2)))
