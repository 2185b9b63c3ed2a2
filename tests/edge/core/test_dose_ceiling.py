"""A flight without a rate never gets more than twice the dose at the rig's cruise speed."""

from dataclasses import replace

import pytest

from edge.common.errors import InputError
from edge.job.validation import validate_rig_for_job
from firmware_bridge import events as ev
from tests.support.core_harness import HOME, CoreHarness, make_job, make_rig

JOB = make_job(dose=None, spray="everywhere")


@pytest.mark.parametrize(
    ("speed_m_s", "settings", "expected_reason"),
    [
        (0.55, {}, "dose out of reach"),
        (1.9, {}, "dose out of reach"),
        (2.2, {}, "crop"),
        (6, {}, "crop"),
        (2.9, {"cruise_speed_m_s": 6}, "dose out of reach"),
        (0.8, {"cruise_speed_m_s": 1}, "crop"),
    ],
)
def test_the_ceiling_applies_without_a_known_flow(speed_m_s, settings, expected_reason):
    harness = CoreHarness(make_rig(drift="none", **settings), job=JOB, speed=speed_m_s)
    assert harness.run_for(1)[-1][1].reason == expected_reason


def test_no_strip_exceeds_the_ceiling_while_braking():
    harness = CoreHarness(make_rig({"flow_l_min": 1.2}, drift="none"), job=JOB)

    def apply_deceleration(event):
        if not isinstance(event, ev.Position):
            return event
        time_s = min(event.at_s, 2.2)
        latitude_deg, _ = HOME.to_lat_lon_deg(complex(6 * time_s - 1.25 * time_s**2, 0))
        return replace(event, lat_deg=latitude_deg, velocity_m_s=(6 - 2.5 * time_s, 0, 0))

    harness.event_filter = apply_deceleration
    harness.run_for(2.2)
    doses_l_ha = [
        1e4 * segment.volume_l / (segment.width_m * abs(segment.end_m - segment.start_m))
        for segment in harness.get_segments()
    ]
    cruise_dose_l_ha = 1e4 * 1.2 / 60 / 4
    assert 1.5 * cruise_dose_l_ha < max(doses_l_ha) <= 2 * cruise_dose_l_ha


def test_a_speed_band_below_the_minimum_speed_is_rejected():
    with pytest.raises(InputError, match=r"spray\.cruise_speed_m_s"):
        validate_rig_for_job(make_rig(drift="none", speed_m_s=(0.5, 1.5)), JOB, ())


@pytest.mark.parametrize(("speed_m_s", "expected_reason"), [(1.9, "dose out of reach"), (2.2, "crop")])
def test_the_ceiling_applies_to_a_flight_without_a_job(speed_m_s, expected_reason):
    harness = CoreHarness(make_rig(boundary="none"), speed=speed_m_s)
    assert harness.run_for(0.5)[-1][1].reason == expected_reason
