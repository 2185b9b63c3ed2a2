"""The reader of Labelme annotation files, which gives an image and its mask."""

import base64
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath

import cv2
import numpy as np
import shapely
from pydantic import BaseModel, ConfigDict, Field
from shapely.geometry.base import BaseGeometry

from edge.common.errors import InputError
from ground.datasets.images import decode_image
from ground.learning.annotations import MAX_POINT_COUNT, MAX_SHAPE_COUNT, PixelCoordinate, parse_json_annotations
from ground.learning.image_areas import build_polygon, decode_annotated_image, polygonize_pixels, render_pixel_areas
from ground.learning.label_map import SprayLabelMap, make_unknown_labels_error
from ground.learning.rasterize import LabelledArea
from models.fit.cell_samples import UNSURE


class _LabelmeShape(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    label: str
    points: list[tuple[PixelCoordinate, PixelCoordinate]] = Field(min_length=1, max_length=MAX_POINT_COUNT)
    shape_type: str | None = None
    mask: str | None = None


class _LabelmeDocument(BaseModel):
    shapes: list[_LabelmeShape] = Field(max_length=MAX_SHAPE_COUNT)
    image_path: str | None = Field(default=None, alias="imagePath")
    image_data: str | None = Field(default=None, alias="imageData")
    image_width: int | None = Field(default=None, alias="imageWidth")
    image_height: int | None = Field(default=None, alias="imageHeight")


def pair_with_images(
    labelme_paths: Sequence[Path], image_paths: Sequence[Path], label_map: SprayLabelMap
) -> list[tuple[Path | None, Path]]:
    """Return (image, Labelme file) pairs, with None for an embedded image, and validate every label.

    An image is always one of `image_paths`: the path inside a Labelme file is never opened.
    """
    images_by_stem: dict[str, list[Path]] = {}
    for path in image_paths:
        images_by_stem.setdefault(path.stem.casefold(), []).append(path)
    pairs = []
    files_by_unknown_label: dict[str, Path] = {}
    for path in labelme_paths:
        document = parse_json_annotations(path, _LabelmeDocument, "Labelme")
        for shape in document.shapes:
            if label_map.get_label(shape.label) is None:
                files_by_unknown_label[shape.label] = path
        declared_path = PureWindowsPath(document.image_path or "")  # accepts both path separators
        image_path = _find_image(path, declared_path, images_by_stem)
        if not (image_path or document.image_data):
            raise InputError(
                f"Labelme file {path} lacks its image, {declared_path.name!r}. Put the image in the same directory."
            )
        pairs.append((image_path, path))
    if files_by_unknown_label:
        invalid_files = set(files_by_unknown_label.values())
        location = min(invalid_files) if len(invalid_files) == 1 else min(invalid_files).parent
        raise make_unknown_labels_error(location, files_by_unknown_label)
    return pairs


def read_labelme(image_path: Path | None, path: Path, label_map: SprayLabelMap) -> tuple[np.ndarray, np.ndarray]:
    """Return the BGR image and the mask of a pair from `pair_with_images`."""
    document = parse_json_annotations(path, _LabelmeDocument, "Labelme")
    content = image_path.read_bytes() if image_path else _decode_base64(document.image_data, path)
    declared_size_px = document.image_width, document.image_height
    image = decode_annotated_image(content, image_path or f"in {path}", declared_size_px, f"Labelme file {path}")
    areas = []
    for shape in document.shapes:
        label = label_map.get_label(shape.label)
        assert label is not None
        geometry = _build_geometry(shape, path)
        if geometry is None and label != UNSURE:
            raise InputError(
                f"Labelme file {path} has a {(shape.shape_type or 'polygon')[:20]!r} labelled {shape.label[:40]!r} "
                "that has no area. Draw it as a polygon, rectangle, circle or mask, or delete it."
            )
        if geometry:
            areas.append(LabelledArea(geometry, label))
    return image, render_pixel_areas(areas, image.shape, label_map.background_label)


def _find_image(path: Path, declared_path: PureWindowsPath, images_by_stem: dict[str, list[Path]]) -> Path | None:
    """A renamed pair keeps its old `imagePath`, so a sibling image with the stem of `path` takes precedence."""
    siblings = [image for image in images_by_stem.get(path.stem.casefold(), []) if image.parent == path.parent]
    name_matches = [
        image
        for image in images_by_stem.get(declared_path.stem.casefold(), [])
        if image.suffix.lower() == declared_path.suffix.lower()
    ]
    declared_directory = path.parent.joinpath(*declared_path.parts[:-1])
    path_matches = [image for image in name_matches if image.parent.resolve() == declared_directory.resolve()]
    sibling_name_matches = [image for image in siblings if image in name_matches]
    for candidates in (sibling_name_matches, siblings, path_matches, name_matches):
        if len(candidates) == 1:
            return candidates[0]
    return None


def _decode_base64(text: str | None, path: Path) -> bytes:
    try:
        return base64.b64decode((text or "").rpartition(",")[2])  # web tools write a data URL
    except ValueError:
        raise InputError(f"Labelme file {path} contains a corrupt image or mask. Save it again.") from None


def _build_geometry(shape: _LabelmeShape, path: Path) -> BaseGeometry | None:
    """Return the area of `shape` in pixel coordinates, or None for a point or a line."""
    points = np.array(shape.points)
    match (shape.shape_type or "polygon").lower():
        case "polygon" | "oriented_rectangle" | "rotation" if len(points) > 2:
            return build_polygon(points)
        case "rectangle" if len(points) > 1:
            return shapely.envelope(shapely.multipoints(points))
        case "circle" if len(points) == 2:
            return shapely.Point(points[0]).buffer(np.hypot(*(points[1] - points[0])))
        case "mask":
            pixels = decode_image(_decode_base64(shape.mask, path), f"of a mask in {path}", cv2.IMREAD_GRAYSCALE)
            top_left = points.min(axis=0).astype(int)
            return shapely.transform(polygonize_pixels(pixels), lambda vertices: vertices + top_left)
    return None
