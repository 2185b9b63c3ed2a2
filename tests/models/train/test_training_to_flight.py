"""End to end: a grader is trained on a simulated trial's plots, exported, and sets the rate over another field."""

import numpy as np
import pytest
import shapely

from calibration.geometry.position import to_north_east
from models.bundle import open_bundle
from models.grading.grader import FLOAT_MEMBER, KIND, NETWORK_MEMBERS, NITROGEN_LABELS, UNKNOWN, load_grader
from sim.datasets.trial_field import generate_trial
from sim.demo import DEMO_RIG
from sim.world.autopilot.autopilot import HOME
from sim.world.flight_renderer import Route, render_flight
from tests.support.cli import build_replay_arguments, run_cli_ok
from tests.support.training import invoke_cli_json
from tests.support.variable_rate import (
    PUMP_SERVO,
    VALVE_SERVO,
    compute_rate_l_ha,
    create_graded_job,
    read_servo_commands,
    read_tlog_messages,
    write_pump_rig,
)

pytest.importorskip("torch")

RATES_L_HA = (60, 45, 30)  # by nitrogen grade
BASE_RATE_L_HA = 52
SPEED_M_S = 2.0
FLOW_CURVE_L_MIN = ((1100, 0.2), (1900, 1.0))


@pytest.fixture(scope="module")
def trials_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("trials")
    for name, seed, row_count in (("training", 1, 6), ("held-out", 2, 3)):
        trial_files = generate_trial(seed, row_count).write_files(directory / f"{name}-field")
        run_cli_ok("plots", *trial_files.plots_arguments, "--out", directory / name)
    return directory


@pytest.fixture(scope="module")
def grader_path(trials_directory, shallow_shufflenets):
    float_path = trials_directory / "float.model"
    path = trials_directory / "grader.model"
    invoke_cli_json(
        "train", trials_directory / "training", "--out", float_path, "--folds=0", "--size=48", "--epochs=20"
    )
    invoke_cli_json("export", float_path, "--dataset", trials_directory / "held-out", "--out", path)
    return path


def sample_servo_pwm(commands_path, servo, times_s):
    """Return the last PWM commanded before each time, or 0."""
    command_times_s, pwm = read_servo_commands(commands_path, servo)
    return np.append(0, pwm)[np.searchsorted(command_times_s, times_s)]


def compute_applied_rates(log_path, commands_path):
    """Return north, east and the commanded rate at each logged position at full speed after the first command."""
    rows = []
    first_command_s = read_tlog_messages(commands_path, "COMMAND_LONG")[0]._timestamp
    for message in read_tlog_messages(log_path, "GLOBAL_POSITION_INT"):
        speed_m_s = np.hypot(message.vx, message.vy) / 100
        if speed_m_s > 0.95 * SPEED_M_S and message._timestamp > first_command_s:
            rows.append(
                (message._timestamp, *to_north_east(HOME.to_position(message.lat / 1e7, message.lon / 1e7)), speed_m_s)
            )
    times_s, north_m, east_m, speeds_m_s = np.transpose(rows)
    rates_l_ha = compute_rate_l_ha(sample_servo_pwm(commands_path, PUMP_SERVO, times_s), FLOW_CURVE_L_MIN, speeds_m_s)
    is_valve_open = sample_servo_pwm(commands_path, VALVE_SERVO, times_s) == DEMO_RIG.nozzle.open_pwm
    return north_m, east_m, np.where(is_valve_open, rates_l_ha, 0)


@pytest.mark.parametrize("backend", NETWORK_MEMBERS)
def test_exported_grader_reproduces_its_stored_scores(backend, grader_path, trials_directory):
    scores = invoke_cli_json("evaluate", grader_path, trials_directory / "held-out", "--backend", backend)
    grader = load_grader(grader_path, backend)
    assert scores["accuracy"] == grader.info["scores"]["accuracy"][backend] > 0.8
    assert grader.info["scores"]["agreement"][backend] > 0.95
    assert grader.footprint_m == 2
    assert grader.predict_label(np.full((90, 90, 3), 120, np.uint8))[0] == UNKNOWN
    with open_bundle(grader_path, KIND) as bundle:
        assert b"shufflenet" not in bundle.members[NETWORK_MEMBERS[backend]], "exporter metadata was not stripped"


def test_exported_grader_runs_in_float(grader_path):
    grader = load_grader(grader_path, "onnx-float")
    with open_bundle(grader_path, KIND) as bundle:
        probabilities = np.stack([grader.predict_probabilities(patch) for patch in bundle.read_array("test_patches")])
        assert probabilities == pytest.approx(bundle.read_array("test_probabilities_float"), abs=1e-3)
        assert b"QuantizeLinear" not in bundle.members[FLOAT_MEMBER]
        assert b"shufflenet" not in bundle.members[FLOAT_MEMBER]


def test_application_rate_follows_true_nitrogen_zones(grader_path, spray_model_paths, tmp_path):
    trial = generate_trial(3)
    size_m = trial.site.size_m
    lane_north_m = size_m.real / 2
    route = Route((complex(lane_north_m, 1), complex(lane_north_m, size_m.imag - 1)), speed_m_s=SPEED_M_S)
    flight = render_flight(trial.site, DEMO_RIG, route, tmp_path / "flight", (640, 360))
    write_pump_rig(flight.rig_path, FLOW_CURVE_L_MIN)
    rates_by_grade = dict(zip(NITROGEN_LABELS, RATES_L_HA, strict=True))
    # The boundary is outside the trial, so that its drift margin does not close the valve over a scored zone.
    boundary_m = shapely.box(0, 0, size_m.imag, size_m.real).buffer(3)
    job = create_graded_job(tmp_path, boundary_m, BASE_RATE_L_HA, rates_by_grade)
    run_cli_ok(
        *build_replay_arguments(flight, spray_model_paths["field"], tmp_path / "out", grader=grader_path, job=job)
    )

    north_m, east_m, rates_l_ha = compute_applied_rates(flight.log_path, tmp_path / "out" / "commands.tlog")
    # Grades are 1.3 m apart and the job keeps a margin from the boundary, so positions near a zone's edge are ignored.
    zones_behind, zones, zones_ahead = (
        trial.level_site.sample_labels(north_m, east_m + offset_m) for offset_m in (-2, 0, 2)
    )
    is_scored = (zones < len(RATES_L_HA)) & (zones_behind == zones) & (zones_ahead == zones)
    is_scored &= np.abs(north_m - lane_north_m) < 0.1
    zones = zones[is_scored]
    rates_l_ha = rates_l_ha[is_scored]
    is_zone_rate = np.abs(rates_l_ha / np.take(RATES_L_HA, zones) - 1) < 0.03
    is_base_rate = np.abs(rates_l_ha / BASE_RATE_L_HA - 1) < 0.03
    assert (is_zone_rate | is_base_rate).mean() > 0.95, "this field has other soil, and unknown takes the base rate"
    assert is_zone_rate.mean() > 0.7
    assert min(is_zone_rate[zones == grade].mean() for grade in range(len(RATES_L_HA))) > 0.3
