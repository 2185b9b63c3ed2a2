"""A second network, which decides whether the patch around a detection shows a person, an animal or a vehicle.

It sees twice the detail of `models.spray.object_detector`, and is too slow to run over all of the ground.
"""

from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np

from models.backends.litert import open_interpreter
from models.spray.object_detector import INFERENCE_LOCK, encode_levels

NETWORK_PATH = Path(__file__).with_name("assets") / "verifier.tflite"
PATCH_SIDE_PX = 64
PATCH_PIXEL_M = 0.025


def compute_object_logit(patch: np.ndarray, is_in_frame: np.ndarray) -> float:
    """Return the log odds of an object near the centre of the BGR `patch`."""
    inputs = encode_patch(patch, is_in_frame)[None].astype(np.float32)
    with INFERENCE_LOCK:
        return float(load_verifier()(inputs)[0, 0])


def encode_patch(patch: np.ndarray, is_in_frame: np.ndarray) -> np.ndarray:
    """Return the network's input as int8. Pixels outside the frame are 0."""
    return np.asarray(encode_levels(patch) * is_in_frame[..., None])


@cache
def load_verifier() -> Callable[[np.ndarray], np.ndarray]:
    return open_interpreter(NETWORK_PATH.read_bytes(), threads=1)
