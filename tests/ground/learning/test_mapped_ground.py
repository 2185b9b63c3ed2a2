"""Sampling of training cells under map areas."""

import numpy as np
import shapely

from ground.geo.local_grid import LocalGrid
from ground.learning.map_sampling import GeoreferencedImagery, sample_map_folds
from ground.learning.preview import TrainingPreview
from ground.learning.rasterize import LabelledArea, LabelRasterizer
from models.fit.cell_samples import NON_SPRAY, SPRAY
from sim.world.autopilot.autopilot import HOME


def test_folds_cover_disjoint_ground(monkeypatch):
    """Brightness increases eastwards, so the luminance feature of a cell identifies its position."""
    monkeypatch.setattr("ground.learning.map_sampling.TOTAL_TILE_COUNT", 30)
    extent = LocalGrid(50, 0, (50, 210), 0.2)

    def render_gradient(region):
        levels = 20 + region.left + np.arange(region.shape[1] * 8) // 8
        return np.tile(levels.astype(np.uint8)[:, None], (region.shape[0] * 8, 1, 3))

    northern_half = shapely.box(*extent.to_lat_lon_grid(HOME).to_lon_lat_deg(np.array([(0, 25), (210, 0)])).ravel())
    imagery = GeoreferencedImagery("gradient", HOME, extent, 0.025, render_gradient, lambda region: True)
    folds = sample_map_folds(
        imagery, LabelRasterizer([LabelledArea(northern_half, SPRAY)], NON_SPRAY), TrainingPreview()
    )
    west, middle, east = (np.concatenate([region.plain.features[:, 0] for region in fold]) for fold in folds)
    assert west.max() < middle.min() < middle.max() < east.min()
