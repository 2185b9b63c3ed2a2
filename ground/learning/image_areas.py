"""An annotated image, and its labelled areas in pixel coordinates."""

from collections.abc import Iterable
from pathlib import Path

import cv2
import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from edge.common.errors import InputError
from ground.datasets.images import decode_image
from ground.geo.grid import Grid
from ground.geo.outlines import compute_enclosed_area
from ground.geo.zones import NO_DATA_CLASS, polygonize_cells
from ground.learning.rasterize import LabelledArea, LabelRasterizer


def decode_annotated_image(
    content: bytes, image_name: Path | str, declared_size_px: tuple[int | None, int | None], annotation_name: str
) -> np.ndarray:
    """Most tools apply the EXIF rotation. `declared_size_px` (width, height) identifies one that did not."""
    declared_width, declared_height = declared_size_px
    for flags in (cv2.IMREAD_COLOR, cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION):
        image = decode_image(content, image_name, flags)
        height, width = image.shape[:2]
        if (height, width) == (declared_height or height, declared_width or width):
            return image
    raise InputError(
        f"{annotation_name} was drawn on {declared_width}x{declared_height} pixels, but its image is "
        f"{width}x{height}. Provide the image that was labelled."
    )


def build_polygon(points: np.ndarray) -> BaseGeometry:
    """Return the valid area that at least three `points` (x, y) enclose."""
    polygon = shapely.Polygon(points)
    return polygon if polygon.is_valid else compute_enclosed_area(polygon.exterior)


def polygonize_pixels(pixel_mask: np.ndarray) -> BaseGeometry:
    """Return the area of the non-zero pixels."""
    polygons, _ = polygonize_cells(np.where(pixel_mask, np.uint8(0), np.uint8(NO_DATA_CLASS)))
    return shapely.MultiPolygon(list(polygons))


def render_pixel_areas(areas: Iterable[LabelledArea], shape: tuple[int, ...], background_label: int) -> np.ndarray:
    """Return the mask of an image of `shape`, from `areas` in its pixel coordinates."""
    # Image rows increase downwards, and the y axis of a `Grid` upwards.
    flipped_areas = [
        LabelledArea(shapely.transform(area.geometry, lambda points: points * (1, -1)), area.label)
        for area in areas
        if area.geometry.area
    ]
    return LabelRasterizer(flipped_areas, background_label).render_mask(Grid(0, 0, 1, 1, shape[0], shape[1]))
