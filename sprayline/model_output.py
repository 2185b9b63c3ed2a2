"""The terminal output that the train, compare, evaluate, export and predict commands share."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from ground.training.feedback import UserFeedback
from sprayline.console import print_message, print_table, show_progress

if TYPE_CHECKING:
    from models.evaluation.image_dataset import PredictionScores
    from models.evaluation.mask_dataset import SegmentationScores
    from models.evaluation.metrics import ConfidenceIntervals


CONSOLE_FEEDBACK = UserFeedback(log=print_message, track_progress=show_progress)


def format_megabytes(size_bytes: int) -> str:
    return f"{size_bytes / 1e6:.2f}"


def print_classification_scores(
    scores_by_name: Mapping[str, "PredictionScores"], extra_columns: Mapping[str, Mapping[str, str]] | None = None
) -> None:
    """Print a row per name. `extra_columns` maps a heading to its cells, keyed by the same names."""
    extra_columns = extra_columns or {}
    rows = [["", "accuracy", "balanced", "precision", "recall", "F1", "95% (accuracy)", "images/s", *extra_columns]]
    for name, scores in scores_by_name.items():
        metrics = (scores["accuracy"], scores["balanced_accuracy"], scores["precision"], scores["recall"], scores["f1"])
        speed = scores["images_per_second"]
        rows.append(
            [
                name,
                *(f"{metric:.3f}" for metric in metrics),
                _format_interval(scores["intervals_95"], "accuracy"),
                f"{speed:.0f}" if speed >= 10 else f"{speed:.1f}",
                *(cells[name] for cells in extra_columns.values()),
            ]
        )
    print_table(rows)


def print_confusion_matrix(scores: "PredictionScores") -> None:
    rows = []
    for (label, class_scores), counts in zip(scores["by_class"].items(), scores["confusion"], strict=True):
        metrics = (class_scores["precision"], class_scores["recall"], class_scores["f1"])
        rows.append((f"true {label}", *counts, *(f"{metric:.3f}" for metric in metrics)))
    print_table([("predicted", *scores["labels"], "precision", "recall", "F1"), *rows])
    print(
        f"The model reports {scores['unknown']} of {scores['images']} images as unknown. The tables count each by its "
        f"most probable label. If they count as errors, the accuracy is {scores['accuracy_with_unknown_as_wrong']:.3f}."
    )


def print_segmentation_scores(scores_by_name: Mapping[str, "SegmentationScores"]) -> None:
    rows = [["", "IoU", "precision", "recall", "F-measure", "95% (IoU)", "Mpx/s"]]
    for name, scores in scores_by_name.items():
        metrics = (scores["iou"], scores["precision"], scores["recall"], scores["f_measure"])
        interval = _format_interval(scores["intervals_95"], "iou")
        speed = f"{scores['megapixels_per_second']:.1f}"
        rows.append([name, *(f"{metric:.3f}" for metric in metrics), interval, speed])
    print_table(rows)


def _format_interval(intervals: "ConfidenceIntervals | None", metric: str) -> str:
    if not intervals:
        return "-"
    lower, upper = intervals[metric]
    return f"{lower:.2f}-{upper:.2f}"
