"""The leaf classifiers' settings, and the rows of the maize leaf paper's comparison."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from models.errors import ModelError

PAPER_ARCHITECTURES = ("leaf-ann", "leaf-svm", "leaf-knn", "leaf-autoencoder")
FEATURE_SETS = ("hsv", "texture")  # of the paper's architectures
CNN_ARCHITECTURE = "leaf-cnn"
CNN_FEATURE_SET = "cnn"
MIN_CNN_SIZE_PX = 64
MAX_CNN_SIZE_PX = 512
KERNELS = ("linear", "quadratic", "cubic", "rbf")
DISTANCE_METRICS = ("euclidean", "cosine", "minkowski", "chebyshev")
PAPER_NEIGHBOUR_COUNTS = (2, 3, 4, 5)

# The hyperparameters that each architecture accepts. The default kernel, metric and k are the paper's best.
# The keys are option names, and model files store them.
DEFAULT_HYPERPARAMETERS: dict[str, dict[str, Any]] = {
    "leaf-ann": {"epochs": 200},
    "leaf-svm": {"kernel": "linear"},
    "leaf-knn": {"metric": "cosine", "neighbours": 3},
    "leaf-autoencoder": {"epochs": 200},
    CNN_ARCHITECTURE: {"size": 224, "pretrained": True},
}
OPTION_CHOICES = {"features": FEATURE_SETS, "kernel": KERNELS, "metric": DISTANCE_METRICS}

# Field name by stored key. The keys are the model file format: never change one.
STORED_FIELDS = {
    "architecture": "architecture",
    "features": "feature_set",
    "settings": "hyperparameters",
    "seed": "seed",
}


@dataclass(frozen=True)
class LeafClassifierConfig:
    architecture: str
    feature_set: str
    hyperparameters: dict[str, Any]
    seed: int = 0

    @classmethod
    def from_options(
        cls, architecture: str, feature_set: str | None, seed: int = 0, **options: str | int | None
    ) -> "LeafClassifierConfig":
        """Validate command-line options. An option that is None takes its default."""
        defaults = DEFAULT_HYPERPARAMETERS[architecture]
        overrides = {name: value for name, value in options.items() if value is not None}
        if architecture == CNN_ARCHITECTURE and feature_set is not None:
            raise ModelError(f"--features does not apply to {architecture}. Remove it.")
        for name in sorted(overrides):
            if name not in defaults:
                raise ModelError(f"--{name} does not apply to {architecture}. Remove it.")
        if not MIN_CNN_SIZE_PX <= int(overrides.get("size", MIN_CNN_SIZE_PX)) <= MAX_CNN_SIZE_PX:
            raise ModelError(f"--size is {overrides['size']}. Pass {MIN_CNN_SIZE_PX} to {MAX_CNN_SIZE_PX} px.")
        if architecture == CNN_ARCHITECTURE:
            return cls(architecture, CNN_FEATURE_SET, defaults | overrides, seed)
        feature_set = FEATURE_SETS[0] if feature_set is None else feature_set
        for name, value in {"features": feature_set, **overrides}.items():
            if name in OPTION_CHOICES and value not in OPTION_CHOICES[name]:
                raise ModelError(f"Unknown --{name} {value!r}. Choose from {', '.join(OPTION_CHOICES[name])}.")
        return cls(architecture, feature_set, defaults | overrides, seed)

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "LeafClassifierConfig":
        return cls(**{field: stored[key] for key, field in STORED_FIELDS.items()})

    def to_dict(self) -> dict[str, Any]:
        return {key: getattr(self, field) for key, field in STORED_FIELDS.items()}

    @property
    def display_name(self) -> str:
        """The name of its row in a table, such as "hsv leaf-knn cosine k=3"."""
        if self.architecture == CNN_ARCHITECTURE:
            return self.architecture
        words = [self.feature_set, self.architecture]
        for name, value in self.hyperparameters.items():
            if name != "epochs":
                words.append(f"k={value}" if name == "neighbours" else value)
        return " ".join(words)


def list_paper_configs(
    architecture: str, feature_set: str, seed: int, epochs: int | None
) -> list[LeafClassifierConfig]:
    """List the variants of one architecture that the paper compares."""
    variants: list[dict[str, Any]]
    if architecture == "leaf-svm":
        variants = [{"kernel": kernel} for kernel in KERNELS]
    elif architecture == "leaf-knn":
        variants = [
            {"metric": metric, "neighbours": count} for metric in DISTANCE_METRICS for count in PAPER_NEIGHBOUR_COUNTS
        ]
    else:
        variants = [{"epochs": epochs}]
    return [LeafClassifierConfig.from_options(architecture, feature_set, seed, **variant) for variant in variants]
