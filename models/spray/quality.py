"""Whether a spray model is fit to fly, from its held-out scores, and the ground that one of its decisions spans."""

from models.spray.cell_features import CELL_SIZE_M
from models.spray.frame_classifier import FrameClassifier
from models.spray.serialization import SprayClassifier

# Chance scores 0.5. Below this limit the two classes' error rates add up to more than 0.6.
MIN_BALANCED_ACCURACY = 0.7
CELL_SIDE_M = 2 * CELL_SIZE_M  # cells overlap by half


def get_balanced_accuracy(model: SprayClassifier) -> float | None:
    """Return the held-out balanced accuracy, or None if the model has none for both classes."""
    accuracy = model.scores.get("balanced_accuracy")
    return float(accuracy) if isinstance(accuracy, int | float) else None


def is_better_than_chance(model: SprayClassifier) -> bool | None:
    """Return whether the held-out balanced accuracy reaches `MIN_BALANCED_ACCURACY`, or None if it is unknown."""
    accuracy = get_balanced_accuracy(model)
    return None if accuracy is None else accuracy >= MIN_BALANCED_ACCURACY


def compute_decision_span_m(model: SprayClassifier, speed_m_s: float, frame_rate_hz: float) -> float:
    """Return the length of track behind one decision: a cell for `field`, the window of frames for `paper`."""
    if isinstance(model, FrameClassifier):
        return (model.window - 1) * model.stride / frame_rate_hz * speed_m_s
    return CELL_SIDE_M
