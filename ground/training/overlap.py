"""Handling of scoring images that the model was trained on."""

from pathlib import Path

from edge.common.errors import InputError
from models.callbacks import LogCallback


def warn_of_training_overlap(overlap_count: int, image_count: int, log: LogCallback) -> None:
    if overlap_count:
        log(
            f"Warning: the model was trained on {overlap_count} of these {image_count} images, "
            "so the scores are optimistic."
        )


def reject_training_overlap(overlap_count: int, dataset_directory: Path) -> None:
    """Exported models store their scores, so those must come from held-out images only."""
    if overlap_count:
        raise InputError(
            f"The model was trained on {overlap_count} images in {dataset_directory}. "
            "Pass other images, or remove --dataset."
        )
