"""Images with ground-truth masks, and a segmenter's scores on them."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
from typing_extensions import TypedDict

from models.evaluation.metrics import BOOTSTRAP_RESAMPLES, ConfidenceIntervals, compute_percentile_intervals
from models.segmentation.segmenter import Segmenter


@dataclass(frozen=True)
class SegmentationSample:
    image: np.ndarray  # uint8 BGR
    mask: np.ndarray  # uint8: 255 on the target class, and 0 elsewhere
    group: str = ""

    def downsample_by(self, factor: int) -> "SegmentationSample":
        """Reduce the resolution, as if the camera were `factor` times higher."""
        size_px = [max(round(side_px / factor), 1) for side_px in self.mask.shape[::-1]]
        image = cv2.resize(self.image, size_px, interpolation=cv2.INTER_AREA)
        coverage = cv2.resize(self.mask, size_px, interpolation=cv2.INTER_AREA)
        return replace(self, image=image, mask=to_uint8_mask(coverage > 127))


class PixelCounts(TypedDict):
    true_positive: int
    false_positive: int
    false_negative: int


class SegmentationScores(TypedDict):
    iou: float
    precision: float
    recall: float
    f_measure: float
    intervals_95: ConfidenceIntervals | None  # None if there is only one group
    pixels: PixelCounts
    images: int
    groups: int
    megapixels_per_second: float


def to_uint8_mask(is_target: np.ndarray) -> np.ndarray:
    """Convert a boolean array to 255 and 0."""
    return np.asarray(is_target * np.uint8(255))


def count_pixel_outcomes(true_mask: np.ndarray, predicted_mask: np.ndarray) -> np.ndarray:
    """Return [true positives, false positives, false negatives]."""
    true_positives = np.count_nonzero(predicted_mask & (true_mask > 0))
    false_positives = np.count_nonzero(predicted_mask) - true_positives
    false_negatives = np.count_nonzero(true_mask) - true_positives
    return np.array([true_positives, false_positives, false_negatives])


def compute_mask_metrics(outcome_counts: np.ndarray) -> dict[str, np.ndarray]:
    """Compute the rapeseed paper's metrics from (..., 3) outcome counts. A zero denominator gives 0."""
    true_positives, false_positives, false_negatives = np.moveaxis(outcome_counts, -1, 0)
    return {
        "iou": true_positives / np.maximum(true_positives + false_positives + false_negatives, 1),
        "precision": true_positives / np.maximum(true_positives + false_positives, 1),
        "recall": true_positives / np.maximum(true_positives + false_negatives, 1),
        "f_measure": 2 * true_positives / np.maximum(2 * true_positives + false_positives + false_negatives, 1),
    }


def score_segmenter(segmenter: Segmenter, samples: Sequence[SegmentationSample]) -> SegmentationScores:
    return score_folds([(segmenter, samples)])


def score_folds(folds: Iterable[tuple[Segmenter, Sequence[SegmentationSample]]]) -> SegmentationScores:
    """Score each segmenter on its own samples, and pool the pixels. The intervals bootstrap whole groups."""
    counts_by_group: dict[str, np.ndarray] = {}
    image_count = 0
    pixel_count = 0
    cpu_time_s = 0.0
    for segmenter, samples in folds:
        for sample in samples:
            start_s = time.process_time()
            predicted_mask = segmenter.predict_mask(sample.image)
            cpu_time_s += time.process_time() - start_s
            outcome_counts = count_pixel_outcomes(sample.mask, predicted_mask)
            counts_by_group[sample.group] = counts_by_group.get(sample.group, 0) + outcome_counts
            image_count += 1
            pixel_count += predicted_mask.size
    group_counts = np.array(list(counts_by_group.values()))
    totals = group_counts.sum(axis=0)
    metrics = compute_mask_metrics(totals)
    return SegmentationScores(
        iou=float(metrics["iou"]),
        precision=float(metrics["precision"]),
        recall=float(metrics["recall"]),
        f_measure=float(metrics["f_measure"]),
        intervals_95=_bootstrap_intervals(group_counts) if len(group_counts) > 1 else None,
        pixels=PixelCounts(true_positive=int(totals[0]), false_positive=int(totals[1]), false_negative=int(totals[2])),
        images=image_count,
        groups=len(group_counts),
        megapixels_per_second=pixel_count / 1e6 / max(cpu_time_s, 1e-6),
    )


def _bootstrap_intervals(group_counts: np.ndarray) -> ConfidenceIntervals:
    rng = np.random.default_rng(0)
    totals = [rng.choice(group_counts, len(group_counts)).sum(axis=0) for _ in range(BOOTSTRAP_RESAMPLES)]
    return compute_percentile_intervals(compute_mask_metrics(np.stack(totals)))
