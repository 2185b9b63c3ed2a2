"""The raster of treated and missed ground."""

import numpy as np
import pytest
import shapely

from edge.core.events import SwathSegment
from ground.geo.local_grid import LocalGrid
from ground.jobs.coverage_status import CoverageStatus
from tests.support.core_harness import make_job


@pytest.mark.parametrize("cell_size_m", [0.1, 0.3])
def test_gap_is_missed_only_if_it_is_as_wide_as_a_nozzle(cell_size_m):
    status = CoverageStatus(LocalGrid.from_bounds((0, 0, 9, 9), cell_size_m, 1e6), make_job(shapely.box(0, 0, 9, 9)))
    lanes = (1.5, 3), (4.65, 2.7), (7.8, 2.4)  # they leave 3 to 3.3, and 6 to 6.6
    status.add_strips(
        [
            SwathSegment(0, "crop", 0, 1, complex(0, east_m), complex(9, east_m), width_m, 0, True)
            for east_m, width_m in lanes
        ]
    )
    east_m = status.grid.compute_cell_centres_m(*np.nonzero(status.compute_missed_mask())).imag
    assert (east_m.min(), east_m.max(), len(east_m) * cell_size_m**2) == pytest.approx(
        (6 + cell_size_m / 2, 6.6 - cell_size_m / 2, 5.4)
    )
