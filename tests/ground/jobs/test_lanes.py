"""Lane generation over a mask."""

import numpy as np
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

from ground.geo.local_grid import LocalGrid
from ground.jobs.planning.lanes import generate_lanes


@given(st.integers(0, 999), st.floats(0, 6.3), st.floats(0.5, 6), st.integers(1, 8))
@settings(max_examples=30)
def test_lane_swaths_cover_mask(seed, heading_rad, swath_m, nozzle_count):
    rng = np.random.default_rng(seed)
    grid = LocalGrid.from_bounds((-30, -20, 30, 20), 0.1, 1e6)
    centres = shapely.points(rng.uniform(-15, 15, (4, 2)))
    patches = shapely.union_all(shapely.buffer(centres, rng.uniform(0.5, 4, 4)))
    lanes = generate_lanes(grid.rasterize_area(patches), grid, heading_rad, swath_m, nozzle_count, max_gap_m=5)
    tracks = shapely.linestrings([[(position.imag, position.real) for position in lane] for lane in lanes])
    swaths = shapely.union_all(shapely.buffer(tracks, swath_m / 2 + 0.01, cap_style="flat"))
    assert swaths.contains(patches.buffer(-0.2))
