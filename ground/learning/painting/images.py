"""Access to the images that are painted, which may be photographs or orthomosaics of any size."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from typing_extensions import TypedDict

from edge.common.errors import InputError
from ground.datasets.images import read_image
from ground.geo.geotiff import GEOTIFF_SUFFIXES
from ground.learning.image_scale import read_gsd_m
from ground.learning.painting.document import Bounds, PaintedImage
from ground.learning.score_grid import ImageSource, Window, read_overview

MAX_DISPLAY_SIDE_PX = 2048
JPEG_QUALITY = 88


class FileVersion(NamedTuple):
    """A cache key that changes when the file is replaced."""

    path: Path
    modified_ns: int
    size_bytes: int

    @classmethod
    def from_path(cls, path: Path) -> "FileVersion":
        status = path.stat()
        return cls(path, status.st_mtime_ns, status.st_size)


class ImageDescription(TypedDict):
    width_px: int
    height: float  # on the ground, as a fraction of the width
    gsd_m: float | None  # from the metadata
    is_georeferenced: bool


def describe_image(path: Path) -> ImageDescription:
    with _open_image(path, gsd_m=1) as source:
        height = source.size_m[0] / source.size_m[1]
    gsd_m = read_gsd_m(path)
    is_georeferenced = source.size_m != source.shape  # a mosaic ignores the scale of 1 m
    if is_georeferenced:
        gsd_m = source.size_m[1] / source.shape[1]
    return ImageDescription(width_px=source.shape[1], height=height, gsd_m=gsd_m, is_georeferenced=is_georeferenced)


def encode_display_image(path: Path, bounds: Bounds | None) -> bytes:
    """Return a JPEG of the whole image, or of `bounds` rounded to pixels."""
    return _encode_display_image(FileVersion.from_path(path), bounds)


@lru_cache(maxsize=16)  # the overview of a large mosaic takes seconds
def _encode_display_image(version: FileVersion, bounds: Bounds | None) -> bytes:
    with _open_image(version.path, gsd_m=1) as source:
        image = read_overview(source, MAX_DISPLAY_SIDE_PX, to_window(bounds, source, source.shape) if bounds else None)
    return cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1].tobytes()


@contextmanager
def open_painted_image(image: PaintedImage) -> Iterator[ImageSource]:
    path = Path(image.path)
    with _open_image(path, _resolve_gsd_m(FileVersion.from_path(path), image.gsd_m)) as source:
        yield replace(source, name=path.name)


def to_window(bounds: Bounds, source: ImageSource, shape: tuple[int, ...]) -> Window:
    """Return the part of an array of `shape`, which spans `source`, that `bounds` cover. It is never empty."""
    left, top, right, bottom = bounds
    height = source.size_m[0] / source.size_m[1]
    spans = []
    for start, stop, length in ((top / height, bottom / height, shape[0]), (left, right, shape[1])):
        first_index = min(max(math.floor(start * length + 1e-3), 0), length - 1)
        spans.append(slice(first_index, min(max(math.ceil(stop * length - 1e-3), first_index + 1), length)))
    return spans[0], spans[1]


def to_bounds(window: Window, source: ImageSource, shape: tuple[int, ...]) -> Bounds:
    rows, columns = window
    row_height = source.size_m[0] / source.size_m[1] / shape[0]
    return columns.start / shape[1], rows.start * row_height, columns.stop / shape[1], rows.stop * row_height


@contextmanager
def _open_image(path: Path, gsd_m: float) -> Iterator[ImageSource]:
    """An orthomosaic has its own scale. A photograph is decoded only if its pixels are read."""
    with ExitStack() as stack:
        if path.suffix.lower() in GEOTIFF_SUFFIXES:
            from ground.learning.spot_map import build_mosaic_source
            from ground.trials.orthomosaic import open_if_georeferenced

            if mosaic := open_if_georeferenced(path, (), None, stack):
                yield build_mosaic_source(mosaic)
                return
        version = FileVersion.from_path(path)
        height_px, width_px = _read_photo_shape(version)
        size_m = height_px * gsd_m, width_px * gsd_m
        yield ImageSource(path.name, (height_px, width_px), size_m, lambda window: (_read_photo(version)[window], None))


@lru_cache(maxsize=2)
def _read_photo(version: FileVersion) -> np.ndarray:
    return read_image(version.path)


@lru_cache(maxsize=256)
def _read_photo_shape(version: FileVersion) -> tuple[int, ...]:
    return _read_photo(version).shape[:2]


@lru_cache(maxsize=256)
def _resolve_gsd_m(version: FileVersion, stated_gsd_m: float | None) -> float:
    gsd_m = stated_gsd_m or read_gsd_m(version.path)
    if gsd_m is None:
        raise InputError(f"{version.path.name} does not record its scale. Enter it.")
    return gsd_m
