"""Estimation of the (blue, green, red) gains that match an image's illumination to a grader's training data."""

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from calibration.solvers.white_balance import compute_white_balance_gains
from edge.common.errors import InputError
from ground.datasets.classification import DatasetMetadata, read_bgr_image
from ground.datasets.images import IMAGE_SUFFIXES, list_files
from ground.geo.feature import buffer_geometry, extract_polygons
from ground.trials.layout import compute_chip_corners, compute_short_side_m, read_area
from ground.trials.orthomosaic import Orthomosaic
from models.bundle import open_bundle
from models.features.plot_features import compute_leaf_colour
from models.grading.grader import Grader, resize_to_input

MAX_SAMPLE_IMAGES = 200
CARD_INSET_FRACTION = 0.15  # Of the card's width, because a drawn outline is inexact.
MAX_GAIN = 4.0
MIN_TOP_GRADE_FRACTION = 0.5  # Of the reference strip's images, after correction.


def list_image_paths(path: Path) -> list[Path]:
    """Return `path` if it is a file, or else the images in that directory and its subdirectories."""
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path.")
    files = [file for file in list_files(path) if file.suffix.lower() in IMAGE_SUFFIXES] if path.is_dir() else [path]
    files = [file for file in files if "__MACOSX" not in file.parts]
    if not files:
        raise InputError(f"{path} contains no images. Pass an image, a directory of images, or an orthomosaic.")
    return files


def compute_grey_card_gains(path: Path, target_level: float, mosaic: Orthomosaic | None) -> np.ndarray:
    """Return the gains that make a grey card neutral at `target_level` (0 to 255).

    `path` is an image of only the card, or a vector file with its outline on `mosaic`.
    """
    if _is_image_source(path):
        card = read_bgr_image(path, DatasetMetadata())
    else:
        mosaic = _require_mosaic(mosaic, path)
        outline = read_area(path)
        pixels = mosaic.read_area(buffer_geometry(outline, -CARD_INSET_FRACTION * compute_short_side_m(outline)))
        card = mosaic.band_scale.to_bgr(pixels[None]) if len(pixels) else np.empty((0, 3), np.uint8)
    try:
        neutral_gains = compute_white_balance_gains(card)
    except ValueError as error:
        raise InputError(f"--grey-card {path}: {error}. It must show only the card, well exposed.") from error
    neutral_level = np.mean(neutral_gains * np.median(card.reshape(-1, 3), axis=0))
    return np.asarray(neutral_gains * target_level / neutral_level)


def compute_reference_strip_gains(
    path: Path, target_leaf_bgr: np.ndarray, grader: Grader, mosaic: Orthomosaic | None
) -> np.ndarray:
    """Return the gains that give a well-fertilised reference strip the leaf colour `target_leaf_bgr`.

    `path` is an image or a directory of images of the strip, or a vector file with its outline on `mosaic`.
    """
    if _is_image_source(path):
        samples = _read_sample_images(path)
    else:
        samples = _extract_sample_chips(path, grader.footprint_m, _require_mosaic(mosaic, path))
    images = [resize_to_input(image, grader.size_px) for image in samples]
    if not images:
        raise InputError(
            f"--reference {path} contains no complete {grader.footprint_m:g} m square of the mosaic. Redraw it."
        )
    gains_bgr = target_leaf_bgr / np.maximum(compute_leaf_colour(images), 1)
    top_grade = grader.labels[-1]
    top_grade_fraction = np.mean(
        [grader.predict_label(apply_colour_gains(image, gains_bgr))[0] == top_grade for image in images]
    )
    is_plausible = 1 / MAX_GAIN < gains_bgr.min() <= gains_bgr.max() < MAX_GAIN
    if top_grade_fraction < MIN_TOP_GRADE_FRACTION or not is_plausible:
        raise InputError(
            f"No colour correction makes the grader classify --reference {path} as {top_grade}. "
            "Check that it is well-fertilised crop, or pass that class's training images with --like."
        )
    return np.asarray(gains_bgr)


def apply_colour_gains(image: np.ndarray, gains_bgr: np.ndarray | None) -> np.ndarray:
    return image if gains_bgr is None else cv2.transform(image, np.diag(gains_bgr))


def get_target_leaf_colour(model_path: Path, grader: Grader, example_path: Path | None) -> np.ndarray:
    """Return the BGR leaf colour of the images at `example_path`, or else that of the grader's top grade.

    A model that does not store that colour has it measured from its test patch of the top grade.
    """
    if example_path:
        return compute_leaf_colour(_read_sample_images(example_path))
    stored_bgr = grader.info.get("best_leaf_bgr")
    if stored_bgr:
        return np.array(stored_bgr, float).reshape(3)
    with open_bundle(model_path) as bundle:
        return compute_leaf_colour(bundle.read_array("test_patches")[-1:])


def _read_sample_images(path: Path) -> Iterator[np.ndarray]:
    files = list_image_paths(path)
    stride = len(files) // MAX_SAMPLE_IMAGES + 1
    return (read_bgr_image(file, DatasetMetadata()) for file in files[::stride])


def _extract_sample_chips(outline_path: Path, side_m: float, mosaic: Orthomosaic) -> Iterator[np.ndarray]:
    polygons = extract_polygons(read_area(outline_path))
    corners_deg = np.vstack([compute_chip_corners(polygon, side_m) for polygon in polygons])
    stride = len(corners_deg) // MAX_SAMPLE_IMAGES + 1
    return (chip.image for _, chip in mosaic.extract_chips(corners_deg[::stride]) if chip.is_complete)


def _is_image_source(path: Path) -> bool:
    """Distinguish an image or a directory of images from a vector file or a shapefile's directory."""
    return path.suffix.lower() in IMAGE_SUFFIXES or (path.is_dir() and not any(path.glob("*.[sS][hH][pP]")))


def _require_mosaic(mosaic: Orthomosaic | None, outline_path: Path) -> Orthomosaic:
    if mosaic is None:
        raise InputError(f"{outline_path} is not an image, and an outline needs an orthomosaic. Pass an image instead.")
    return mosaic
