"""Distributing the flow meter's count over the strips."""

import numpy as np
from pytest import approx

from edge.core.reasons import Reason
from ground.jobs.volume_totals import SortieVolumes
from tests.support.journals import JournalBuilder


def test_allocation_follows_a_change_of_flow_despite_the_meter_lag():
    builder = JournalBuilder()
    builder.add_lane(0, [Reason.CROP] * 32, flow_ratio=lambda index: 1.0 if index < 16 else 0.8)
    builder.add_leak(0.3)
    sortie = SortieVolumes(builder.entries)
    volumes_l = sortie.compute_volumes_l(sortie.strips)
    assert volumes_l["measured"] / volumes_l["commanded"] == approx(np.repeat([1, 0.8], 16 * 8), abs=0.012)
    assert sortie.meter_allocation.unallocated_l == approx(0.3)
    assert volumes_l["measured"].sum() + 0.3 == approx(sortie.measured_l)
