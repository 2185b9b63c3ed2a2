"""The interface through which a flight labels a square patch of ground, with a grader or a segmenter."""

from pathlib import Path
from typing import Any, Protocol

import numpy as np

from models.bundle import open_bundle
from models.errors import ModelError
from models.grading import grader
from models.segmentation import segmenter
from models.segmentation.stress import StressClassifier, StressThresholds


class PatchClassifier(Protocol):
    @property
    def labels(self) -> tuple[str, ...]: ...

    @property
    def size_px(self) -> int:
        """The side of the model's square input."""

    @property
    def footprint_m(self) -> float:
        """The side of the square of ground that one input covers."""

    @property
    def trained_on(self) -> str:
        """The name of the training data's source."""

    def predict_label(self, image: np.ndarray) -> tuple[str, float]:
        """Return a label or UNKNOWN, and a confidence from 0 to 1, for a uint8 BGR image of a square of ground."""

    def run_worst_case(self) -> None:
        """Run every step of a prediction, for timing. An out-of-distribution image would skip the network."""


def load_patch_classifier(path: Path, backend: str = "litert", threads: int = 1) -> PatchClassifier:
    grader_kinds = (grader.KIND, grader.TRAINED_KIND)
    with open_bundle(path, *grader_kinds, segmenter.KIND, segmenter.TRAINED_KIND) as bundle:
        if bundle.kind in grader_kinds:
            _validate_camera_bands(path, bundle.info.get("radiometry"))
            return grader.load_grader(path, backend, threads)
        model = segmenter.load_segmenter(path, backend, threads)
        return StressClassifier(model, StressThresholds.from_segmenter(model))


def _validate_camera_bands(path: Path, radiometry: dict[str, Any] | None) -> None:
    """A multispectral camera's narrow, linear bands do not give a colour camera's image, even without false colour."""
    if radiometry and "nir" in radiometry["bands"]:
        raise ModelError(
            f"Grader {path} was trained on multispectral bands ({', '.join(radiometry['bands'])}), and a flight has "
            "colour frames. Train on a colour mosaic, or fly a prescription from `sprayline predict`."
        )
