"""Fitting of the maize paper's five classifiers on a complete feature table, as model files."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from edge.common.output_files import staged_output_directory
from ground.datasets.loading import build_manifest_entries
from ground.datasets.radiometry import MANIFEST_KEY
from ground.trials.feature_table import FeatureTable
from models.bundle import ModelBundle, write_bundle
from models.evaluation.fingerprints import pack_fingerprints
from models.features.classifiers import PREDICTORS
from models.features.feature_model import KIND, build_ood_descriptor, pack_parameters
from models.features.plot_features import VEGETATION_INDICES
from models.grading.ood_detector import OodDetector, fit_ood_detector
from models.statistics.plot_classifiers import fit_classifiers

MODEL_FILES = {name: f"{name}.model" for name in PREDICTORS}
OOD_MARGIN = 1.5  # Widens the detector's threshold, because a trial's few plots understate a field's variation.


def save_feature_models(table: FeatureTable, seed: int, output_directory: Path, overwrite: bool) -> None:
    """Write `MODEL_FILES`. Images that groups.csv holds out are not fitted, so that `evaluate` can score them."""
    table.validate_index_ranges()
    with staged_output_directory(output_directory, list(MODEL_FILES.values()), overwrite) as staging_directory:
        for bundle in _fit_bundles(table, seed):
            write_bundle(staging_directory / MODEL_FILES[bundle.info["architecture"]], bundle)


def _fit_bundles(table: FeatureTable, seed: int) -> Iterator[ModelBundle]:
    dataset = table.dataset
    is_training = ~dataset.is_held_out
    measurements = [table.measurements[index] for index in np.flatnonzero(is_training)]
    class_indices, classes = np.unique(dataset.classes[is_training], return_inverse=True)
    side_px = float(np.median([each.side_px for each in measurements]))
    info: dict[str, Any] = build_manifest_entries(dataset, side_px) | {
        "labels": [dataset.labels[index] for index in class_indices],
        "features": table.feature_names,
        "size_px": round(side_px),
        "soil_mask": table.is_soil_masked,
    }
    info["trained_on"] |= {"images": len(measurements), "seed": seed}
    if table.radiometry:
        info[MANIFEST_KEY] = table.radiometry.model_dump()
    index_names = [name for name in table.feature_names if name in VEGETATION_INDICES]
    descriptors = np.array([build_ood_descriptor(each.descriptor, each.features, index_names) for each in measurements])
    detector = fit_ood_detector(descriptors, table.groups[is_training], np.random.default_rng(seed))
    members = OodDetector(detector.whitening / OOD_MARGIN, detector.reference_points / OOD_MARGIN).to_members()
    members |= pack_fingerprints(each.descriptor for each in measurements)
    for name, parameters in fit_classifiers(table.values[is_training], classes, seed):
        yield ModelBundle(KIND, {"architecture": name, **info}, members | pack_parameters(parameters))
