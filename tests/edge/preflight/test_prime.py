"""`check --prime` and `--flush` against the built-in autopilot."""

import re
import threading

import pytest

from edge.preflight.prime import compute_total_flow_l_min
from edge.runtime.aircraft_state import STATE_DIRECTORY_VARIABLE
from tests.support.cli import assert_cli_error, run_cli, run_cli_ok
from tests.support.core_harness import make_boom_rig, make_rig
from tests.support.live import open_job_harness


@pytest.mark.realtime
@pytest.mark.parametrize("option", ["--prime", "--flush"])
def test_valve_opens_for_requested_duration_only(make_harness, option):
    harness = make_harness()
    arguments = ("check", "--config", harness.directory / "rig.yaml", option)
    stdout = run_cli_ok(*arguments, 1).stdout
    opened_s, closed_s = harness.station.edges_s
    assert closed_s - opened_s == pytest.approx(1, abs=0.15)
    assert float(re.findall(r"for (\S+) s", stdout)[0]) == pytest.approx(1, abs=0.2)
    assert run_cli(*arguments, 61).returncode == 2


@pytest.mark.realtime
def test_flush_stops_on_switch_off_and_is_rejected_when_armed(make_harness):
    harness = make_harness()
    arguments = ("check", "--config", harness.directory / "rig.yaml", "--flush", 30)

    def switch_off_when_open():
        if harness.wait_until_spraying():
            harness.station.set_switch(False)

    pilot_thread = threading.Thread(target=switch_off_when_open)
    pilot_thread.start()
    assert "switch off" in assert_cli_error(*arguments)
    pilot_thread.join()
    opened_s, closed_s = harness.station.edges_s
    assert closed_s - opened_s < 1
    harness.station.set_switch(True)
    harness.station.arm_vehicle()
    assert "is armed" in assert_cli_error(*arguments)
    assert len(harness.station.edges_s) == 2


@pytest.mark.realtime
def test_priming_lowers_tank_level_by_released_volume(crop_site, tmp_path, monkeypatch):
    with open_job_harness(crop_site, tmp_path) as harness:
        monkeypatch.setenv(STATE_DIRECTORY_VARIABLE, str(harness.state.directory))
        harness.state.set_tank_level(5)
        arguments = ("check", "--config", harness.directory / "rig.yaml", "--prime")
        harness.station.set_switch(False)
        assert "switch off" in assert_cli_error(*arguments, 2)
        assert harness.state.read_tank_level().level_l == 5

        harness.station.set_switch(True)
        run_cli_ok(*arguments, 2)
        assert harness.hydraulics.dispensed_l > 0
        assert 5 - harness.state.read_tank_level().level_l == pytest.approx(harness.hydraulics.dispensed_l, rel=0.2)

        run_cli_ok(*arguments, 0.5, "--pump", 2200)  # above the flow curve
        assert harness.state.read_tank_level().level_l is None


@pytest.mark.parametrize(("pump_pwm", "expected_l_min"), [(1000, 0.6), (1500, 1.6), (1700, 2.6), (1901, None)])
def test_total_flow_interpolates_curve_and_is_unknown_above_it(pump_pwm, expected_l_min):
    assert compute_total_flow_l_min(make_boom_rig(), pump_pwm) == pytest.approx(expected_l_min)


@pytest.mark.parametrize("flow_l_min", [0.8, None])
def test_total_flow_without_pump_is_nozzle_flow(flow_l_min):
    assert compute_total_flow_l_min(make_rig({"flow_l_min": flow_l_min}), pump_pwm=0) == flow_l_min
