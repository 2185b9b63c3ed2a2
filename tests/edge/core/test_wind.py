"""Which wind the core uses, its limit, and the margin that it needs."""

import cmath
import math

import numpy as np
import pytest
import shapely

from edge.common.errors import InputError
from edge.core.events import StatedWind
from edge.core.wind import WindSelector, build_stated_wind
from firmware_bridge import events as ev
from sim.scenarios.deposition import compute_droplet_drift_m
from tests.support.core_harness import CoreHarness, make_boom_rig, make_job, make_rig


def make_harness(estimate_m_s, stated=None, rig=None, **options):
    """`estimate_m_s` is what the autopilot reports, or None if it sends no wind."""
    harness = CoreHarness(rig, **options)

    def replace_estimate(event):
        if not isinstance(event, ev.WindEstimate):
            return event
        return estimate_m_s and ev.WindEstimate(event.at_s, estimate_m_s)

    harness.event_filter = replace_estimate
    harness.pending_events += [stated] if stated else []
    return harness


def get_last_reason(harness, duration_s=0.6):
    return harness.run_for(duration_s)[-1][1].reason


@pytest.mark.parametrize(
    ("estimate_m_s", "stated_m_s", "expected_reason"),
    [
        (None, None, "wind unknown"),
        ((0, 0), None, "wind unknown"),
        ((math.nan, 1), None, "wind unknown"),
        (None, (math.nan, 0), "wind unknown"),
        ((0, 0), (0, 0), "crop"),
        ((3, 0), None, "crop"),
        (None, (3, 4), "crop"),
        ((14, 0), None, "wind"),
        ((14, 0), (1, 0), "wind"),
        ((1, 0), (0, 5.1), "wind"),
        ((5.1, 0), (0, 4.9), "wind"),
    ],
)
def test_a_rig_without_a_wind_section_needs_a_known_wind_within_the_limit(estimate_m_s, stated_m_s, expected_reason):
    harness = make_harness(estimate_m_s, stated_m_s and StatedWind(stated_m_s, 60))
    assert get_last_reason(harness) == expected_reason
    assert bool(harness.get_switch_times_s()) == (expected_reason == "crop")


def test_a_stated_wind_expires_and_can_be_renewed():
    harness = make_harness(None, StatedWind((1, 0), expires_s=1))
    assert get_last_reason(harness, 1.5) == "wind unknown"
    assert harness.get_switch_times_s()[1] == pytest.approx(1, abs=0.03)
    harness.pending_events.append(StatedWind((1, 0), expires_s=9))
    assert get_last_reason(harness) == "crop"


def test_a_wind_in_the_rig_is_not_used():
    rig = make_boom_rig(wind={"speed_m_s": 1, "from_deg": 0})
    assert get_last_reason(make_harness(None, rig=rig)) == "wind unknown"
    assert get_last_reason(make_harness((14, 0), rig=rig)) == "wind"


def test_the_stronger_wind_is_selected_with_hysteresis():
    selector = WindSelector(5)
    selector.handle_event(build_stated_wind(3, 270, math.inf))
    velocities = []
    for time_s, speed_m_s in enumerate([1, 3.2, 2.8, 4, 2.8, 2]):
        selector.handle_event(ev.WindEstimate(time_s, (speed_m_s, 0)))
        selector.update(time_s)
        velocities.append(selector.velocity)
    assert velocities == pytest.approx([3j, 3j, 3j, 4, 2.8, 3j])


@pytest.mark.parametrize(("speed_m_s", "from_deg"), [(-1, 0), (51, 0), (math.nan, 0), (1, 361), (1, math.inf)])
def test_an_impossible_stated_wind_is_an_input_error(speed_m_s, from_deg):
    with pytest.raises(InputError, match="Pass a speed from 0 to 50"):
        build_stated_wind(speed_m_s, from_deg, math.inf)


@pytest.mark.parametrize("describes_droplets", [True, False])
@pytest.mark.parametrize("seed", range(6))
def test_droplets_land_inside_the_field_whichever_wind_is_true(seed, describes_droplets):
    """The simulator's independent droplet model gives the true impact points."""
    rng = np.random.default_rng(seed)
    estimated, stated = (cmath.rect(rng.uniform(2, 4.5), rng.uniform(0, math.tau)) for _ in range(2))
    height_m, speed_m_s = rng.uniform(2.2, 4), rng.uniform(3, 6)
    true_rig = make_boom_rig(droplets={"median_um": 320, "downwash_m_s": 4})
    rig = make_rig(position_error_m=0.05, drift=None if describes_droplets else "none")
    rig = rig.model_copy(update={"droplets": true_rig.droplets if describes_droplets else None})
    field = shapely.Polygon([(-25, -25), (25, -25), (0, 30)])  # narrows on both sides of the track
    job = make_job(field, dose=None, spray="everywhere")
    stated_wind = StatedWind((stated.real, stated.imag), math.inf)
    harness = make_harness(
        (estimated.real, estimated.imag), stated_wind, rig, job=job, height_m=height_m, speed=speed_m_s
    )
    harness.run_for(30 / speed_m_s)
    last_release_m = (harness.get_switch_times_s()[1] + rig.nozzle.close_delay_s) * speed_m_s
    for wind in (estimated, stated):
        conditions = np.array([height_m]), np.array([speed_m_s + 0j]), np.array([0]), np.array([wind * 1.3])
        impacts = (
            last_release_m
            + compute_droplet_drift_m(true_rig, *conditions, 0.01, 4)[0][:, None]
            + np.array([-0.5j, 0.5j])
        )
        assert shapely.contains_xy(field, impacts.imag, impacts.real).all()
