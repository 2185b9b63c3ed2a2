"""A small int8 network that finds candidates for people, animals and vehicles in a raster of the ground."""

import threading
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np

from models.backends.litert import open_interpreter
from models.spray.cell_features import BLOCK_PX

NETWORK_PATH = Path(__file__).with_name("assets") / "objects.tflite"
OUTPUT_STRIDE_CELLS = 2
LOGIT_OFFSET = 2.0  # real people score lower than the drawn figures that the network is trained on
_INPUT_TABLE = (np.log1p(np.arange(256) / 16) / np.log1p(255 / 16) * 255 - 128).round().astype(np.int8)
# Resizing an interpreter takes longer than running it, so there is one for each input shape, and shapes are rounded up.
_SHAPE_STEP_CELLS = 4
_MAX_INTERPRETER_COUNT = 16
INFERENCE_LOCK = threading.Lock()


def detect_objects(raster: np.ndarray, valid_mask: np.ndarray, network_path: Path = NETWORK_PATH) -> np.ndarray:
    """Return each cell's probability of an object. The BGR `raster` has 5 cm pixels, in cells of 20 cm."""
    row_count, column_count = valid_mask.shape
    padded_shape = [count + -count % _SHAPE_STEP_CELLS for count in valid_mask.shape]
    inputs = np.zeros((1, *padded_shape, 3 * BLOCK_PX**2), np.int8)
    inputs[0, :row_count, :column_count] = encode_cells(raster, valid_mask)
    with INFERENCE_LOCK:
        logits = _open_network(network_path, inputs.shape)(inputs)[0, ..., 0]
    probabilities = 1 / (1 + np.exp(-LOGIT_OFFSET - logits))
    upsampled = cv2.resize(probabilities, None, fx=OUTPUT_STRIDE_CELLS, fy=OUTPUT_STRIDE_CELLS)
    return np.asarray(upsampled[:row_count, :column_count] * valid_mask)


def encode_levels(image: np.ndarray) -> np.ndarray:
    """Return int8 logarithms, to which exposure and white balance add a constant."""
    return cv2.LUT(image, _INPUT_TABLE)


def encode_cells(raster: np.ndarray, valid_mask: np.ndarray) -> np.ndarray:
    """Return the network's input (row, column, channel), with a cell's pixels as its channels. Invalid cells are 0."""
    row_count, column_count = valid_mask.shape
    levels = encode_levels(raster).reshape(row_count, BLOCK_PX, column_count, 3 * BLOCK_PX)
    cells = levels.transpose(0, 2, 1, 3).reshape(row_count, column_count, -1)
    cells[~valid_mask] = 0
    return cells


@lru_cache(_MAX_INTERPRETER_COUNT)
def _open_network(path: Path, input_shape: tuple[int, ...]) -> Callable[[np.ndarray], np.ndarray]:
    return open_interpreter(path.read_bytes(), threads=1, input_shape=input_shape)
