"""Prediction and evaluation with a classifier that `sprayline features` saved."""

import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from edge.common.errors import InputError
from ground.datasets.loading import open_scoring_dataset
from ground.datasets.radiometry import Radiometry
from ground.training.feedback import UserFeedback
from ground.training.options import EvaluateOptions
from ground.training.overlap import warn_of_training_overlap
from ground.training.results import ModelEvaluation
from ground.trials.feature_table import ImageFeatureReader, ImageMeasurement, build_feature_table, measure_image
from ground.trials.index_layers import IndexLayer, compute_mean_indices
from ground.trials.orthomosaic import Orthomosaic
from ground.trials.pooling import validate_image_scale
from ground.trials.scale_resolution import BandOptions
from models.bundle import ModelBundle, open_bundle
from models.evaluation.fingerprints import count_training_images
from models.evaluation.image_dataset import LabelledImages, Predictions
from models.features.feature_model import KIND, FeatureModel
from models.grading.grader import UNKNOWN, resize_to_input

RUNTIME = "numpy"


@dataclass(frozen=True)
class FeatureGrader:
    model: FeatureModel
    bundle: ModelBundle
    radiometry: Radiometry | None

    @property
    def labels(self) -> tuple[str, ...]:
        return self.model.labels

    @property
    def info(self) -> dict[str, Any]:
        return self.model.info

    @property
    def size_px(self) -> int:
        return int(self.info["size_px"])

    @property
    def trained_on(self) -> str:
        return str(self.info["trained_on"]["source"])

    @property
    def mask_soil(self) -> bool:
        return bool(self.info.get("soil_mask"))

    @property
    def footprint_m(self) -> float:
        if "footprint_m" not in self.info:
            raise InputError(
                f"The model was fitted on {self.trained_on}, which has no ground scale, so it can grade only single "
                "images. Set footprint_m in the dataset's dataset.yaml, and run `sprayline features` again."
            )
        return float(self.info["footprint_m"])

    def validate_indices(self, available_names: Collection[str], source: Path) -> None:
        if missing_names := [name.upper() for name in self.model.index_names if name not in available_names]:
            raise InputError(
                f"The model needs {', '.join(missing_names)}, which {source} does not provide. Pass a multispectral "
                "mosaic with its reflectance scale, or each index as --layer. `evaluate` takes a dataset from `plots`."
            )

    def predict_label(self, measurement: ImageMeasurement) -> tuple[str, float]:
        """Return the most probable label and its probability, or UNKNOWN and 0."""
        if not self.model.is_in_distribution(measurement.descriptor, measurement.features):
            return UNKNOWN, 0.0
        probabilities = self.model.predict_probabilities(measurement.features)
        return self.model.labels[int(probabilities.argmax())], float(probabilities.max())

    def classify_square(
        self, mosaic: Orthomosaic, layers: Mapping[str, IndexLayer], image: np.ndarray, square: shapely.Polygon
    ) -> tuple[str, float]:
        indices = {}
        if self.model.index_names:
            indices = compute_mean_indices(square, mosaic, layers, self.mask_soil)
            self.validate_indices(indices, mosaic.path)
        image = resize_to_input(image, self.size_px)
        return self.predict_label(
            measure_image(image, np.asarray(image.any(axis=2)), indices, self.radiometry, self.mask_soil)
        )

    def classify_files(
        self, paths: Sequence[Path], options: BandOptions, gains_bgr: np.ndarray | None
    ) -> Iterator[tuple[str, float]]:
        reader = ImageFeatureReader(paths, options, None, self.mask_soil)
        for path in paths:
            _, measurement = reader.measure_file(path, {}, gains_bgr)
            self.validate_indices(measurement.features, path)
            yield self.predict_label(measurement)


def load_feature_grader(model_path: Path, backend: str | None) -> FeatureGrader | None:
    """Return None if `model_path` is another kind of model."""
    with open_bundle(model_path) as bundle:
        if bundle.kind != KIND:
            return None
        if backend:
            raise InputError(f"{model_path} is a {KIND}, which runs without a backend. Remove --backend.")
        return FeatureGrader(FeatureModel.from_bundle(bundle), bundle, Radiometry.from_manifest(bundle.info))


def evaluate_feature_grader(grader: FeatureGrader, options: EvaluateOptions, feedback: UserFeedback) -> ModelEvaluation:
    dataset = open_scoring_dataset(options.dataset_directory, feedback.log)
    start_s = time.perf_counter()
    with feedback.track_progress("Measuring", "images") as report_progress:
        band_options = BandOptions(expected=grader.radiometry)
        table = build_feature_table(dataset, band_options, report_progress, grader.mask_soil)
    grader.validate_indices(table.feature_names, dataset.directory)
    table.validate_index_ranges()
    validate_image_scale(dataset.directory, table.radiometry, grader.radiometry)
    if dataset.metadata.trials and dataset.metadata.soil_mask != grader.mask_soil:
        raise InputError(
            f"{dataset.directory} differs from the model's dataset. Run `sprayline plots` with the same --soil-mask."
        )
    model = grader.model
    predictions = Predictions(
        probabilities=np.array([model.predict_probabilities(each.features) for each in table.measurements]),
        is_known=np.array([model.is_in_distribution(each.descriptor, each.features) for each in table.measurements]),
        durations_s=np.full(len(dataset), (time.perf_counter() - start_s) / len(dataset)),
    )
    descriptors = np.array([each.descriptor for each in table.measurements])
    overlap_count = count_training_images(grader.bundle, descriptors)
    warn_of_training_overlap(overlap_count, len(dataset), feedback.log)
    no_images = np.empty((len(dataset), 0))
    samples = LabelledImages(
        dataset.labels, no_images, no_images, dataset.classes, table.groups, dataset.measurements, {}
    )
    return {
        **predictions.compute_scores(samples, model.labels),
        "network_bytes": sum(array.nbytes for array in model.parameters.values()),
        "file_bytes": options.model_path.stat().st_size,
        "images_trained_on": overlap_count,
        "backend": RUNTIME,
    }
