"""The reader of COCO annotation files: polygons, run-length masks and boxes."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import Annotated

import numpy as np
import shapely
from pydantic import BaseModel, ConfigDict, Field
from shapely.geometry.base import BaseGeometry

from edge.common.errors import InputError
from ground.learning.annotations import MAX_POINT_COUNT, MAX_SHAPE_COUNT, PixelCoordinate, parse_json_annotations
from ground.learning.image_areas import build_polygon, decode_annotated_image, polygonize_pixels, render_pixel_areas
from ground.learning.label_map import SprayLabelMap, make_unknown_labels_error
from ground.learning.labelled_image import LabelledImage
from ground.learning.rasterize import LabelledArea

MAX_RUN_LENGTH_BITS = 40
_Ring = Annotated[list[PixelCoordinate], Field(max_length=2 * MAX_POINT_COUNT)]  # x, y, x, y, ...


class _CocoModel(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)  # tools write identifiers as numbers or as text


class _CocoImage(_CocoModel):
    id: str
    file_name: str
    width: int | None = None
    height: int | None = None


class _CocoCategory(_CocoModel):
    id: str
    name: str


class _RunLengthMask(_CocoModel):
    size: tuple[int, int]  # height, width
    counts: list[int] | str


class _CocoAnnotation(_CocoModel):
    image_id: str
    category_id: str
    segmentation: list[_Ring] | _Ring | _RunLengthMask | None = None
    bbox: list[PixelCoordinate] | None = None  # left, top, width, height


class _CocoDocument(_CocoModel):
    images: list[_CocoImage]
    categories: list[_CocoCategory]
    annotations: list[_CocoAnnotation]


def find_coco_images(path: Path, image_paths: Sequence[Path], label_map: SprayLabelMap) -> list[LabelledImage]:
    """List the images of the COCO file `path`. Each is one of `image_paths`: a path in the file is never opened."""
    document = parse_json_annotations(path, _CocoDocument, "COCO")
    category_names = {category.id: category.name for category in document.categories}
    annotations_by_image: dict[str, list[tuple[_CocoAnnotation, int]]] = {image.id: [] for image in document.images}
    unknown_names = []
    for annotation in document.annotations:
        if annotation.image_id not in annotations_by_image:
            raise InputError(
                f"COCO file {path} annotates image {annotation.image_id[:40]!r}, which it does not list. "
                "Export it again."
            )
        name = category_names.get(annotation.category_id, annotation.category_id)
        label = label_map.get_label(name)
        if label is None:
            unknown_names.append(name)
        else:
            annotations_by_image[annotation.image_id].append((annotation, label))
    if unknown_names:
        raise make_unknown_labels_error(path, unknown_names)

    paths_by_name: dict[str, list[Path]] = {}
    for image_path in image_paths:
        paths_by_name.setdefault(image_path.name.casefold(), []).append(image_path)
    labelled_images = []
    for image in document.images:
        image_path = _find_image(path, PureWindowsPath(image.file_name), paths_by_name)
        read = partial(_read_image, image_path, path, image, annotations_by_image[image.id], label_map.background_label)
        labelled_images.append(LabelledImage(image_path, path, read))
    return labelled_images


def _find_image(path: Path, declared_path: PureWindowsPath, paths_by_name: dict[str, list[Path]]) -> Path:
    """Among images of one name, prefer the longest match with `declared_path`, and then the nearest to `path`."""

    def rank_candidate(candidate: Path) -> tuple[int, int, bool]:
        return (
            _count_common_parts(candidate.parts[::-1], declared_path.parts[::-1]),
            _count_common_parts(candidate.parent.parts, path.parent.parts),
            # annotations/instances_val.json describes val/.
            path.stem.casefold().endswith(candidate.parent.name.casefold()),
        )

    candidates = sorted(paths_by_name.get(declared_path.name.casefold(), []), key=rank_candidate, reverse=True)
    if not candidates:
        raise InputError(
            f"COCO file {path} lacks its image, {declared_path.name[:80]!r}. "
            "Pass a directory that contains both the file and its images."
        )
    if len(candidates) > 1 and rank_candidate(candidates[0]) == rank_candidate(candidates[1]):
        raise InputError(
            f"COCO file {path} may describe {candidates[0]} or {candidates[1]}. Move it to its images' directory."
        )
    return candidates[0]


def _count_common_parts(first: Sequence[str], second: Sequence[str]) -> int:
    matches = [first_part == second_part for first_part, second_part in zip(first, second, strict=False)]
    return [*matches, False].index(False)


def _read_image(
    image_path: Path,
    path: Path,
    entry: _CocoImage,
    annotations: Sequence[tuple[_CocoAnnotation, int]],
    background_label: int,
) -> tuple[np.ndarray, np.ndarray]:
    name = f"The annotation of {image_path.name} in COCO file {path}"
    if len(annotations) > MAX_SHAPE_COUNT:
        raise InputError(f"{name} has over {MAX_SHAPE_COUNT:,} shapes. Split the image into tiles.")
    image = decode_annotated_image(image_path.read_bytes(), image_path, (entry.width, entry.height), name)
    try:
        areas = [LabelledArea(_build_geometry(shape, image.shape[:2]), label) for shape, label in annotations]
    except ValueError as error:
        raise InputError(f"{name} {error}. Export it again.") from None
    height_px, width_px = image.shape[:2]
    bounds = [area.geometry.bounds for area in areas if not area.geometry.is_empty]
    if bounds and np.max(bounds) <= 1:
        raise InputError(f"{name} has coordinates from 0 to 1. Export it in pixels, or as YOLO.")
    if any(left > width_px or top > height_px for left, top, _, _ in bounds):
        raise InputError(
            f"{name} has a shape outside its {width_px}x{height_px} pixels. Provide the image that was labelled."
        )
    return image, render_pixel_areas(areas, image.shape, background_label)


def _build_geometry(annotation: _CocoAnnotation, shape: tuple[int, ...]) -> BaseGeometry:
    segmentation = annotation.segmentation
    if isinstance(segmentation, _RunLengthMask):
        return polygonize_pixels(_decode_run_length_mask(segmentation, shape))
    rings = [segmentation] if segmentation and isinstance(segmentation[0], float) else segmentation or []
    coordinates = [np.array(ring) for ring in rings]
    if any(ring.size % 2 for ring in coordinates):
        raise ValueError("has a polygon with an odd number of coordinates")
    if polygons := [build_polygon(ring.reshape(-1, 2)) for ring in coordinates if ring.size >= 6]:
        return shapely.union_all(polygons)
    if not annotation.bbox or len(annotation.bbox) != 4:
        raise ValueError("has a shape with neither a polygon, a mask nor a box")
    left, top, width, height = annotation.bbox
    return shapely.box(left, top, left + width, top + height)


def _decode_run_length_mask(mask: _RunLengthMask, shape: tuple[int, ...]) -> np.ndarray:
    """Runs alternate between outside and inside, down each column in turn."""
    run_lengths = _decode_run_lengths(mask.counts) if isinstance(mask.counts, str) else mask.counts
    if mask.size != shape or min(run_lengths, default=0) < 0 or sum(run_lengths) != shape[0] * shape[1]:
        raise ValueError("has a run-length mask that does not cover the image exactly")
    is_inside = np.arange(len(run_lengths)) % 2 == 1
    return np.ascontiguousarray(np.repeat(is_inside, run_lengths).reshape(shape[::-1]).T)


def _decode_run_lengths(text: str) -> list[int]:
    """Decode signed integers of five bits a character. From the fourth, each is relative to the one two before it."""
    run_lengths: list[int] = []
    value = bit_count = 0
    for character in text:
        code = ord(character) - ord("0")
        if not 0 <= code < 64 or bit_count > MAX_RUN_LENGTH_BITS:
            raise ValueError("has a corrupt run-length mask")
        value |= (code & 0b11111) << bit_count
        bit_count += 5
        has_more_bits = code & 0b100000
        if has_more_bits:
            continue
        if code & 0b10000:
            value -= 1 << bit_count
        run_lengths.append(value + run_lengths[-2] if len(run_lengths) > 2 else value)
        value = bit_count = 0
    return run_lengths
