"""The grader, which classifies a square patch of ground with a network on LiteRT or ONNX Runtime."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from models.backends.litert import open_interpreter
from models.backends.onnx import GPU_PROVIDERS, open_session, validate_provider
from models.bundle import ModelBundle, open_bundle
from models.errors import ModelError
from models.extras import build_install_command
from models.grading.colour_head import ColourHead
from models.grading.enhancement import enhance_contrast
from models.grading.ensemble import combine_probabilities
from models.grading.ood_detector import OodDetector, extract_descriptor

KIND = "grader"
TRAINED_KIND = "trained grader"  # float weights that have not been exported
UNKNOWN = "unknown"
NITROGEN_LABELS = ("low", "medium", "high")

NETWORK_MEMBERS = {"litert": "network.tflite", "onnx": "network.onnx"}  # the int8 network, by backend
FLOAT_MEMBER = "network-float.onnx"
# ONNX Runtime's CUDA provider has no int8 convolutions, and TensorRT rejects the CPU's unsigned activations.
FLOAT_BACKENDS = ("onnx-float", *GPU_PROVIDERS)
BACKENDS = (*NETWORK_MEMBERS, *FLOAT_BACKENDS)

INPUT_SCALE = 1 / 64  # the real value of one int8 step of the input
# Int8 rounding differs between processors. A wrong network or kernel gives a much larger error than this.
SELF_TEST_TOLERANCE = 0.1

Network = Callable[[np.ndarray], np.ndarray]  # from a (1, rows, columns, 3) int8 input to its logits


@dataclass(frozen=True)
class Grader:
    """Not thread-safe: a backend reuses its buffers."""

    labels: tuple[str, ...]
    size_px: int
    trained_on: str
    info: dict[str, Any]  # from the model file's manifest
    network: Network
    ood_detector: OodDetector | None  # early model files have none, and never report UNKNOWN
    colour_head: ColourHead | None = None

    @classmethod
    def from_bundle(cls, bundle: ModelBundle, network: Network) -> "Grader":
        info = bundle.info
        if "footprint_m" in info and not 0 < info["footprint_m"] < np.inf:
            raise ValueError(f"footprint_m is {info['footprint_m']}")
        return cls(
            labels=tuple(map(str, info["labels"])),
            size_px=int(info["size_px"]),
            trained_on=str(info["trained_on"]["source"]),
            info=info,
            network=network,
            ood_detector=OodDetector.from_bundle(bundle),
            colour_head=ColourHead.from_bundle(bundle),
        )

    @property
    def footprint_m(self) -> float:
        """The side of the square of ground that one input covers. A grader of close-up images has none."""
        if "footprint_m" not in self.info:
            raise ModelError(
                f"The grader was trained on {self.trained_on}, which has no ground scale, so it can grade only single "
                "images. Set footprint_m in the dataset's dataset.yaml, and train again."
            )
        return float(self.info["footprint_m"])

    def predict_probabilities(self, patch: np.ndarray) -> np.ndarray:
        """Return the probability of each label, for a (size_px, size_px, 3) uint8 BGR patch."""
        shape = (self.size_px, self.size_px, 3)
        if patch.shape != shape or patch.dtype != np.uint8:
            raise ValueError(f"a patch must be uint8 of shape {shape}, not {patch.dtype} of shape {patch.shape}")
        if self.info.get("enhance"):
            patch = enhance_contrast(patch)
        logits = self.network(quantize_input(patch[None]))[0]
        if self.colour_head:
            logits = (logits + self.colour_head.compute_logits(patch)) / 2
        ensemble = self.info.get("ensemble")
        if not ensemble:
            return apply_softmax(logits)
        member_probabilities = apply_softmax(logits.reshape(-1, len(self.labels)))
        return combine_probabilities(member_probabilities, ensemble["combine"], ensemble["weights"])

    def is_in_distribution(self, patch: np.ndarray) -> bool:
        return self.ood_detector is None or self.ood_detector.is_inlier(extract_descriptor(patch))

    def predict_label(self, image: np.ndarray) -> tuple[str, float]:
        """Return the most probable label and its probability, or UNKNOWN and 0, for a uint8 BGR image of any size."""
        patch = resize_to_input(image, self.size_px)
        if not self.is_in_distribution(patch):
            return UNKNOWN, 0.0
        probabilities = self.predict_probabilities(patch)
        label_index = int(probabilities.argmax())
        return self.labels[label_index], float(probabilities[label_index])

    def run_worst_case(self) -> None:
        blank_patch = np.zeros((self.size_px, self.size_px, 3), np.uint8)
        self.is_in_distribution(blank_patch)
        self.predict_probabilities(blank_patch)


def resize_to_input(image: np.ndarray, size_px: int) -> np.ndarray:
    """Resize an image to a network's square input. It is stretched, not cropped, so that no part is ignored."""
    if image.shape[:2] == (size_px, size_px):
        return image
    interpolation = cv2.INTER_AREA if min(image.shape[:2]) >= size_px else cv2.INTER_LINEAR
    return cv2.resize(image, (size_px, size_px), interpolation=interpolation)


def quantize_input(patches: np.ndarray) -> np.ndarray:
    """Convert uint8 BGR pixels to a network's int8 input. Training and flight both use this function."""
    return np.asarray(patches ^ np.uint8(128)).view(np.int8)  # value - 128, in one pass


def dequantize_input(inputs: np.ndarray) -> np.ndarray:
    """Convert int8 inputs to the float32 values that they represent."""
    return np.asarray(inputs * np.float32(INPUT_SCALE))


def apply_softmax(logits: np.ndarray) -> np.ndarray:
    exponentials = np.exp(logits - logits.max(axis=-1, keepdims=True))
    probabilities: np.ndarray = exponentials / exponentials.sum(axis=-1, keepdims=True)
    return probabilities


def load_grader(path: Path, backend: str = "litert", threads: int = 1) -> Grader:
    """Load an exported grader, and verify that `backend` reproduces the test vector stored in the file."""
    if backend not in BACKENDS:
        raise ModelError(f"Unknown grader backend {backend!r}. Choose one of {', '.join(BACKENDS)}.")
    with open_bundle(path, KIND, TRAINED_KIND) as bundle:
        if bundle.kind == TRAINED_KIND:
            raise ModelError(f"Model {path} has not been exported to int8. Run `sprayline export` and pass its output.")
        grader = Grader.from_bundle(bundle, load_bundled_network(bundle, backend, threads))
        _run_self_test(grader, bundle, path, backend)
    return grader


def load_bundled_network(bundle: ModelBundle, backend: str, threads: int = 1) -> Network:
    validate_provider(backend)
    if backend in FLOAT_BACKENDS and FLOAT_MEMBER not in bundle.members:
        raise ModelError(
            f"The {backend} backend runs a float network, and this model contains only int8. "
            "Export the trained grader again, or choose litert or onnx."
        )
    return open_network(bundle.members[NETWORK_MEMBERS.get(backend, FLOAT_MEMBER)], backend, threads)


def open_network(content: bytes, backend: str, threads: int = 1) -> Network:
    """Load the bytes of a .tflite or .onnx file on `backend`."""
    try:
        if backend == "litert":
            return open_interpreter(content, threads)
        run_inference = open_session(content, backend, threads)
    except ImportError as error:
        command = "pip install ai-edge-litert" if backend == "litert" else build_install_command("onnx")
        raise ModelError(f"The grader's {backend} backend cannot be imported ({error}). Run: {command}") from error
    return lambda inputs: run_inference(dequantize_input(inputs))


def _run_self_test(grader: Grader, bundle: ModelBundle, path: Path, backend: str) -> None:
    variant = "float" if backend in FLOAT_BACKENDS else backend
    expected = bundle.read_array(f"test_probabilities_{variant}")
    patches = bundle.read_array("test_patches")
    actual = np.stack([grader.predict_probabilities(patch) for patch in patches])
    grader.is_in_distribution(patches[0])  # a malformed detector must fail here, not in flight
    if not actual.shape == expected.shape == (len(actual), len(grader.labels)):
        raise ValueError("the labels, network and test vector do not match")
    max_error = np.abs(actual - expected).max()
    if not max_error <= SELF_TEST_TOLERANCE:  # also rejects NaN
        raise ModelError(
            f"Model {path} fails its stored test on {backend}: a probability differs by {max_error:.2f}. "
            "Copy it again, or try another backend."
        )
