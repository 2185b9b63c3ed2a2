"""Export of a trained grader for flight: its int8 and float networks, their measured scores and a test vector."""

from typing import Any

import numpy as np

from models.bundle import ModelBundle, pack_arrays
from models.callbacks import LogCallback
from models.errors import ModelError
from models.evaluation.image_dataset import LabelledImages, Predictions
from models.grading.grader import FLOAT_MEMBER, KIND, NETWORK_MEMBERS, Grader, open_network
from models.train.conversion import NetworkConverter, copy_retained_members
from models.train.serialization import load_float_grader, load_grader_network
from models.train.shuffle_folding import fold_shuffles
from models.train.shufflenet import ShuffleNet

MAX_PROBABILITY_SHIFT = 0.05  # the mean total variation distance between float and int8
MAX_ACCURACY_LOSS = 0.01
FLOAT_TOLERANCE = 0.01


def export_grader(trained: ModelBundle, held_out: LabelledImages | None, log: LogCallback) -> ModelBundle:
    """Convert and verify a grader. Without `held_out`, it is verified on training images and no accuracy is stored."""
    float_grader = load_float_grader(trained)
    patches = held_out.patches if held_out else trained.read_array("check_patches")
    truth = held_out.map_classes(float_grader.labels) if held_out else trained.read_array("check_classes")
    float_predictions = Predictions.from_grader(float_grader, patches)
    # The most confident patch of each class is the least sensitive to another processor's rounding.
    test_indices = float_predictions.probabilities.argmax(axis=0)
    members = copy_retained_members(trained) | pack_arrays(test_patches=patches[test_indices])
    converter = _build_converter(trained)
    agreement = {}
    accuracy = {"float": float(np.mean(float_predictions.classes == truth))}
    for backend, member in NETWORK_MEMBERS.items():
        log(f"Converting to int8 for {backend}")
        members[member], grader = convert_grader(trained, backend, converter)
        predictions = Predictions.from_grader(grader, patches)
        validate_quantization(float_predictions, predictions, truth, backend)
        members |= pack_arrays(**{f"test_probabilities_{backend}": predictions.probabilities[test_indices]})
        agreement[backend] = float(np.mean(predictions.classes == float_predictions.classes))
        accuracy[backend] = float(np.mean(predictions.classes == truth))

    log("Converting to float ONNX")
    members[FLOAT_MEMBER], grader = convert_grader(trained, "onnx-float", converter)
    expected = float_predictions.probabilities[test_indices]
    actual = Predictions.from_grader(grader, patches[test_indices]).probabilities
    if not np.allclose(actual, expected, atol=FLOAT_TOLERANCE):
        raise ModelError("The float ONNX network differs from torch's. Install the versions in constraints-train.txt.")
    members |= pack_arrays(test_probabilities_float=expected)

    scores: dict[str, Any] = {"agreement": agreement}
    if held_out:
        scores |= {"held_out_inputs": len(truth), "accuracy": accuracy}
    info = {key: value for key, value in trained.info.items() if key != "history"}
    return ModelBundle(KIND, info | {"scores": scores}, members)


def convert_grader(
    trained: ModelBundle, backend: str, converter: NetworkConverter | None = None
) -> tuple[bytes, Grader]:
    """Return the network's file for `backend`, and a grader that runs it."""
    content = (converter or _build_converter(trained)).convert_network(backend)
    return content, Grader.from_bundle(trained, open_network(content, backend))


def _build_converter(trained: ModelBundle) -> NetworkConverter:
    network = load_grader_network(trained)
    if isinstance(network.body, ShuffleNet):
        network.body = fold_shuffles(network.body)
    return NetworkConverter(network, trained.read_array("calibration_patches"))


def validate_quantization(original: Predictions, quantized: Predictions, truth: np.ndarray, backend: str) -> None:
    """Raise ModelError if int8 shifts the probabilities too far or loses accuracy.

    Borderline predictions flip in both directions, so a loss counts only beyond two standard deviations of chance.
    """
    probability_shift = np.abs(original.probabilities - quantized.probabilities).sum(axis=1).mean() / 2
    # Per image: 1 if only int8 is wrong, and -1 if only float is wrong.
    regressions = (original.classes == truth).astype(int) - (quantized.classes == truth).astype(int)
    allowed_regressions = max(MAX_ACCURACY_LOSS * len(truth), 2 * np.sqrt(np.count_nonzero(regressions)))
    if regressions.sum() > allowed_regressions or not probability_shift <= MAX_PROBABILITY_SHIFT:
        raise ModelError(
            f"Int8 on {backend} degrades this model: probabilities change by {probability_shift:.2f} on average, and "
            f"accuracy by {-100 * regressions.mean():+.1f} points. "
            "Train for more epochs, or distil it into shufflenet-se with --teacher."
        )
