"""The segmenter, which runs a network or a colour table tile by tile over an image of any size."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from models.bundle import ModelBundle, open_bundle
from models.errors import ModelError
from models.grading.grader import NETWORK_MEMBERS, Network, load_bundled_network, quantize_input
from models.grading.ood_detector import DESCRIPTOR_INPUT_PX, OodDetector, extract_descriptor
from models.segmentation.colour_table import COLOUR_TABLE_ARRAY, make_table_predictor
from models.segmentation.tiling import Tiling

KIND = "segmenter"
TRAINED_KIND = "trained segmenter"  # float weights that have not been exported
COLOUR_TABLE_TILING = Tiling(side_px=256, margin_px=0, stride_px=1)
MAX_TILE_PX = 1024
# Relative to the target area in the test patch. Int8 rounding differs between processors, but by much less.
SELF_TEST_TOLERANCE = 0.1
OOD_CROPS_PER_SIDE = 3
MIN_INLIER_FRACTION = 0.5


@dataclass(frozen=True)
class Segmenter:
    """Not thread-safe: a backend reuses its buffers."""

    info: dict[str, Any]  # from the model file's manifest
    tiling: Tiling
    predict_tile: Callable[[np.ndarray], np.ndarray]  # from one uint8 BGR tile to its (rows, columns) logits
    ood_detector: OodDetector | None

    @classmethod
    def from_network(
        cls, bundle: ModelBundle, network: Network, tiling: Tiling, dynamic_shape: bool = False
    ) -> "Segmenter":
        """Tiles are padded to the network's input size or, with `dynamic_shape`, to a multiple of its stride."""
        multiple_px = tiling.stride_px if dynamic_shape else tiling.side_px

        def predict_tile(tile: np.ndarray) -> np.ndarray:
            rows, columns = tile.shape[:2]
            padded_tile = pad_to_multiple(tile, multiple_px)
            return network(quantize_input(padded_tile[None]))[0, :rows, :columns]

        return cls(bundle.info, tiling, predict_tile, OodDetector.from_bundle(bundle))

    @property
    def gsd_m(self) -> float | None:
        """The ground sample distance of the training images, if the dataset specified it."""
        return self.info.get("gsd_m")

    @property
    def trained_on(self) -> str:
        return str(self.info["trained_on"]["source"])

    def compute_logits(self, image: np.ndarray) -> np.ndarray:
        rows, columns = image.shape[:2]
        logits = np.empty((rows, columns), np.float32)
        for tile in self.tiling.iterate_tiles(rows, columns):
            logits[tile.output_slice] = self.predict_tile(image[tile.input_slice])[tile.local_output_slice]
        return logits

    def predict_mask(self, image: np.ndarray) -> np.ndarray:
        """Return the boolean mask of the target class in a uint8 BGR image."""
        return self.compute_logits(image) > 0

    def is_in_distribution(self, image: np.ndarray) -> bool:
        """Return whether at least half of a grid of crops are inliers. Crops are not resized, so blur is detected."""
        if self.ood_detector is None:
            return True
        crop_px = DESCRIPTOR_INPUT_PX
        if min(image.shape[:2]) < crop_px:
            image = pad_to_multiple(image, crop_px)
        tops = set(np.linspace(0, image.shape[0] - crop_px, OOD_CROPS_PER_SIDE, dtype=int))
        lefts = set(np.linspace(0, image.shape[1] - crop_px, OOD_CROPS_PER_SIDE, dtype=int))
        crops = [image[top : top + crop_px, left : left + crop_px] for top in tops for left in lefts]
        is_inlier = [self.ood_detector.is_inlier(extract_descriptor(crop)) for crop in crops]
        return bool(np.mean(is_inlier) >= MIN_INLIER_FRACTION)


def load_segmenter(path: Path, backend: str = "litert", threads: int = 1) -> Segmenter:
    """Load a colour table, or an exported network after verifying the test vector stored in its file."""
    if backend not in NETWORK_MEMBERS:
        raise ModelError(f"The {backend} backend cannot run an int8 segmenter. Choose {' or '.join(NETWORK_MEMBERS)}.")
    with open_bundle(path, KIND, TRAINED_KIND) as bundle:
        if bundle.kind == TRAINED_KIND:
            raise ModelError(f"Model {path} has not been exported to int8. Run `sprayline export` and pass its output.")
        segmenter = open_segmenter(bundle, backend, threads)
        if not bundle.has_array(COLOUR_TABLE_ARRAY):
            _run_self_test(segmenter, bundle, path, backend)
    return segmenter


def open_segmenter(bundle: ModelBundle, backend: str = "litert", threads: int = 1) -> Segmenter:
    """Create the segmenter of a colour table or an int8 network, without a self-test."""
    if not 0 < bundle.info.get("gsd_m", 1) < np.inf:
        raise ValueError(f"gsd_m is {bundle.info['gsd_m']}")
    if bundle.has_array(COLOUR_TABLE_ARRAY):
        predictor = make_table_predictor(bundle.read_array(COLOUR_TABLE_ARRAY))
        return Segmenter(bundle.info, COLOUR_TABLE_TILING, predictor, OodDetector.from_bundle(bundle))
    tiling = Tiling.from_dict(bundle.info["tiling"])
    if tiling.side_px > MAX_TILE_PX:
        raise ValueError(f"the tile size is {tiling.side_px} px")
    return Segmenter.from_network(bundle, load_bundled_network(bundle, backend, threads), tiling)


def pad_to_multiple(image: np.ndarray, multiple_px: int) -> np.ndarray:
    """Pad the bottom and right edges by reflection until both sides are multiples of `multiple_px`."""
    bottom_px = -image.shape[0] % multiple_px
    right_px = -image.shape[1] % multiple_px
    return cv2.copyMakeBorder(image, 0, bottom_px, 0, right_px, cv2.BORDER_REFLECT)


def apply_sigmoid(logits: np.ndarray) -> np.ndarray:
    """Compute the logistic function through tanh, which cannot overflow."""
    return np.asarray((1 + np.tanh(logits / 2)) / 2)


def _run_self_test(segmenter: Segmenter, bundle: ModelBundle, path: Path, backend: str) -> None:
    patch = bundle.read_array("test_patch")
    expected = bundle.read_array(f"test_probabilities_{backend}").astype(np.float32)
    segmenter.is_in_distribution(patch)  # a malformed detector must fail here, not in flight
    actual = apply_sigmoid(segmenter.compute_logits(patch))
    relative_error = np.abs(actual - expected).sum() / max(expected.sum(), 1)
    if not relative_error <= SELF_TEST_TOLERANCE:  # also rejects NaN
        raise ModelError(
            f"Model {path} fails its stored test on {backend}: the mask differs by {relative_error:.0%}. "
            "Copy it again, or try the other backend."
        )
