"""The wind and tank level checks."""

from dataclasses import replace

import pytest

from edge.config.rig import TankSettings
from edge.preflight.aircraft import check_tank, check_wind, select_wind
from edge.preflight.result import FAIL, PASS
from edge.runtime.aircraft_state import FULL_TANK_L, AircraftState
from tests.support.core_harness import make_rig

RIG = make_rig()


@pytest.fixture
def aircraft_state(tmp_path):
    return AircraftState(tmp_path)


@pytest.mark.parametrize(("stated_m_s", "option_m_s", "estimated_m_s"), [(3, 1, 2), (1, 3, 2), (1, 2, 3)])
def test_strongest_wind_source_is_selected(aircraft_state, stated_m_s, option_m_s, estimated_m_s):
    aircraft_state.set_wind(stated_m_s, 180)
    wind = select_wind(RIG, aircraft_state, (option_m_s, 180), [complex(estimated_m_s)])
    assert wind.velocity == pytest.approx(3)


def test_expired_statement_fails_as_unknown_wind(aircraft_state, monkeypatch):
    aircraft_state.set_wind(1, 180)
    statement = aircraft_state.read_wind()
    expired_statement = replace(statement, uptime_s=statement.uptime_s - RIG.wind.stated_valid_s)
    monkeypatch.setattr(aircraft_state, "read_wind", lambda: expired_statement)
    result = check_wind(RIG, select_wind(RIG, aircraft_state, None, []))
    assert result.status is FAIL
    assert "unknown" in result.detail


@pytest.mark.parametrize(("excess_m_s", "expected_status"), [(0, PASS), (0.1, FAIL)])
def test_wind_above_limit_fails(aircraft_state, excess_m_s, expected_status):
    for from_deg in range(0, 360, 7):
        wind = select_wind(RIG, aircraft_state, (RIG.wind.limit_m_s + excess_m_s, from_deg), [])
        assert check_wind(RIG, wind).status is expected_status


@pytest.mark.parametrize(
    ("level_l", "expected_status", "expected_text"),
    [
        (None, FAIL, "sprayline tank full"),
        (0.1, FAIL, "Refill"),
        (4, PASS, "4.0 L"),
        (FULL_TANK_L, PASS, "holds 10.0 L"),
    ],
)
def test_unknown_or_empty_tank_fails(aircraft_state, level_l, expected_status, expected_text):
    if level_l is not None:
        aircraft_state.set_tank_level(level_l)
    result = check_tank(TankSettings(capacity_l=10), aircraft_state)
    assert result.status is expected_status
    assert expected_text in result.detail
