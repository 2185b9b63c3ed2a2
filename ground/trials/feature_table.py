"""The maize paper's features for every image of a dataset, and cross-validation of its five classifiers."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from typing_extensions import TypedDict

from edge.common.errors import InputError
from ground.datasets.classification import TIFF_SUFFIXES, ClassificationDataset, read_bands
from ground.datasets.radiometry import Radiometry
from ground.datasets.splits import assign_folds, merge_duplicate_groups
from ground.geo.geotiff import open_geotiff
from ground.tables.table import write_csv
from ground.trials.bands import (
    RGB_BANDS,
    compute_data_mask,
    index_bands,
)
from ground.trials.index_layers import INDICES_FILE, MAX_INDEX_MAGNITUDE, compute_band_indices, read_stored_indices
from ground.trials.orthomosaic import read_band_descriptions
from ground.trials.scale_resolution import BandOptions, StoredFormat, format_assumed_scale, resolve_band_scale
from ground.trials.vegetation import compute_reflectance_vegetation_mask, compute_vegetation_mask
from models.evaluation.metrics import ClassificationScores, score_classification
from models.features.plot_features import VEGETATION_INDICES, compute_image_features
from models.grading.grader import resize_to_input
from models.grading.ood_detector import DESCRIPTOR_INPUT_PX, extract_descriptor
from models.statistics.plot_classifiers import cross_validate

DEFAULT_FOLD_COUNT = 10  # As in the paper.
MAX_SCALE_SAMPLE_IMAGES = 64
MAX_SAMPLE_PIXELS_PER_IMAGE = 10_000


class ClassifierComparison(TypedDict):
    features: list[str]
    folds: int
    groups_joined: int
    majority: float  # The accuracy of always predicting the most frequent class.
    classifiers: dict[str, ClassificationScores]


class ImageMeasurement(NamedTuple):
    features: dict[str, float]
    descriptor: np.ndarray  # For out-of-distribution detection.
    side_px: float  # Of a square with the image's area.


@dataclass(frozen=True)
class FeatureTable:
    dataset: ClassificationDataset
    feature_names: list[str]
    values: np.ndarray  # (images, features)
    groups: np.ndarray  # The dataset's groups, merged where they contain near-duplicate images.
    merged_group_count: int
    measurements: list[ImageMeasurement]
    radiometry: Radiometry | None  # None for plain 8-bit colour.
    is_soil_masked: bool
    scale_note: str | None

    def list_out_of_range_indices(self) -> list[str]:
        peaks = dict(zip(self.feature_names, np.abs(self.values).max(axis=0), strict=True))
        return [name.upper() for name in VEGETATION_INDICES if peaks.get(name, 0) > MAX_INDEX_MAGNITUDE]

    def validate_index_ranges(self) -> None:
        """A model must not be fitted or scored on scaled indices, because a mosaic gives unscaled ones."""
        if names := self.list_out_of_range_indices():
            raise InputError(
                f"{self.dataset.directory / INDICES_FILE} has {', '.join(names)} outside -1 to 1. "
                "Run `sprayline plots` again with --layer-scale."
            )

    def write_csv(self, path: Path) -> None:
        dataset = self.dataset
        rows = [
            [file.relative_to(dataset.directory).as_posix(), dataset.labels[class_index], group, *values]
            for file, class_index, group, values in zip(
                dataset.files, dataset.classes, dataset.groups.tolist(), self.values.tolist(), strict=True
            )
        ]
        write_csv(path, ["file", "label", "group", *self.feature_names], rows)

    def compare_classifiers(self, fold_count: int | None, seed: int) -> ClassifierComparison:
        """Cross-validate by group. The default `fold_count` is 10, or less for a small dataset."""
        classes = self.dataset.classes
        majority_count = int(np.bincount(classes).max())
        if not fold_count:
            fold_count = max(min(DEFAULT_FOLD_COUNT, len(set(self.groups)), majority_count), 2)
        folds = assign_folds(classes, self.groups, fold_count, seed)
        if any(len(set(classes[folds != fold])) < 2 for fold in set(folds)):
            raise InputError(
                f"{self.dataset.directory} has too few groups for cross-validation. Each class needs two or more."
            )
        return ClassifierComparison(
            features=self.feature_names,
            folds=fold_count,
            groups_joined=self.merged_group_count,
            majority=majority_count / len(classes),
            classifiers={
                name: score_classification(classes, predictions, self.groups, self.dataset.labels)
                for name, predictions in cross_validate(self.values, classes, folds, seed)
            },
        )


def build_feature_table(
    dataset: ClassificationDataset,
    options: BandOptions,
    report_progress: Callable[[int, int], None],
    mask_soil: bool = False,
) -> FeatureTable:
    """Compute the features of every image. Only one image is in memory at a time."""
    if mask_soil and not dataset.metadata.soil_mask and (dataset.directory / INDICES_FILE).exists():
        raise InputError(f"The indices of {dataset.directory} include soil. Run `sprayline plots` with --soil-mask.")
    mask_soil = mask_soil or dataset.metadata.soil_mask
    if dataset.metadata.radiometry:  # `plots` has converted the images to 8 bits.
        if options.band_names or options.white or options.reflectance_scale:
            raise InputError(f"{dataset.directory} stores its scale. Omit --bands, --white and --reflectance-scale.")
        options = BandOptions()
    options = replace(options, band_names=options.band_names or dataset.metadata.bands or [])
    reader = ImageFeatureReader(dataset.files.tolist(), options, dataset.metadata.radiometry, mask_soil)
    measurements: list[ImageMeasurement] = []

    def process_images() -> Iterator[np.ndarray]:
        """Append each image's measurement, and yield the image to the search for near-duplicates."""
        for path, stored_indices in zip(dataset.files, read_stored_indices(dataset), strict=True):
            image, measurement = reader.measure_file(path, stored_indices)
            measurements.append(measurement)
            report_progress(len(measurements), len(dataset))
            yield image

    groups, merged_group_count = merge_duplicate_groups(dataset.groups, process_images())
    common_names = set.intersection(*(set(measurement.features) for measurement in measurements))
    names = [name for name in measurements[0].features if name not in VEGETATION_INDICES]
    names += [name for name in VEGETATION_INDICES if name in common_names]
    return FeatureTable(
        dataset=dataset,
        feature_names=names,
        values=np.array([[measurement.features[name] for name in names] for measurement in measurements]),
        groups=groups,
        merged_group_count=merged_group_count,
        measurements=measurements,
        radiometry=reader.radiometry,
        is_soil_masked=mask_soil,
        scale_note=format_assumed_scale(reader.scale, options),
    )


def measure_image(
    image: np.ndarray, mask: np.ndarray, indices: dict[str, float], radiometry: Radiometry | None, mask_soil: bool
) -> ImageMeasurement:
    """Measure a uint8 BGR image over `mask`. With `mask_soil`, only its vegetation is measured, if it has any."""
    if mask_soil:
        vegetation_mask = mask & compute_vegetation_mask(image, radiometry)
        mask = vegetation_mask if vegetation_mask.any() else mask
    descriptor = extract_descriptor(resize_to_input(image, DESCRIPTOR_INPUT_PX))
    return ImageMeasurement(compute_image_features(image, mask) | indices, descriptor, float(np.sqrt(mask.size)))


class ImageFeatureReader:
    """Measures image files of one data type on one scale. `radiometry` describes images that `plots` converted."""

    def __init__(
        self, paths: Sequence[Path], options: BandOptions, radiometry: Radiometry | None, mask_soil: bool
    ) -> None:
        self._options = options
        self._mask_soil = mask_soil
        self._dtype = read_bands(paths[0]).dtype
        sample_paths = paths[:: len(paths) // MAX_SCALE_SAMPLE_IMAGES + 1]
        _, band_indices, stored = self._read_file(paths[0])
        self.scale = resolve_band_scale(
            f"Image {paths[0]}", band_indices, stored, options, lambda: self._sample_pixels(sample_paths)
        )
        self.radiometry = radiometry or (None if self.scale.is_plain_colour else self.scale.radiometry)
        self._first_format = (band_indices, stored.gains[:3].tolist(), stored.offsets[:3].tolist())

    def measure_file(
        self, path: Path, stored_indices: dict[str, float], gains_bgr: np.ndarray | None = None
    ) -> tuple[np.ndarray, ImageMeasurement]:
        """Return the uint8 BGR image and its measurement. `stored_indices` take precedence over its bands'."""
        pixels, band_indices, stored = self._read_file(path)
        if (band_indices, stored.gains[:3].tolist(), stored.offsets[:3].tolist()) != self._first_format:
            raise InputError(f"Image {path} differs from the others in its bands or scale. Export them all alike.")
        mask = compute_data_mask(pixels, band_indices)
        if not mask.any():
            raise InputError(f"Image {path} is entirely black or empty. Remove it.")
        index_mask = mask.copy()
        if self._mask_soil and "nir" in band_indices:
            is_vegetation = compute_reflectance_vegetation_mask(self.scale.to_reflectance(pixels, mask))
            index_mask[mask] = is_vegetation if is_vegetation.any() else True
        indices = compute_band_indices(pixels, index_mask, self.scale) | stored_indices
        image = self.scale.to_bgr(pixels, gains_bgr)
        return image, measure_image(image, mask, indices, self.radiometry, self._mask_soil)

    def _sample_pixels(self, paths: Sequence[Path]) -> np.ndarray:
        samples = []
        for pixels, band_indices, _ in map(self._read_file, paths):
            values = pixels[compute_data_mask(pixels, band_indices), : max(band_indices.values()) + 1]
            samples.append(values[:: len(values) // MAX_SAMPLE_PIXELS_PER_IMAGE + 1])
        return np.concatenate(samples)

    def _read_file(self, path: Path) -> tuple[np.ndarray, dict[str, int], StoredFormat]:
        """Return the stored (rows, columns, bands) values with transparent pixels zeroed, and their description."""
        pixels = read_bands(path)
        if pixels.dtype != self._dtype:
            raise InputError(
                f"Image {path} is {pixels.dtype} and others are {self._dtype}. Save them all with one data type."
            )
        band_count = pixels.shape[2]
        band_names = self._options.band_names
        stored = StoredFormat.from_array(pixels)
        if path.suffix.lower() in TIFF_SUFFIXES:
            with open_geotiff(path) as tiff:
                stored = StoredFormat.from_dataset(tiff)
                band_names = band_names or read_band_descriptions(tiff)
        has_alpha = band_count == 4 and np.isin(pixels[..., 3], (0, 255, 65535)).all()
        if has_alpha and len(band_names) < 4:
            pixels = pixels * (pixels[..., 3:] > 0)
        if not band_names and (band_count <= 3 or has_alpha):
            band_names = RGB_BANDS
        expected = self._options.expected
        if not band_names and expected and expected.dtype == pixels.dtype.name:
            band_names = expected.bands
        return pixels, index_bands(band_names, band_count, f"Image {path}"), stored
