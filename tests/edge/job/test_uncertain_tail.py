"""The ground that may have been sprayed after the last mark."""

import pytest
import shapely

from edge.core.events import CoverageCheckpoint
from edge.core.margins import Margins
from edge.job.uncertain_tail import estimate_uncertain_tail
from tests.support.core_harness import make_boom_rig, make_job


def test_uncertain_strip_is_clipped_to_the_geofence():
    mark = CoverageCheckpoint(0, 0, None, None, ((20, 0, 4, 0, 0.5, 0.6),))
    job = make_job(shapely.box(-9, -9, 9, 24.25))
    (strip,) = estimate_uncertain_tail(mark, None, Margins(make_boom_rig()), job)
    assert (strip.start_m, strip.end_m, strip.volume_l) == pytest.approx((20 + 0j, 24 + 0j, 0.01))
