"""Training and export of the object detector and its verifier."""

import cv2
import numpy as np
import pytest

pytest.importorskip("torch")

from models.backends.litert import open_interpreter
from models.spray.object_detector import detect_objects, encode_cells
from models.train.object_network import train_object_network
from models.train.verifier_network import convert_to_litert, train_verifier_network

ALL_CELLS = np.ones((8, 8), bool)


def draw_square(rng, row, column):
    raster = rng.integers(60, 120, (32, 32, 3), np.uint8)
    return cv2.rectangle(raster, (8 * column, 8 * row, 8, 8), (220, 40, 40), cv2.FILLED)


def test_exported_network_finds_an_object_in_a_raster_of_another_size(tmp_path):
    rng = np.random.default_rng(0)
    rows, columns = rng.integers(4, size=(2, 64)).tolist()
    inputs = np.stack([encode_cells(draw_square(rng, *cell), ALL_CELLS) for cell in zip(rows, columns, strict=True)])
    targets = np.zeros((64, 4, 4), np.float32)
    targets[range(64), rows, columns] = 1
    network_path = tmp_path / "objects.tflite"
    network_path.write_bytes(train_object_network(inputs, targets, np.ones_like(targets), 150, print))
    raster = np.hstack([rng.integers(60, 120, (32, 20, 3), np.uint8), draw_square(rng, 2, 1)[:, 4:]])
    probabilities = detect_objects(raster, np.ones((8, 12), bool), network_path)
    assert np.argwhere(probabilities > 0.5).tolist() == [[4, 6], [4, 7], [5, 6], [5, 7]]


def test_exported_verifier_separates_patches_with_and_without_an_object():
    rng = np.random.default_rng(0)
    patches = rng.integers(-40, 0, (80, 32, 32, 3), np.int8)
    has_figure = np.arange(80) % 2 == 0
    patches[has_figure, 10:22, 10:22, 0] = 100
    network = train_verifier_network(patches[:64], has_figure[:64], 40, print, is_pretrained=False)
    run_network = open_interpreter(convert_to_litert(network, patches[0]), threads=1)
    logits = np.array([run_network(patch[None].astype(np.float32))[0, 0] for patch in patches[64:]])
    assert logits[::2].min() > logits[1::2].max()
