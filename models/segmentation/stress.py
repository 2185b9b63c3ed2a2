"""Classification of crop stress from the fraction of pixels that a segmenter marks as the target."""

from dataclasses import dataclass

import numpy as np

from models.errors import ModelError
from models.grading.grader import UNKNOWN, resize_to_input
from models.segmentation.segmenter import Segmenter

# Not "low" and "high": a rate table for nitrogen grades would match those names, with the opposite meaning.
STRESS_LABELS = ("unstressed", "mild", "severe")
# These separate the rapeseed paper's plots at 150, 75 and 0 kg/ha. Another crop, stage or camera needs its own.
DEFAULT_STRESS_THRESHOLDS = (0.05, 0.165)
CONFIDENCE_LOGIT_THRESHOLDS = (-1.5, -0.75, 0.0, 0.75, 1.5)


@dataclass(frozen=True)
class StressThresholds:
    """The lowest target pixel ratios that count as mild and as severe stress."""

    mild: float
    severe: float

    def __post_init__(self) -> None:
        if not 0 < self.mild < self.severe < 1:
            raise ValueError(f"stress_levels {self.mild} and {self.severe} are not increasing values between 0 and 1")

    @classmethod
    def from_segmenter(cls, segmenter: Segmenter) -> "StressThresholds":
        return cls(*segmenter.info.get("stress_levels", DEFAULT_STRESS_THRESHOLDS))

    def classify_ratio(self, ratio: float) -> str:
        unstressed, mild, severe = STRESS_LABELS
        if ratio >= self.severe:
            return severe
        return mild if ratio >= self.mild else unstressed


@dataclass(frozen=True)
class StressClassifier:
    """Adapts a segmenter to the patch classifier interface. A patch is one tile at the training resolution."""

    segmenter: Segmenter
    thresholds: StressThresholds
    labels: tuple[str, ...] = STRESS_LABELS

    @property
    def size_px(self) -> int:
        return self.segmenter.tiling.side_px

    @property
    def trained_on(self) -> str:
        return self.segmenter.trained_on

    @property
    def footprint_m(self) -> float:
        if not self.segmenter.gsd_m:
            raise ModelError(
                f"The segmenter was trained on {self.trained_on}, which has no ground scale, so it cannot be used in "
                "flight. Set gsd_m in the dataset's dataset.yaml, and train again."
            )
        return self.size_px * self.segmenter.gsd_m

    def predict_label(self, image: np.ndarray) -> tuple[str, float]:
        """Return the stress label and, as its confidence, the fraction of logit thresholds that give that label."""
        tile = resize_to_input(image, self.size_px)
        if not self.segmenter.is_in_distribution(tile):
            return UNKNOWN, 0.0
        logits = self.segmenter.compute_logits(tile)
        ratios = [np.count_nonzero(logits > threshold) / logits.size for threshold in CONFIDENCE_LOGIT_THRESHOLDS]
        labels = [self.thresholds.classify_ratio(float(ratio)) for ratio in ratios]
        label = labels[CONFIDENCE_LOGIT_THRESHOLDS.index(0)]
        return label, labels.count(label) / len(labels)

    def run_worst_case(self) -> None:
        blank_tile = np.zeros((self.size_px, self.size_px, 3), np.uint8)
        self.segmenter.is_in_distribution(blank_tile)
        self.segmenter.compute_logits(blank_tile)
