"""Training the shipped object detector and its verifier, on drawn figures over many kinds of ground."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from models.callbacks import LogCallback
from models.fit.cell_augmentation import photograph_tile, sample_frame_edge
from models.spray.cell_features import BLOCK_PX
from models.spray.object_detector import OUTPUT_STRIDE_CELLS, encode_cells
from sim.datasets.coarse_figures import add_coarse_figure
from sim.datasets.ground_textures import TextureSource, generate_textures, load_public_textures
from sim.datasets.ground_tiles import sample_ground
from sim.datasets.object_patches import sample_patches

TILE_SIDE_PX = 128
TILE_SIDE_CELLS = TILE_SIDE_PX // (2 * BLOCK_PX)
FARM_COUNT = 4
TILE_COUNT = 40_000
FIGURE_PROBABILITY = 0.5
STEP_COUNT = 10_000
PATCH_COUNT = 120_000
VERIFIER_STEP_COUNT = 8000
UNVERIFIED_GROUND_WEIGHT = 0.3  # of a cell with no figure, in a photograph that may show real objects


def train_object_detector(data_directory: Path, fraction: float, log: LogCallback) -> bytes:
    """Return a LiteRT file. `fraction` scales the amount of data and of training, and is 1 for the shipped file."""
    from models.train.object_network import train_object_network

    rng = np.random.default_rng(0)
    sources = _load_textures(data_directory, fraction)
    tiles = [_sample_object_tile(sources, rng) for _ in range(round(TILE_COUNT * fraction))]
    inputs, object_fractions, weights = map(np.stack, zip(*tiles, strict=True))
    del tiles
    return train_object_network(inputs, object_fractions, weights, round(STEP_COUNT * fraction), log)


def train_object_verifier(data_directory: Path, fraction: float, log: LogCallback) -> bytes:
    """Return a LiteRT file. `fraction` is as for `train_object_detector`."""
    from models.train.verifier_network import convert_to_litert, train_verifier_network

    sources = _load_textures(data_directory, fraction)
    patches, has_figure = sample_patches(sources, round(PATCH_COUNT * fraction), seed=1)
    network = train_verifier_network(patches, has_figure, round(VERIFIER_STEP_COUNT * fraction), log)
    return convert_to_litert(network, patches[0])


def _load_textures(data_directory: Path, fraction: float) -> list[TextureSource]:
    farm_count = max(round(FARM_COUNT * fraction), 1)
    return load_public_textures(data_directory) + generate_textures(farm_count, np.random.default_rng(0))


def _sample_object_tile(
    sources: Sequence[TextureSource], rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the network's input, and the target and the weight of each of its outputs."""
    tile, may_show_objects = sample_ground(sources, rng, TILE_SIDE_PX)
    mask = np.zeros(tile.shape[:2], np.uint8)
    if rng.random() < FIGURE_PROBABILITY:
        tile, mask = add_coarse_figure(tile, rng)
    fractions = cv2.resize(
        mask.astype(np.float32), (TILE_SIDE_CELLS // OUTPUT_STRIDE_CELLS,) * 2, interpolation=cv2.INTER_AREA
    )
    is_valid = sample_frame_edge(TILE_SIDE_CELLS, rng)
    weights = (
        np.where(may_show_objects & (fractions == 0), UNVERIFIED_GROUND_WEIGHT, 1)
        * is_valid[::OUTPUT_STRIDE_CELLS, ::OUTPUT_STRIDE_CELLS]
    )
    return encode_cells(photograph_tile(tile, rng), is_valid), fractions, weights.astype(np.float32)
