"""Reading of phone images of single leaves, and extraction of a leaf dataset's features."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from edge.common.errors import InputError
from ground.datasets.classification import ClassificationDataset, DatasetMetadata, get_source_name, read_bgr_image
from ground.datasets.images import read_image
from models.callbacks import ProgressCallback
from models.evaluation.image_dataset import LabelledImages
from models.grading.grader import resize_to_input
from models.leaves.cross_validation import LeafFeatureDataset, LeafFeatures
from models.leaves.extractor import LeafFeatureExtractor
from models.leaves.regions import WORKING_AREA_PX

THUMBNAIL_PX = 64
MAX_IMAGES = 20_000
MIN_REDUCED_JPEG_BYTES = 200_000
MIN_DECODED_PIXELS = 2 * WORKING_AREA_PX
READ_FLAGS_BY_REDUCTION = {4: cv2.IMREAD_REDUCED_COLOR_4, 2: cv2.IMREAD_REDUCED_COLOR_2}
HEIC_SUFFIXES = (".heic", ".heif")


def read_leaf_image(path: Path, metadata: DatasetMetadata | None = None) -> np.ndarray:
    """Read an image as uint8 BGR, rotated according to its EXIF tag."""
    suffix = path.suffix.lower()
    if suffix in HEIC_SUFFIXES:
        raise InputError(f"Image {path} is HEIC, which cannot be read. Export it as JPEG.")
    try:
        if suffix in (".jpg", ".jpeg") and path.stat().st_size >= MIN_REDUCED_JPEG_BYTES:
            return _read_reduced_jpeg(path)
        return read_bgr_image(path, metadata or DatasetMetadata())
    except cv2.error as error:
        raise InputError(f"Image {path} is too large to read. Save it at a lower resolution.") from error


def extract_dataset_features(
    dataset: ClassificationDataset,
    feature_sets: Sequence[str],
    extractor: LeafFeatureExtractor,
    report_progress: ProgressCallback,
) -> LeafFeatureDataset:
    """Read each image once, and retain only its features and a thumbnail."""
    if len(dataset) > MAX_IMAGES:
        raise InputError(f"{dataset.directory} has {len(dataset)} images. The limit is {MAX_IMAGES}.")
    thumbnails = np.empty((len(dataset), THUMBNAIL_PX, THUMBNAIL_PX, 3), np.uint8)
    leaves = []
    for index, path in enumerate(dataset.files):
        image = read_leaf_image(path, dataset.metadata)
        thumbnails[index] = resize_to_input(image, THUMBNAIL_PX)
        leaves.append(LeafFeatures.from_image(image, feature_sets, extractor))
        report_progress(index + 1, len(dataset))
    samples = LabelledImages(
        labels=dataset.labels,
        patches=thumbnails,
        source_images=thumbnails,
        classes=dataset.classes,
        groups=dataset.groups,
        measurements=dataset.measurements,
        metadata={
            "trained_on": {"source": get_source_name(dataset.directory, dataset.metadata)},
            "crop": dataset.metadata.crop,
        },
    )
    return LeafFeatureDataset(samples, leaves, extractor)


def _read_reduced_jpeg(path: Path) -> np.ndarray:
    """Decode at the lowest resolution that has MIN_DECODED_PIXELS. Decoding dominates the time of a diagnosis."""
    smallest_image = read_image(path, cv2.IMREAD_REDUCED_COLOR_8)
    pixel_count = smallest_image[..., 0].size
    if pixel_count >= MIN_DECODED_PIXELS:
        return smallest_image
    for reduction, flags in READ_FLAGS_BY_REDUCTION.items():
        if pixel_count * (8 / reduction) ** 2 >= MIN_DECODED_PIXELS:
            return read_image(path, flags)
    return read_image(path)
