"""Segmentation datasets: the directories images/ and masks/, with an optional groups.csv and dataset.yaml."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image

from edge.common.errors import InputError
from ground.datasets.classification import (
    DatasetMetadata,
    find_group_sheet,
    get_source_name,
    read_bgr_image,
    read_dataset_metadata,
)
from ground.datasets.group_sheet import read_annotations
from ground.datasets.images import IMAGE_SUFFIXES, list_files, read_mask
from ground.datasets.splits import log_merged_groups, merge_duplicate_groups
from ground.geo.map_files import format_names
from models.callbacks import LogCallback
from models.evaluation.mask_dataset import SegmentationSample, to_uint8_mask

MANUAL_PAGE = "docs/guides/stress.md"
MAX_DATASET_PIXELS = 1 << 31
MASK_SUFFIX_PATTERN = re.compile(r"[._-](mask|label)$")


@dataclass(frozen=True)
class SegmentationDataset:
    """`samples` and each array have an entry per image."""

    samples: list[SegmentationSample]
    groups: np.ndarray
    is_held_out: np.ndarray  # according to groups.csv
    metadata: dict[str, Any]  # manifest entries: `target`, `trained_on`, and optionally `gsd_m` and `crop`

    @property
    def classes(self) -> np.ndarray:
        """1 for an image that contains the target, and otherwise 0. Folds are stratified by it."""
        return np.array([sample.mask.any() for sample in self.samples], int)

    def select_samples(self, mask: np.ndarray) -> list[SegmentationSample]:
        return [self.samples[index] for index in np.flatnonzero(mask)]


def load_training_masks(directory: Path, target: int | None, log: LogCallback) -> SegmentationDataset:
    """Load a dataset, merging groups that share a duplicate, and dropping training images of held-out groups.

    `target` is the mask value to segment. None selects the only non-zero value.
    """
    dataset = _load_dataset(directory, target, log, held_out_only=False)
    groups, merged_count = merge_duplicate_groups(dataset.groups, (sample.image for sample in dataset.samples))
    log_merged_groups(merged_count, log)
    is_retained = dataset.is_held_out | ~np.isin(groups, groups[dataset.is_held_out])
    if not is_retained.all():
        log(f"Warning: ignored {np.sum(~is_retained)} training images whose group or duplicate is held out.")
    is_held_out = dataset.is_held_out[is_retained]
    if is_held_out.all():
        raise InputError("groups.csv leaves no image to train on. Set the split of some whole groups to train.")
    return SegmentationDataset(dataset.select_samples(is_retained), groups[is_retained], is_held_out, dataset.metadata)


def load_scoring_masks(directory: Path, target: int | None, log: LogCallback) -> SegmentationDataset:
    """Load the images that groups.csv holds out, or all images if it holds none out."""
    dataset = _load_dataset(directory, target, log, held_out_only=True)
    if dataset.is_held_out.any():
        log(f"Scoring the {len(dataset.samples)} images that groups.csv marks as validation or test.")
    return dataset


def _load_dataset(directory: Path, target: int | None, log: LogCallback, held_out_only: bool) -> SegmentationDataset:
    if not directory.is_dir():
        raise InputError(f"{directory} is not a directory. Pass the one that contains images/ and masks/.")
    top_level_entries = {path.name.lower(): path for path in directory.iterdir()}
    mask_paths = _match_masks(directory, top_level_entries)
    image_paths = list(mask_paths)
    metadata = read_dataset_metadata(top_level_entries, MANUAL_PAGE)
    relative_paths = [path.relative_to(directory).as_posix() for path in image_paths]
    annotations = read_annotations(find_group_sheet(top_level_entries), relative_paths, log)
    indices = np.arange(len(image_paths))
    if held_out_only and annotations.is_held_out.any():
        indices = indices[annotations.is_held_out]
    samples = []
    pixel_count = 0
    for index in indices:
        image_path = image_paths[index]
        sample = _read_sample(image_path, mask_paths[image_path], str(annotations.groups[index]), metadata)
        samples.append(sample)
        pixel_count += sample.mask.size
        if pixel_count > MAX_DATASET_PIXELS:
            raise InputError(f"{directory} has over {MAX_DATASET_PIXELS >> 20} megapixels. Use fewer images.")
    target = _select_target(directory, samples, target)
    for sample in samples:
        sample.mask[:] = to_uint8_mask(sample.mask == target)
    manifest_entries = _build_manifest_entries(directory, metadata, samples, target)
    return SegmentationDataset(samples, annotations.groups[indices], annotations.is_held_out[indices], manifest_entries)


def _match_masks(directory: Path, top_level_entries: dict[str, Path]) -> dict[Path, Path]:
    """Return the mask's path for each image's path."""
    images = _index_by_stem(top_level_entries.get("images"))
    masks = _index_by_stem(top_level_entries.get("masks"))
    if not images or not masks:
        raise InputError(f"{directory} has no files in images/ or none in masks/. Add both, with matching names.")
    masks = {stem if stem in images else MASK_SUFFIX_PATTERN.sub("", stem): path for stem, path in masks.items()}
    for stem, path in images.items():
        if stem not in masks:
            raise InputError(f"Image {path} has no mask of the same name in masks/. Add one, or remove the image.")
    return {path: masks[stem] for stem, path in images.items()}


def _index_by_stem(directory: Path | None) -> dict[str, Path]:
    """Key the image files by their case-folded relative path without its suffix."""
    if directory is None or not directory.is_dir():
        return {}
    paths: dict[str, Path] = {}
    for path in list_files(directory):
        if path.suffix.lower() not in IMAGE_SUFFIXES:
            continue
        stem = path.relative_to(directory).with_suffix("").as_posix().casefold()
        if stem in paths:
            raise InputError(f"{paths[stem]} and {path.name} have the same name, so pairing is ambiguous. Remove one.")
        paths[stem] = path
    return paths


def _read_sample(image_path: Path, mask_path: Path, group: str, metadata: DatasetMetadata) -> SegmentationSample:
    """Read an image and its mask, which still has its original values."""
    mask = read_mask(mask_path)
    image = read_bgr_image(image_path, metadata)
    if image_path.suffix.lower() in (".jpg", ".jpeg"):
        with Image.open(image_path) as jpeg:
            if jpeg.getexif().get(ExifTags.Base.Orientation, 1) > 1:
                raise InputError(
                    f"Image {image_path} has an EXIF orientation tag, which only some labelling tools apply. "
                    "Save it without the tag, in the same orientation as its mask."
                )
    if mask.shape != image.shape[:2]:
        raise InputError(
            f"Mask {mask_path} is {mask.shape[1]}x{mask.shape[0]}, but its image is {image.shape[1]}x{image.shape[0]}. "
            "Save them at the same size."
        )
    return SegmentationSample(image, mask, group)


def _select_target(directory: Path, samples: list[SegmentationSample], target: int | None) -> int:
    value_counts = np.sum([np.bincount(sample.mask.ravel(), minlength=256) for sample in samples], axis=0)
    values = np.flatnonzero(value_counts).tolist()
    if target is None and len(values) == 2 and values[0] == 0:
        return int(values[1])
    if target is None or target not in values:
        missing_clause = "" if target is None else f", but not {target}"
        raise InputError(
            f"The masks in {directory} contain {format_names(map(str, values))}{missing_clause}. "
            "Pass --target with the value to segment."
        )
    return target


def _build_manifest_entries(
    directory: Path, metadata: DatasetMetadata, samples: list[SegmentationSample], target: int
) -> dict[str, Any]:
    """The order of the keys is part of a training run's stored hash."""
    entries: dict[str, Any] = {"target": target, "trained_on": {"source": get_source_name(directory, metadata)}}
    if metadata.gsd_m:
        entries["gsd_m"] = metadata.gsd_m
    elif metadata.footprint_m:
        median_side_px = float(np.sqrt(np.median([sample.mask.size for sample in samples])))
        entries["gsd_m"] = metadata.footprint_m / median_side_px
    if metadata.crop:
        entries["crop"] = metadata.crop
    return entries
