"""Rigs that load, for replay and calibration, but may not fly."""

import pytest
import yaml

from edge.common.errors import InputError
from edge.config.rig import Rig
from edge.config.rig_file import load_rig, save_rig
from edge.job.validation import validate_rig_for_flight
from ground.rig_setup.template import BOARDS, build_starter_rig
from ground.rig_setup.yaml_editor import amend_rig
from tests.support.core_harness import make_boom_rig

MEASUREMENTS = {
    ("camera", "tilt_deg"): 20,
    ("camera", "offset_m"): [0.1, 0, 0.1],
    ("nozzles", 0, "offset_m"): [0, 0, 0.35],
    ("nozzles", 0, "swath_m"): 1.5,
    ("nozzles", 0, "open_delay_s"): 0.11,
    ("nozzles", 0, "close_delay_s"): 0.09,
}
SETTING_NAMES = [
    "camera.tilt_deg",
    "camera.offset_m",
    "nozzles[0].offset_m",
    "nozzles[0].swath_m",
    "nozzles[0].open_delay_s",
    "nozzles[0].close_delay_s",
]
RELEASED_STARTER = """
camera: {hfov_deg: 66, tilt_deg: 20, offset_m: [0.15, 0, 0.1]}
nozzles:
  - {servo: 9, offset_m: [0, 0, 0.3], swath_m: 1.5, open_delay_s: 0.25, close_delay_s: 0.2}
"""


def get_rejected_setting_names(rig):
    with pytest.raises(InputError) as error:
        validate_rig_for_flight(rig)
    return [name for name in SETTING_NAMES if name in str(error.value)]


@pytest.mark.parametrize("board", BOARDS)
def test_a_starter_is_rejected_until_calibration_has_replaced_every_placeholder(tmp_path, board):
    path = tmp_path / "rig.yaml"
    path.write_text(build_starter_rig(board, None))
    for index, (setting_path, value) in enumerate(MEASUREMENTS.items()):
        assert get_rejected_setting_names(load_rig(path)) == SETTING_NAMES[index:]
        amend_rig(path, {setting_path: value})
    validate_rig_for_flight(load_rig(path))


@pytest.mark.parametrize("unmeasured_path", MEASUREMENTS)
def test_a_dry_run_accepts_only_the_placeholder_that_its_record_calibrates(tmp_path, unmeasured_path):
    path = tmp_path / "rig.yaml"
    path.write_text(build_starter_rig("raspberry-pi", None))
    amend_rig(path, {key_path: value for key_path, value in MEASUREMENTS.items() if key_path != unmeasured_path})
    rig = load_rig(path)
    assert len(get_rejected_setting_names(rig)) == 1
    if unmeasured_path == ("camera", "tilt_deg"):
        validate_rig_for_flight(rig, dry_run=True)
    else:
        with pytest.raises(InputError, match=unmeasured_path[-1]):
            validate_rig_for_flight(rig, dry_run=True)


def test_placeholders_survive_saving_and_recording(tmp_path):
    rig = Rig.model_validate(yaml.safe_load(build_starter_rig("jetson", "usb")))
    save_rig(tmp_path / "rig.yaml", rig)
    assert load_rig(tmp_path / "rig.yaml") == rig
    assert Rig.model_validate(rig.to_record_dict()).placeholder_paths == tuple(MEASUREMENTS)


def test_the_numbers_of_a_released_starter_are_rejected():
    assert get_rejected_setting_names(Rig.model_validate(yaml.safe_load(RELEASED_STARTER))) == SETTING_NAMES
    calibrated = RELEASED_STARTER.replace("tilt_deg: 20", "tilt_deg: 18.2").replace("0.25", "0.14")
    assert get_rejected_setting_names(Rig.model_validate(yaml.safe_load(calibrated))) == SETTING_NAMES[2:4]


def test_a_wind_in_the_rig_and_a_missing_downwash_are_rejected_in_one_message():
    rig = make_boom_rig(wind={"speed_m_s": 0}, droplets={"median_um": 400})
    with pytest.raises(InputError, match=r"--wind SPEED FROM_DEG.*droplets\.downwash_m_s.*airframe\.mass_kg"):
        validate_rig_for_flight(rig)


def test_downwash_is_derived_from_the_airframe_unless_it_is_measured():
    airframe = {"mass_kg": 12, "rotor_count": 4, "rotor_diameter_m": 0.7}
    rig = make_boom_rig(droplets={"median_um": 400}, airframe=airframe)
    validate_rig_for_flight(rig)
    assert rig.downwash_m_s == pytest.approx(5.64, abs=0.01)
    assert make_boom_rig(droplets={"median_um": 400, "downwash_m_s": 3}, airframe=airframe).downwash_m_s == 3
