"""`calibrate nozzle`."""

import numpy as np
import pytest

from edge.common.errors import InputError
from edge.config.rig import Rig
from edge.config.rig_file import load_rig, save_rig
from ground.rig_setup.nozzle import calibrate_from_tables
from sim.demo import DEMO_RIG
from tests.support.cli import run_cli_ok

PUMP_RIG = Rig.model_validate(
    {
        "camera": {"hfov_deg": 80},
        "nozzles": [
            {
                **DEMO_RIG.nozzle.model_dump(),
                "servo": 1 + number,
                "offset_m": (0, number, 0),
                "flow_l_min": [[1100, 1], [2000, 2]],
            }
            for number in range(2)
        ],
        "master": {"servo": 9},
        "pump": {"servo": 10},
    }
)
EDGES_HEADER = "speed_m_s,start_m,end_m,flown_open_delay_s,flown_close_delay_s\n"


def test_simulated_flows_and_delays_are_recovered_per_nozzle(rig_path, tmp_path):
    save_rig(rig_path, PUMP_RIG)
    rng = np.random.default_rng(0)
    flows = {1100: 0, 1300: 0.8, 1600: 1.5, 1900: 1.9}
    delays_s = [(0.3, 0.2), (0.15, 0.1)]
    catches = [
        f"{number};{pwm};30;{flow * number * 500 * 1.2 * rng.normal(1, 0.01):.1f}".replace(".", ",")
        for number in (1, 2)
        for pwm, flow in [*flows.items()] * 3
    ]
    (tmp_path / "catch.csv").write_text("\n".join(["Catch test", "Nozzle;PWM;Time (s);Weight (g)", *catches]))
    passes = [
        f"{number},{speed},{speed * (open_delay_s - 0.12) - 0.2 + rng.normal(0, 0.02):.2f},"
        f"{speed * (close_delay_s - 0.08) + 0.2 + rng.normal(0, 0.02):.2f},0.12,0.08"
        for number, (open_delay_s, close_delay_s) in enumerate(delays_s, 1)
        for speed in (2, 6) * 3
    ]
    (tmp_path / "edges.csv").write_text("nozzle," + EDGES_HEADER + "\n".join(passes))
    tables = "--catch", tmp_path / "catch.csv", "--edges", tmp_path / "edges.csv", "--density", 1.2
    run_cli_ok("calibrate", "nozzle", "--config", rig_path, *tables)
    calibrated_rig = load_rig(rig_path)
    for number, nozzle in enumerate(calibrated_rig.nozzles, 1):
        assert dict(nozzle.flow_curve) == pytest.approx(
            {pwm: number * flow for pwm, flow in flows.items() if flow}, rel=0.02
        )
        assert (nozzle.open_delay_s, nozzle.close_delay_s) == pytest.approx(delays_s[number - 1], abs=0.01)
    assert 0 < calibrated_rig.calibrated.open_delay_sd_s < 0.01
    run_cli_ok("calibrate", "nozzle", "--config", rig_path, *tables)
    assert load_rig(rig_path) == calibrated_rig
    assert sorted(path.name for path in tmp_path.glob("*.png")) == ["rig.nozzle-1.png", "rig.nozzle-2.png"]


@pytest.mark.parametrize("table", ["seconds,ml\n10,200\n20,400", "Time (min)\tVolume (L)\n0,5\t0,6"])
def test_flow_is_scalar_without_pump(tmp_path, table):
    (tmp_path / "catch.csv").write_text(table)
    assert calibrate_from_tables(tmp_path / "catch.csv", None, 1, DEMO_RIG).settings == {
        ("nozzles", 0, "flow_l_min"): 1.2
    }


@pytest.mark.parametrize(
    ("rig", "table", "expected_message"),
    [
        (DEMO_RIG, "seconds,ml\n10,200\n10,2000", "repeats differ"),
        (DEMO_RIG, "seconds,ml\n10,0", "nothing was caught"),
        (DEMO_RIG, "seconds,ml\n", "0 rows"),
        (DEMO_RIG, "seconds,volume (oz)\n10,7", "ml or l"),
        (DEMO_RIG, "pwm,seconds,ml\n1200,10,200\n1500,10,300", "no pump"),
        (DEMO_RIG, "nozzle,seconds,ml\n2,10,200", "line 2: nozzle"),
        (PUMP_RIG, "seconds,ml\n10,200", "pump_pwm column"),
        (PUMP_RIG, "pwm,seconds,ml\n1200,10,200\n1500,10,190", "does not rise from PWM 1200 to 1500"),
        (DEMO_RIG, EDGES_HEADER + "4,1,1,0,0\n4,1.1,1,0,0", "one speed"),
        (DEMO_RIG, EDGES_HEADER + "2,1,1,0,0\n2,2,1,0,0\n6,1,2,0,0\n6,3,2,0,0", "too imprecise"),
        (DEMO_RIG, EDGES_HEADER + "2,-0.4,-0.2,0,0\n6,-1.2,-0.6,0,0", "outside 0 to 2 s"),
        (DEMO_RIG, "speed_m_s,start_m,end_m\n2,1,1\n6,2,2", "flown_open_delay_s"),
    ],
)
def test_invalid_table_is_rejected_with_reason(tmp_path, rig, table, expected_message):
    path = tmp_path / "table.csv"
    path.write_text(table)
    catch_path, edges_path = (None, path) if table.startswith("speed") else (path, None)
    with pytest.raises(InputError, match=expected_message):
        calibrate_from_tables(catch_path, edges_path, 1, rig)
