"""The binary confusion matrix of spray decisions. The positive class is spray."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class BinaryConfusionMatrix:
    true_positive: int = 0
    false_positive: int = 0
    false_negative: int = 0
    true_negative: int = 0

    @classmethod
    def from_predictions(cls, truth: np.ndarray, predicted: np.ndarray) -> "BinaryConfusionMatrix":
        """Count the outcomes in two boolean arrays of the same shape."""
        return cls(
            true_positive=int(np.count_nonzero(truth & predicted)),
            false_positive=int(np.count_nonzero(~truth & predicted)),
            false_negative=int(np.count_nonzero(truth & ~predicted)),
            true_negative=int(np.count_nonzero(~truth & ~predicted)),
        )

    def __add__(self, other: "BinaryConfusionMatrix") -> "BinaryConfusionMatrix":
        return BinaryConfusionMatrix(
            true_positive=self.true_positive + other.true_positive,
            false_positive=self.false_positive + other.false_positive,
            false_negative=self.false_negative + other.false_negative,
            true_negative=self.true_negative + other.true_negative,
        )

    @property
    def accuracy(self) -> float | None:
        """None if there are no samples."""
        correct_count = self.true_positive + self.true_negative
        total_count = correct_count + self.false_positive + self.false_negative
        return correct_count / total_count if total_count else None

    @property
    def balanced_accuracy(self) -> float | None:
        """The mean recall of the two classes, or None unless both have samples."""
        positive_count = self.true_positive + self.false_negative
        negative_count = self.true_negative + self.false_positive
        if not positive_count or not negative_count:
            return None
        return (self.true_positive / positive_count + self.true_negative / negative_count) / 2

    def to_dict(self) -> dict[str, float | None]:
        """Return the metrics under the keys that model files and summaries store."""
        return {
            "accuracy": _round_metric(self.accuracy),
            "balanced_accuracy": _round_metric(self.balanced_accuracy),
            "true_positive": self.true_positive,
            "false_positive": self.false_positive,
            "false_negative": self.false_negative,
            "true_negative": self.true_negative,
        }


def _round_metric(value: float | None) -> float | None:
    return None if value is None else round(value, 4)
