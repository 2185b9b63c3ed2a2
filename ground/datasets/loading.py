"""Loading of a classification dataset's images into memory, for training or scoring a grader."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from edge.common.errors import InputError
from ground.datasets.classification import ClassificationDataset, get_source_name, open_dataset, read_bgr_image
from ground.datasets.radiometry import MANIFEST_KEY
from ground.datasets.splits import log_merged_groups, merge_duplicate_groups
from models.callbacks import LogCallback
from models.evaluation.image_dataset import LabelledImages
from models.grading.grader import resize_to_input

SOURCE_IMAGE_SCALE = 1.25  # relative to the network's input, to leave room for augmentation
MAX_DATASET_BYTES = 8 << 30


def load_training_images(directory: Path, size_px: int, log: LogCallback) -> tuple[LabelledImages, np.ndarray]:
    """Return the images, and the boolean mask of those that groups.csv holds out."""
    dataset = open_dataset(directory, log=log)
    return load_grouped_images(dataset, size_px, log), dataset.is_held_out


def load_grouped_images(dataset: ClassificationDataset, size_px: int, log: LogCallback) -> LabelledImages:
    """Return the images, with duplicates in the same group."""
    return prevent_split_leakage(dataset, _load_images(dataset, size_px), log)


def prevent_split_leakage(dataset: ClassificationDataset, samples: LabelledImages, log: LogCallback) -> LabelledImages:
    """Merge the groups that share a duplicate image, and reject a groups.csv that splits a group."""
    is_training = ~dataset.is_held_out
    for index, label in enumerate(dataset.labels):
        if index not in dataset.classes[is_training]:
            raise InputError(f"groups.csv leaves no image of {label} to train on. Set the split of some to train.")
    groups, merged_count = merge_duplicate_groups(dataset.groups, samples.patches)
    log_merged_groups(merged_count, log)
    is_leaked = np.isin(groups, groups[dataset.is_held_out]) & is_training
    if is_leaked.any():
        raise InputError(
            f"{dataset.files[is_leaked][0]} is marked for training, but its group or a duplicate of it is held out. "
            "Assign them the same split in groups.csv."
        )
    return replace(samples, groups=groups)


def open_scoring_dataset(directory: Path, log: LogCallback) -> ClassificationDataset:
    """Index the images that groups.csv holds out, or all images if it holds none out."""
    dataset = open_dataset(directory, min_classes=1, log=log)
    if dataset.is_held_out.any():
        dataset = dataset.select_subset(dataset.is_held_out)
        log(f"Scoring the {len(dataset)} images that groups.csv marks as validation or test.")
    return dataset


def load_scoring_images(directory: Path, size_px: int, log: LogCallback) -> LabelledImages:
    return _load_images(open_scoring_dataset(directory, log), size_px)


def _load_images(dataset: ClassificationDataset, size_px: int) -> LabelledImages:
    source_px = round(size_px * SOURCE_IMAGE_SCALE)
    if len(dataset) * 3 * (size_px**2 + source_px**2) > MAX_DATASET_BYTES:
        raise InputError(
            f"{len(dataset)} images at {size_px} px need over {MAX_DATASET_BYTES >> 30} GB of memory. Use fewer images."
        )
    patches = np.empty((len(dataset), size_px, size_px, 3), np.uint8)
    source_images = np.empty((len(dataset), source_px, source_px, 3), np.uint8)
    original_sides_px = []
    for index, path in enumerate(dataset.files):
        image = read_bgr_image(path, dataset.metadata)
        patches[index] = resize_to_input(image, size_px)
        source_images[index] = resize_to_input(image, source_px)
        original_sides_px.append(np.sqrt(image[..., 0].size))
    return LabelledImages(
        labels=dataset.labels,
        patches=patches,
        source_images=source_images,
        classes=dataset.classes,
        groups=dataset.groups,
        measurements=dataset.measurements,
        metadata=build_manifest_entries(dataset, float(np.median(original_sides_px))),
    )


def build_manifest_entries(dataset: ClassificationDataset, median_side_px: float) -> dict[str, Any]:
    """The order of the keys is part of a checkpoint's hash."""
    metadata = dataset.metadata
    footprint_m = metadata.footprint_m
    if footprint_m is None and metadata.gsd_m:
        footprint_m = metadata.gsd_m * median_side_px
    entries = {
        "footprint_m": footprint_m,
        "gsd_m": metadata.gsd_m,
        "crop": metadata.crop,
        "trained_on": {"source": get_source_name(dataset.directory, metadata)},
        MANIFEST_KEY: metadata.radiometry and metadata.radiometry.model_dump(),
    }
    return {key: value for key, value in entries.items() if value}
