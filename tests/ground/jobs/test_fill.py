"""The planner allows for the speed that is lost at stops, and adds passes over the ground that this leaves."""

import numpy as np
import pytest
import shapely

from edge.config.job import Exclusion
from edge.job.coverage_store import CoverageStore
from ground.jobs.coverage_status import load_coverage_status
from ground.jobs.mission import MissionParameters, build_missions, plan_lanes
from ground.jobs.planning.speed_profile import compute_spraying_speeds_m_s
from sim.scenarios.evaluation import evaluate_deposition
from sim.scenarios.scenario import BOOM_PRESETS, make_boom_rig, make_scenario, write_job
from sim.scenarios.sortie import SimulatedEnvironment, SimulatedSortie
from sim.sitl.harness import replace_rig_settings
from tests.ground.jobs.test_routes import make_coverage

FAST_RIG = make_boom_rig(BOOM_PRESETS["narrow"], 8, 8, 16, False)


def test_speed_is_zero_near_stops_and_cruise_between_the_ramps():
    speeds_m_s = compute_spraying_speeds_m_s(np.array([-1, 1, 4, 10, 50, 96, 99, 101]), 100, 4)
    assert speeds_m_s == pytest.approx([0, 0, 3.3, 4, 4, 3.3, 0, 0], abs=0.1)


def test_short_leg_does_not_reach_cruise_speed():
    assert 3.5 < compute_spraying_speeds_m_s(np.linspace(0, 16, 33), 16, 8).max() <= 4


def test_estimate_excludes_ground_near_stops_unless_the_route_may_overrun():
    coverage = make_coverage(shapely.box(0, 0, 60, 21))
    inside = plan_lanes(coverage, FAST_RIG, MissionParameters(3, 8, headland=False))
    overrunning = plan_lanes(coverage, FAST_RIG, MissionParameters(3, 8, headland=False, overrun_m=30))
    sprayed_length_m = 60 - 2 * inside.margin_m
    assert inside.treated_area_m2 / overrunning.treated_area_m2 == pytest.approx(49 / sprayed_length_m, abs=0.03)


def test_last_lane_does_not_count_the_ground_that_it_shares_with_its_neighbour():
    coverage = make_coverage(shapely.box(0, 0, 60, 14))
    plan = plan_lanes(coverage, FAST_RIG, MissionParameters(3, 8, headland=False, overrun_m=30))
    assert len(plan.passes) == 3
    assert plan.treated_area_m2 == pytest.approx((60 - 2 * plan.margin_m) * (14 - 2 * plan.margin_m), rel=0.05)


def test_fill_passes_recover_the_ground_beside_a_no_fly_area():
    coverage = make_coverage(shapely.box(0, 0, 70, 40), [Exclusion(wkt="POINT (35 20)", buffer_m=5)])
    plain = plan_lanes(coverage, FAST_RIG, MissionParameters(3, 8, headland=False))
    filled = plan_lanes(coverage, FAST_RIG, MissionParameters(3, 8))
    reachable_m2 = shapely.from_wkt(coverage.job.allowed_wkt).buffer(-plain.margin_m).area
    assert plain.fill_pass_count == 0
    assert plain.treated_area_m2 < 0.85 * reachable_m2
    assert 0.92 * reachable_m2 < filled.treated_area_m2 < reachable_m2


@pytest.mark.slow
def test_flown_area_and_volume_match_the_plan_on_a_small_field_at_high_speed(tmp_path):
    scenario = make_scenario(4, BOOM_PRESETS["narrow"], (50, 30))
    rig = replace_rig_settings(scenario.rig, tank={"capacity_l": 10})
    job_directory = write_job(scenario, tmp_path)
    parameters = MissionParameters(scenario.preset.height_m, scenario.speed_m_s, wind=scenario.wind_m_s)
    coverage = load_coverage_status(job_directory)
    plan = plan_lanes(coverage, rig, parameters)
    (mission,) = build_missions(plan, coverage, rig, parameters)
    world = SimulatedEnvironment(rig, scenario.wind_m_s, scenario.preset.position_sigma_m, scenario.seed)
    list(SimulatedSortie(world, CoverageStore(job_directory, rig), mission, scenario.speed_m_s).simulate_flight())

    result = evaluate_deposition(scenario, world, [])
    assert result.treated_fraction > 0.55
    assert result.treated_fraction * scenario.allowed_area.area == pytest.approx(plan.treated_area_m2, rel=0.05)
    assert world.hydraulics.dispensed_l == pytest.approx(sum(track.volume_l for track in plan.passes), rel=0.05)
    assert result.outside_droplet_count == 0
    assert result.double_sprayed_fraction < 0.01
