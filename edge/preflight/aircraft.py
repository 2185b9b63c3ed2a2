"""Checks of the state that the operator must supply before a flight: the wind and the tank level."""

from collections.abc import Sequence
from typing import NamedTuple

from calibration.geometry.position import VelocityNE
from edge.config.rig import Rig, TankSettings
from edge.core.wind import wind_to_vector
from edge.preflight.result import FAIL, CheckResult
from edge.runtime.aircraft_state import AircraftState


class WindReading(NamedTuple):
    velocity: VelocityNE
    source: str  # completes "The wind is 3.0 m/s, ..."


def select_wind(
    rig: Rig, aircraft_state: AircraftState, option_wind: tuple[float, float] | None, estimates: Sequence[VelocityNE]
) -> WindReading | None:
    """Return the strongest of `--wind` (speed, direction), an unexpired statement and the autopilot's `estimates`."""
    readings = []
    statement = aircraft_state.read_wind()
    if statement and statement.age_s < rig.wind.stated_valid_s:
        remaining_min = (rig.wind.stated_valid_s - statement.age_s) / 60
        velocity = wind_to_vector(statement.speed_m_s, statement.from_deg)
        readings.append(WindReading(velocity, f"as stated, valid for {remaining_min:.0f} more minutes"))
    if option_wind:
        source = "from --wind, which applies to this check only: state it for the flight with `sprayline wind`"
        readings.append(WindReading(wind_to_vector(*option_wind), source))
    readings += [WindReading(estimate, "as estimated by the autopilot") for estimate in estimates]
    return max(readings, key=lambda reading: abs(reading.velocity), default=None)


def check_wind(rig: Rig, wind: WindReading | None) -> CheckResult:
    if wind is None:
        detail = (
            "The wind is unknown, so nothing would be sprayed. "
            "Measure it and run `sprayline wind SPEED FROM_DEG`, or pass --wind SPEED FROM_DEG."
        )
        return CheckResult("wind", FAIL, detail)
    speed_m_s = abs(wind.velocity)
    return CheckResult.from_condition(
        "wind",
        passed=round(speed_m_s, 9) <= rig.wind.limit_m_s,
        detail=f"The wind is {speed_m_s:.1f} m/s, {wind.source}.",
        hint=f"That is above wind.limit_m_s ({rig.wind.limit_m_s:g}). Wait for it to drop.",
    )


def check_tank(tank: TankSettings, aircraft_state: AircraftState) -> CheckResult:
    hint = "Run `sprayline tank LITRES` or `sprayline tank full`."
    level_l = aircraft_state.read_tank_level().level_l
    if level_l is None:
        return CheckResult("tank", FAIL, f"The tank level is unknown, so nothing would be sprayed. {hint}")
    level_l = min(level_l, tank.capacity_l)
    return CheckResult.from_condition(
        "tank",
        passed=level_l > tank.reserve_l,
        detail=f"The tank holds {level_l:.1f} L of {tank.capacity_l:g} L.",
        hint=f"That is within tank.reserve_l ({tank.reserve_l:g}). Refill it. {hint}",
    )
