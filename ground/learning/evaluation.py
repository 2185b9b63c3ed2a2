"""Scores of a cell model against labelled images."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import cast, final

import cv2
import numpy as np
from typing_extensions import NotRequired, TypedDict

from edge.common.errors import InputError
from ground.datasets.images import list_files
from ground.learning.image_scale import ImageScale
from ground.learning.label_files import find_labelled_images
from ground.learning.label_map import SprayLabelMap
from ground.learning.labelled_image import LabelledImage
from ground.learning.score_grid import ImageSource, score_image
from ground.survey.spot_zones import buffer_cells
from models.callbacks import ProgressCallback
from models.evaluation.confusion import BinaryConfusionMatrix
from models.fit.cell_samples import SPRAY, UNSURE
from models.spray.cell_model import CellModel
from models.spray.spot_settings import SpotSettings


@final
class MaskEvaluation(TypedDict):
    """The counts are of labelled pixels. Spray is the positive class, and unknown ground counts as not sprayed."""

    images: int
    accuracy: float | None
    balanced_accuracy: float | None
    true_positive: int
    false_positive: int
    false_negative: int
    true_negative: int
    unknown_fraction: float
    # The rest are for a spot model, whose liquid is taken to wet a margin around each detection.
    margin_m: NotRequired[float]
    targets: NotRequired[int]  # labelled, and at least the model's minimum size
    targets_hit: NotRequired[int]
    undersized_targets: NotRequired[int]
    undersized_targets_hit: NotRequired[int]
    sprayed_fraction: NotRequired[float]  # of the labelled ground


@dataclass
class _SpotCounts:
    spot: SpotSettings
    target_sizes_m: list[float] = field(default_factory=list)
    target_hits: list[bool] = field(default_factory=list)
    wet_pixel_count: int = 0

    @property
    def margin_m(self) -> float:
        """The direction of flight is unknown, so the shorter distance applies all round."""
        return min(self.spot.lead_m, self.spot.trail_m)

    def add_image(self, mask: np.ndarray, predicted_mask: np.ndarray, gsd_m: float) -> None:
        """A target is a connected region of `mask`. It is hit if at least half of it is wet."""
        is_wet = buffer_cells(predicted_mask == SPRAY, self.margin_m, gsd_m)
        count, labels, statistics, _ = cv2.connectedComponentsWithStats((mask == SPRAY).view(np.uint8))
        wet_fractions = np.bincount(labels[is_wet], minlength=count)[1:] / statistics[1:, cv2.CC_STAT_AREA]
        self.target_hits += (wet_fractions >= 0.5).tolist()
        self.target_sizes_m += (statistics[1:, [cv2.CC_STAT_WIDTH, cv2.CC_STAT_HEIGHT]].max(axis=1) * gsd_m).tolist()
        self.wet_pixel_count += int(np.count_nonzero(is_wet & (mask != UNSURE)))

    def to_dict(self, labelled_pixel_count: int) -> dict[str, float]:
        is_hit = np.array(self.target_hits, bool)
        is_undersized = np.array(self.target_sizes_m) < self.spot.min_size_m
        return {
            "margin_m": self.margin_m,
            "targets": int(np.sum(~is_undersized)),
            "targets_hit": int(np.sum(is_hit & ~is_undersized)),
            "undersized_targets": int(np.sum(is_undersized)),
            "undersized_targets_hit": int(np.sum(is_hit & is_undersized)),
            "sprayed_fraction": round(self.wet_pixel_count / labelled_pixel_count, 4),
        }


def find_evaluation_images(directory: Path, label_map: SprayLabelMap) -> list[LabelledImage]:
    images = find_labelled_images(directory, list_files(directory), label_map)
    if not images:
        raise InputError(
            f"{directory} contains no labelled image. "
            "Provide NAME.jpg with NAME.mask.png, or with Labelme, COCO or YOLO labels."
        )
    return images


def evaluate_cell_model(
    model: CellModel, images: Sequence[LabelledImage], scale: ImageScale, report_progress: ProgressCallback
) -> MaskEvaluation:
    """Score the masks that `predict` would write."""
    gsds_m = [scale.resolve_gsd_m(image.path) for image in images]
    confusion = BinaryConfusionMatrix()
    spot_counts = _SpotCounts(model.spot) if model.spot else None
    labelled_count = 0
    unknown_count = 0
    for index, (labelled_image, gsd_m) in enumerate(zip(images, gsds_m, strict=True), 1):
        image, mask = labelled_image.read()
        grid = score_image(model, ImageSource.from_image(str(labelled_image.path), image, gsd_m))
        predicted_mask = grid.render_mask(mask.shape)
        is_labelled = mask != UNSURE
        predictions = predicted_mask[is_labelled]
        confusion += BinaryConfusionMatrix.from_predictions(mask[is_labelled] == SPRAY, predictions == SPRAY)
        labelled_count += len(predictions)
        unknown_count += int(np.count_nonzero(predictions == UNSURE))
        if spot_counts:
            spot_counts.add_image(mask, predicted_mask, gsd_m)
        report_progress(index, len(images))
    if not labelled_count:
        raise InputError("Every pixel of the images is unsure. In a mask, use 0 for non-spray and 1 for spray.")
    evaluation = {
        "images": len(images),
        **confusion.to_dict(),
        "unknown_fraction": round(unknown_count / labelled_count, 4),
        **(spot_counts.to_dict(labelled_count) if spot_counts else {}),
    }
    return cast(MaskEvaluation, evaluation)
