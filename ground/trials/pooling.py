"""The plots of earlier datasets, which `sprayline plots --pool` grades together with a new trial's."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from edge.common.errors import InputError
from ground.datasets.classification import ClassificationDataset, DatasetMetadata, get_source_name, read_bgr_image
from ground.datasets.radiometry import Radiometry
from ground.trials.index_layers import read_stored_indices
from ground.trials.vegetation import compute_vegetation_cover

MAX_GSD_RATIO = 1.5  # Texture depends on the resolution.


class PlotImage(NamedTuple):
    path: Path
    vegetation_indices: dict[str, float]
    vegetation_cover: float


@dataclass(eq=False)
class PlotRecord:
    trial: str
    name: str
    value: float | None  # The mean SPAD reading or nitrogen concentration.
    grid_position: tuple[int, int] | None = None
    images: list[PlotImage] = field(default_factory=list)
    outcome: str = ""  # The grade label, or the reason for the plot's omission.


def read_pooled_plots(dataset: ClassificationDataset) -> list[PlotRecord]:
    """In a dataset that is itself pooled, a group is named TRIAL/PLOT."""
    if not np.isfinite(dataset.measurements).all():
        raise InputError(f"--pool {dataset.directory} has images with no measurement. Pass a dataset from `plots`.")
    metadata = dataset.metadata
    trials = metadata.trials or [Path(get_source_name(dataset.directory, metadata)).stem]
    images_by_plot = defaultdict(list)
    for path, group, value, indices in zip(
        dataset.files, dataset.groups.tolist(), dataset.measurements.tolist(), read_stored_indices(dataset), strict=True
    ):
        trial, _, name = group.partition("/") if len(trials) > 1 else (trials[0], "", group)
        cover = compute_vegetation_cover(read_bgr_image(path, metadata), metadata.radiometry)
        images_by_plot[trial, name, value].append(PlotImage(path, indices, cover))
    return [PlotRecord(trial, name, value, images=images) for (trial, name, value), images in images_by_plot.items()]


def validate_poolable(dataset: ClassificationDataset, metadata: DatasetMetadata, index_names: Sequence[str]) -> None:
    """Reject a `dataset` whose images or labels mean something other than those of a trial with `metadata`."""
    other = dataset.metadata
    properties = {
        "measurement": (other.measurement, metadata.measurement),
        "--tile": (other.footprint_m or 0, metadata.footprint_m or 0),
        "--soil-mask": (other.soil_mask, metadata.soil_mask),
        "image scale": (format_image_scale(other.radiometry), format_image_scale(metadata.radiometry)),
        "indices": (sorted(read_stored_indices(dataset)[0]), sorted(index_names)),
    }
    if other.crop and metadata.crop:
        properties["--crop"] = (other.crop.casefold(), metadata.crop.casefold())
    if other.gsd_m and metadata.gsd_m and abs(math.log(other.gsd_m / metadata.gsd_m)) > math.log(MAX_GSD_RATIO):
        properties["pixel size in metres"] = (other.gsd_m, metadata.gsd_m)
    for name, (other_value, value) in properties.items():
        if other_value != value:
            raise InputError(
                f"--pool {dataset.directory} differs in its {name}: it has {other_value}, and this trial has {value}. "
                "Cut both trials with the same options, from the same kind of camera."
            )


def validate_image_scale(directory: Path, dataset_scale: Radiometry | None, model_scale: Radiometry | None) -> None:
    """Reject the dataset in `directory` if its images were converted to 8 bits unlike the model's training images."""
    if format_image_scale(dataset_scale) != format_image_scale(model_scale):
        raise InputError(
            f"{directory} ({format_image_scale(dataset_scale)}) was not cut as the model's dataset was "
            f"({format_image_scale(model_scale)}). Run `sprayline plots` with the same bands and --white."
        )


def format_image_scale(radiometry: Radiometry | None) -> str:
    if radiometry is None:
        return "colour with white at 1"
    return f"{'false colour' if radiometry.false_colour else 'colour'} with white at {radiometry.white:.3g}"
