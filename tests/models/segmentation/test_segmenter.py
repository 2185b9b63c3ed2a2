"""Loading of the stored int8 segmenter, and its use as the patch classifier of a flight."""

import numpy as np
import pytest
import shapely

from models.bundle import open_bundle, pack_arrays
from models.errors import ModelError
from models.patch_classifier import load_patch_classifier
from models.segmentation.tiling import Tiling
from sim.datasets.rapeseed import RapeseedTrial
from sim.demo import DEMO_RIG
from sim.world.flight_renderer import Route, render_flight
from tests.support.cli import build_replay_arguments
from tests.support.paths import STORED
from tests.support.training import invoke_cli, write_modified_model
from tests.support.variable_rate import (
    PUMP_SERVO,
    compute_rate_l_ha,
    create_graded_job,
    read_servo_commands,
    write_pump_rig,
)

STORED_MODEL = STORED / "segmenter-v1.model"
RATES_L_HA = {"unstressed": 30, "mild": 45, "severe": 60}
FLOW_CURVE_L_MIN = ((1100, 0.2), (1900, 1.8))
SPEED_M_S = 2.0


def test_tiling_keeps_its_stored_keys():
    stored = {"side_px": 256, "reach_px": 48, "step_px": 8}
    tiling = Tiling.from_dict(stored)
    assert tiling == Tiling(side_px=256, margin_px=48, stride_px=8)
    assert list(tiling.to_dict().items()) == list(stored.items())


def test_loader_rejects_segmenter_that_fails_self_test(tmp_path):
    with open_bundle(STORED_MODEL) as bundle:
        flipped_patch = pack_arrays(test_patch=bundle.read_array("test_patch")[::-1])
    with pytest.raises(ModelError, match="fails its stored test"):
        load_patch_classifier(write_modified_model(STORED_MODEL, tmp_path, members=flipped_patch))


def test_loader_rejects_float_backend():
    with pytest.raises(ModelError, match="Choose litert or onnx"):
        load_patch_classifier(STORED_MODEL, "cuda")


def test_application_rate_follows_stress_in_replay(tmp_path):
    trial = RapeseedTrial.from_rates(3, np.array([[225], [225], [0], [0]]), 300)
    flight = render_flight(
        trial.site, DEMO_RIG, Route((1.5j, 12 + 1.5j), 3.0, SPEED_M_S), tmp_path / "flight", (480, 270)
    )
    write_pump_rig(flight.rig_path, FLOW_CURVE_L_MIN)
    job = create_graded_job(tmp_path, shapely.box(-20, -20, 40, 40), base_rate_l_ha=40, rates_by_grade=RATES_L_HA)
    invoke_cli(
        *build_replay_arguments(flight, STORED / "field-v1.model", tmp_path / "out", grader=STORED_MODEL, job=job)
    )

    times_s, pump_pwm = read_servo_commands(tmp_path / "out" / "commands.tlog", PUMP_SERVO)
    rates_l_ha = compute_rate_l_ha(pump_pwm[:-1], FLOW_CURVE_L_MIN, SPEED_M_S)
    is_steady = np.diff(times_s) > 0.25  # the other commands track changes of speed
    is_severe_rate = is_steady & (np.abs(rates_l_ha / RATES_L_HA["severe"] - 1) < 0.07)
    is_unstressed_rate = is_steady & (np.abs(rates_l_ha / RATES_L_HA["unstressed"] - 1) < 0.07)
    assert is_severe_rate.any()
    assert is_unstressed_rate.any()
    assert is_severe_rate.argmax() < is_unstressed_rate.argmax()
