"""A grader's training objectives: what its body outputs, and the loss on those outputs."""

from typing import Protocol

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from models.evaluation.image_dataset import LabelledImages

MIN_MEASURED_FRACTION = 0.8
MIN_THRESHOLD_AGREEMENT = 0.95
FOCAL_GAMMA = 2
LABEL_SMOOTHING = 0.05  # bounds the activations, which gives int8 finer steps


class TrainingObjective(Protocol):
    stored_name: str  # written to the model file
    output_count: int

    def build_targets(self, samples: LabelledImages) -> Tensor: ...

    def compute_loss(self, outputs: Tensor, targets: Tensor) -> Tensor: ...

    def to_soft_targets(self, teacher_outputs: Tensor) -> Tensor: ...

    def initialize_readout(self, readout: nn.Linear) -> None:
        """Set the fixed layer that maps the body's outputs to a logit per label."""


class ClassificationObjective:
    """Cross-entropy. With `is_balanced`, it is weighted so that every class contributes equally."""

    stored_name = "classes"

    def __init__(
        self, samples: LabelledImages, is_balanced: bool = True, label_smoothing: float = LABEL_SMOOTHING
    ) -> None:
        self.output_count = len(samples.labels)
        self._label_smoothing = label_smoothing
        class_counts = np.bincount(samples.classes, minlength=self.output_count)
        balanced_weights = torch.tensor(len(samples) / self.output_count / class_counts.clip(1)).float()
        self._class_weights = balanced_weights if is_balanced else torch.ones(self.output_count)

    def build_targets(self, samples: LabelledImages) -> Tensor:
        one_hot = torch.eye(self.output_count)[samples.classes]
        return one_hot * (1 - self._label_smoothing) + self._label_smoothing / self.output_count

    def compute_loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        weights = self._class_weights.to(outputs.device)[targets.argmax(dim=1)]
        return (functional.cross_entropy(outputs, targets, reduction="none") * weights).mean()

    def to_soft_targets(self, teacher_outputs: Tensor) -> Tensor:
        return teacher_outputs.softmax(dim=1)

    def initialize_readout(self, readout: nn.Linear) -> None:
        readout.weight.copy_(torch.eye(self.output_count))
        readout.bias.zero_()


class RegressionObjective:
    """Regression of the measurement behind the grades, which is more informative, followed by the same thresholds."""

    # Both are in standard deviations of the measurements.
    SMOOTH_L1_BETA = 0.3  # larger errors are penalised linearly
    TEMPERATURE = 0.17  # an estimate this far past a threshold has odds of e to 1
    stored_name = "value"
    output_count = 1

    def __init__(self, samples: LabelledImages) -> None:
        is_measured = np.isfinite(samples.measurements)
        values = samples.measurements[is_measured]
        classes = samples.classes[is_measured]
        self._class_medians = np.array([np.median(values[classes == index]) for index in range(len(samples.labels))])
        self._mean = values.mean()
        self.standard_deviation = values.std()
        sorted_values = np.sort(values)
        class_ends = np.bincount(classes).cumsum()[:-1]
        self._thresholds = (sorted_values[class_ends - 1] + sorted_values[class_ends]) / 2
        self.threshold_agreement = np.mean(np.digitize(values, self._thresholds) == classes)

    def build_targets(self, samples: LabelledImages) -> Tensor:
        """Standardise the measurements. A missing one is imputed with its class's median."""
        values = np.where(np.isfinite(samples.measurements), samples.measurements, self._class_medians[samples.classes])
        return torch.tensor((values[:, None] - self._mean) / self.standard_deviation).float()

    def compute_loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return functional.smooth_l1_loss(outputs, targets, beta=self.SMOOTH_L1_BETA)

    def to_soft_targets(self, teacher_outputs: Tensor) -> Tensor:
        return teacher_outputs

    def initialize_readout(self, readout: nn.Linear) -> None:
        """Make each grade's logit equal that of the grade below it exactly at their threshold."""
        thresholds = np.append(0, (self._thresholds - self._mean) / self.standard_deviation)
        readout.weight.copy_(torch.arange(len(thresholds))[:, None] / self.TEMPERATURE)
        readout.bias.copy_(torch.tensor(-thresholds.cumsum() / self.TEMPERATURE))


def compute_focal_loss(logits: Tensor, classes: Tensor, class_frequencies: Tensor) -> Tensor:
    """Down-weight easy examples, and weight each class by one minus its frequency in the training set."""
    cross_entropy = functional.cross_entropy(logits, classes, reduction="none")
    return ((1 - class_frequencies[classes]) * (1 - torch.exp(-cross_entropy)) ** FOCAL_GAMMA * cross_entropy).mean()


def select_objective(samples: LabelledImages) -> TrainingObjective:
    """Select regression if most images have a measurement, and thresholding those reproduces the grades."""
    is_measured = np.isfinite(samples.measurements)
    is_every_class_measured = len(set(samples.classes[is_measured])) == len(samples.labels)
    if is_measured.mean() >= MIN_MEASURED_FRACTION and is_every_class_measured:
        regression = RegressionObjective(samples)
        if regression.standard_deviation > 0 and regression.threshold_agreement >= MIN_THRESHOLD_AGREEMENT:
            return regression
    return ClassificationObjective(samples)
