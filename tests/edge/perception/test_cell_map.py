"""The cell map, with a model that classifies bright cells as spray."""

from dataclasses import dataclass

import cv2
import numpy as np
import pytest

from calibration.geometry.camera import Camera
from edge.core.crop_lookup import find_cell
from edge.core.events import Corridor, Frame, InferenceRequest
from edge.perception.cell_map import CellMap
from models.spray.cell_model import CellViews

PIXEL_FROM_GROUND = Camera(640, 480, 90, 0, (0, 0, 0)).compute_pixel_from_ground(0, 0, 8, (0, 0, 0))
BRIGHT_FROM_NORTH_M = 2.0  # row 160 of the frame


@dataclass
class BrightnessModel:
    cell_size_m: float
    block_px: int = 4
    context_cells: int = 6
    window: int = 4
    axis_count: int = 2

    def describe_cells(self, raster, valid_mask, selection_mask, recent_crop):
        assert raster.shape[:2] == (len(valid_mask) * self.block_px, valid_mask.shape[1] * self.block_px)
        is_bright = cv2.resize(raster[..., 0], valid_mask.shape[::-1], interpolation=cv2.INTER_AREA) > 128
        embeddings = np.eye(2, dtype=np.float32)[is_bright[selection_mask].astype(int)]
        return CellViews(embeddings, np.ones(len(embeddings), np.float32))

    def compute_spray_fraction(self, view_sets):
        return view_sets[:, -1, 1]


def add_views(cell_map, view_count):
    rng = np.random.default_rng(0)
    corridor = Corridor(start_m=0j, direction=1 + 0j, visible_m=(0, 5.5), half_width_m=1)
    for index in range(view_count):
        frame = rng.integers(0, 20, (480, 640, 3), np.uint8)
        frame[:160] += 200
        crop_grid = cell_map.add_view(
            frame, InferenceRequest(Frame(index, index / 30), True, False, PIXEL_FROM_GROUND, corridor)
        )
    return crop_grid


@pytest.mark.parametrize(("cell_size_m", "block_px"), [(0.2, 4), (0.1, 8), (0.05, 4)])
def test_edge_is_within_one_cell_at_any_cell_size(cell_size_m, block_px):
    crop_grid = add_views(CellMap(BrightnessModel(cell_size_m, block_px)), 2)
    assert crop_grid.spray_scores[find_cell(crop_grid, BRIGHT_FROM_NORTH_M - cell_size_m + 0j)] == 0
    assert crop_grid.spray_scores[find_cell(crop_grid, BRIGHT_FROM_NORTH_M + cell_size_m + 0j)] == 1


def test_corridor_of_small_cells_is_shortened():
    crop_grid = add_views(CellMap(BrightnessModel(0.05)), 1)
    assert crop_grid.view_counts[find_cell(crop_grid, 2.9 + 0j)] == 1
    assert crop_grid.view_counts[find_cell(crop_grid, 3.1 + 0j)] == 0
