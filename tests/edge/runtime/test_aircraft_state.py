"""The aircraft's state files, and the `wind` and `tank` commands."""

import json
import time

import pytest

from edge.runtime.aircraft_state import FULL_TANK_L, REMAINING_FILE, TANK_FILE, WIND_FILE, AircraftState
from tests.support.cli import assert_cli_error, run_cli_ok


@pytest.fixture
def aircraft_state(tmp_path, monkeypatch):
    monkeypatch.setenv("SPRAYLINE_STATE_DIR", str(tmp_path / "state"))
    return AircraftState()


def simulate_reboot(monkeypatch, tmp_path):
    (tmp_path / "boot_id").write_text("another boot\n")
    monkeypatch.setattr("edge.runtime.aircraft_state.BOOT_ID_PATH", tmp_path / "boot_id")


def test_commands_state_wind_and_tank(aircraft_state):
    assert "unknown" in run_cli_ok("tank").stdout
    assert run_cli_ok("tank", "FULL").stdout == "Tank: full.\n"
    run_cli_ok("wind", 3, 270)
    assert (aircraft_state.read_wind().speed_m_s, aircraft_state.read_wind().from_deg) == (3, 270)
    assert aircraft_state.lower_tank_level(0.5, capacity_l=10) == 9.5
    assert run_cli_ok("tank").stdout == "Tank: 9.50 L.\n"


@pytest.mark.parametrize(
    "arguments",
    [("tank", "nan"), ("tank", "inf"), ("tank", "7,5"), ("wind", "nan", 0), ("wind", 270, 3), ("wind", 3, 361)],
)
def test_invalid_statement_is_rejected_and_changes_nothing(aircraft_state, arguments):
    assert "Pass" in assert_cli_error(*arguments)
    assert not aircraft_state.directory.exists()


def test_unwritable_state_directory_is_named(aircraft_state):
    aircraft_state.directory.touch()
    assert f"{aircraft_state.directory} is not writable" in assert_cli_error("tank", "full")


def test_every_user_finds_the_installed_service_directory(tmp_path, monkeypatch):
    monkeypatch.delenv("SPRAYLINE_STATE_DIR", raising=False)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setattr("edge.runtime.aircraft_state.SERVICE_DIRECTORY", tmp_path / "service")
    assert AircraftState().directory.is_relative_to(tmp_path / "home")
    (tmp_path / "service").mkdir()
    assert AircraftState().directory == tmp_path / "service/state"


def test_wind_age_ignores_the_wall_clock(aircraft_state, monkeypatch):
    monkeypatch.setattr(time, "time", lambda: 0.0)
    aircraft_state.set_wind(3, 270)
    monkeypatch.setattr(time, "time", lambda: 2e9)
    assert 0 <= aircraft_state.read_wind().age_s < 60


def test_reboot_discards_the_wind_and_keeps_the_level(aircraft_state, tmp_path, monkeypatch):
    aircraft_state.apply_arguments((3, 270), 8)
    simulate_reboot(monkeypatch, tmp_path)
    assert aircraft_state.apply_arguments((3, 270), 8) == ["wind", "tank"]
    assert aircraft_state.read_wind() is None
    assert aircraft_state.read_tank_level().level_l == 8


def test_restart_with_the_same_arguments_renews_nothing(aircraft_state):
    assert aircraft_state.apply_arguments((3, 270), FULL_TANK_L) == []
    wind = aircraft_state.read_wind()
    aircraft_state.lower_tank_level(4, capacity_l=10)
    aircraft_state.apply_arguments((3, 270), FULL_TANK_L)
    assert (aircraft_state.read_wind(), aircraft_state.read_tank_level().level_l) == (wind, 6)
    assert aircraft_state.apply_arguments((4, 270), FULL_TANK_L) == ["tank"]
    assert (aircraft_state.read_wind().speed_m_s, aircraft_state.read_tank_level().level_l) == (4, 6)


def test_interactive_start_applies_repeated_arguments(aircraft_state, tmp_path, monkeypatch):
    aircraft_state.apply_arguments((4, 270), 3, is_interactive=True)
    aircraft_state.set_tank_level(FULL_TANK_L)
    simulate_reboot(monkeypatch, tmp_path)
    assert aircraft_state.apply_arguments((4, 270), 3, is_interactive=True) == []
    assert (aircraft_state.read_wind().speed_m_s, aircraft_state.read_tank_level().level_l) == (4, 3)


def test_interactive_start_does_not_make_the_next_restart_refill_the_tank(aircraft_state):
    aircraft_state.apply_arguments(None, FULL_TANK_L)
    aircraft_state.lower_tank_level(4, capacity_l=10)
    aircraft_state.apply_arguments(None, None, is_interactive=True)
    assert aircraft_state.apply_arguments(None, FULL_TANK_L) == ["tank"]
    assert aircraft_state.read_tank_level().level_l == 6


def test_restart_does_not_override_a_later_command(aircraft_state):
    aircraft_state.apply_arguments((3, 270), FULL_TANK_L)
    aircraft_state.set_wind(9, 270)
    aircraft_state.set_tank_level(2)
    aircraft_state.apply_arguments((3, 270), FULL_TANK_L)
    assert (aircraft_state.read_wind().speed_m_s, aircraft_state.read_tank_level().level_l) == (9, 2)


def test_unknown_level_stays_unknown_when_lowered(aircraft_state):
    assert aircraft_state.lower_tank_level(1, capacity_l=10) is None
    assert aircraft_state.read_tank_level().level_l is None


@pytest.mark.parametrize("content", [b"", bytes(64), b"[]", json.dumps({"statement_id": "a", "level_l": -1}).encode()])
@pytest.mark.parametrize("name", [TANK_FILE, REMAINING_FILE])
def test_corrupt_file_reads_as_unknown_until_the_next_statement(aircraft_state, name, content):
    aircraft_state.apply_arguments((3, 270), FULL_TANK_L)
    aircraft_state.lower_tank_level(4, capacity_l=10)
    for corrupt_name in (name, WIND_FILE):
        (aircraft_state.directory / corrupt_name).write_bytes(content)
    assert (aircraft_state.read_wind(), aircraft_state.read_tank_level().level_l) == (None, None)
    aircraft_state.set_tank_level(3)
    assert aircraft_state.read_tank_level().level_l == 3
