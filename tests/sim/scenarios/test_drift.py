"""A whole simulated job with a rig that does not describe its droplets."""

from dataclasses import replace

from sim.scenarios.evaluation import run_scenario
from sim.scenarios.scenario import BOOM_PRESETS, make_scenario


def test_no_droplet_lands_outside_with_drift_none_in_4_m_s(tmp_path):
    scenario = replace(make_scenario(1, BOOM_PRESETS["narrow"], (50, 40)), wind_m_s=4j, describes_droplets=False)
    outcome = run_scenario(scenario, tmp_path)
    assert outcome.outside_droplet_count == 0
    assert outcome.treated_fraction > 0.15
