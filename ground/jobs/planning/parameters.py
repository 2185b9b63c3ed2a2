"""How a mission is to be flown, and whether the rig can spray like that."""

import math
from dataclasses import dataclass
from pathlib import Path

from calibration.geometry.position import PositionNE
from edge.common.errors import InputError
from edge.config.job import ApplicationRate, Job
from edge.config.rig import Rig
from edge.core.margins import MAX_LATERAL_ACCELERATION_M_S2
from edge.core.rate_control import L_MIN_PER_L_HA_M2_S, MAX_TARGET_RATE_FRACTION, REOPEN_RATE_TOLERANCE

SETTLING_TIME_S = 1.5  # at full speed before the target ground, to align with it, image it and start the pump
MAX_HOME_DISTANCE_M = 10_000
MIN_DEFAULT_TRANSIT_HEIGHT_M = 5.0
MAX_TRANSIT_HEIGHT_M = 120


@dataclass(frozen=True)
class MissionParameters:
    height_m: float
    speed_m_s: float
    heading_deg: float | None = None  # None selects the field's longer side
    wind: complex = 0j  # the air's velocity
    overrun_m: float = 0.0  # how far the route may extend beyond the allowed ground
    home_deg: tuple[float, float] | None = None  # latitude and longitude
    avoids_downwind_buffers: bool = False  # whether `wind` is known, so that its buffers are left for another wind
    headland: bool | None = None  # None flies it unless it lengthens the route too much
    follows_rows: bool = False
    transit_height_m: float | None = None
    elevation_path: Path | None = None
    load_l: float = math.inf  # the most that one sortie sprays
    endurance_s: float = math.inf  # the longest sortie

    @property
    def run_up_m(self) -> float:
        return self.speed_m_s * (self.speed_m_s / 2 / MAX_LATERAL_ACCELERATION_M_S2 + SETTLING_TIME_S)

    @property
    def effective_transit_height_m(self) -> float:
        return self.transit_height_m or max(self.height_m, MIN_DEFAULT_TRANSIT_HEIGHT_M)

    def get_home_position(self, job: Job) -> PositionNE | None:
        return job.origin.to_position(*self.home_deg) if self.home_deg else None


def validate_mission_parameters(rig: Rig, job: Job, parameters: MissionParameters) -> None:
    """Raise `InputError` if the rig would spray nothing when flown with `parameters`, or home is implausible."""
    _validate_options(job, parameters)
    _validate_range("height", parameters.height_m, rig.spray.height_m, unit="m")
    _validate_range("speed", parameters.speed_m_s, rig.spray.speed_m_s, unit="m/s")
    # The tolerance absorbs the rounding of a wind speed that equals the limit.
    if abs(parameters.wind) > rig.wind.limit_m_s + 1e-9:
        raise InputError(
            f"--wind is {abs(parameters.wind):g} m/s, above the rig's wind.limit_m_s of {rig.wind.limit_m_s:g}, "
            "so nothing would be sprayed. Wait for a lighter wind."
        )
    home_distance_m = abs(parameters.get_home_position(job) or 0)
    if home_distance_m > MAX_HOME_DISTANCE_M:
        raise InputError(
            f"--home is about {home_distance_m / 1e3:,.0f} km from the field. Pass latitude, then longitude."
        )
    if job.dose:
        _validate_speed_for_rates(rig, job.dose, parameters.speed_m_s)
        return
    min_speed_m_s = rig.spray.min_speed_without_rate_m_s * (1 + REOPEN_RATE_TOLERANCE)
    if parameters.speed_m_s <= min_speed_m_s:
        raise InputError(
            f"--speed is {parameters.speed_m_s:g} m/s, but a job without a rate is sprayed only above "
            f"{min_speed_m_s:g} m/s. Set spray.cruise_speed_m_s to the mission's speed, or add rate to the job."
        )


def _validate_options(job: Job, parameters: MissionParameters) -> None:
    if not all(map(math.isfinite, (parameters.heading_deg or 0, parameters.overrun_m, *(parameters.home_deg or ())))):
        raise InputError("--heading, --overrun or --home is NaN or infinite. Pass finite numbers.")
    for option_name, limit in (("load", parameters.load_l), ("endurance", parameters.endurance_s)):
        if not limit > 0:
            raise InputError(f"--{option_name} must be a number above 0.")
    transit_height_m = parameters.transit_height_m
    if transit_height_m is not None and not parameters.height_m <= transit_height_m <= MAX_TRANSIT_HEIGHT_M:
        raise InputError(
            f"--transit-height is {transit_height_m:g} m. Pass a height from --height to {MAX_TRANSIT_HEIGHT_M} m."
        )
    if parameters.elevation_path and not parameters.home_deg:
        raise InputError("--elevation sets heights above the take-off position. Pass that position as --home.")
    if parameters.follows_rows and not (job.dose and job.dose.prescription):
        raise InputError("--rows finds the rows in the job's prescription, and it has none. Add a scouted one.")


def _validate_range(option_name: str, value: float, limits: tuple[float, float], unit: str) -> None:
    minimum, maximum = limits
    if not minimum < value < maximum:
        raise InputError(
            f"--{option_name} is {value:g} {unit}, but the rig sprays only between {minimum:g} and {maximum:g} {unit}. "
            f"Pass a --{option_name} inside that range."
        )


def _validate_speed_for_rates(rig: Rig, dose: ApplicationRate, speed_m_s: float) -> None:
    """Raise `InputError` unless every nozzle's flow range can deliver every rate of `dose` at `speed_m_s`."""
    rate_ceiling_l_ha = MAX_TARGET_RATE_FRACTION * dose.max_l_ha
    min_rate_l_ha = min(min(dose.rates_l_ha), rate_ceiling_l_ha)
    max_rate_l_ha = min(max(dose.rates_l_ha), rate_ceiling_l_ha)
    tolerated_min_rate_l_ha = min(min_rate_l_ha * (1 + REOPEN_RATE_TOLERANCE), dose.max_l_ha)
    min_speed_m_s = 0.0
    max_speed_m_s = math.inf
    for nozzle in rig.nozzles:
        flow_factor = nozzle.swath_m * L_MIN_PER_L_HA_M2_S  # L/min for 1 L/ha at 1 m/s
        _, min_flow_l_min = nozzle.flow_curve[0]
        _, max_flow_l_min = nozzle.flow_curve[-1]
        min_speed_m_s = max(min_speed_m_s, min_flow_l_min / (flow_factor * tolerated_min_rate_l_ha))
        max_speed_m_s = min(max_speed_m_s, max_flow_l_min / (flow_factor * max_rate_l_ha * (1 - REOPEN_RATE_TOLERANCE)))
    if min_speed_m_s <= speed_m_s <= max_speed_m_s:
        return
    rates = f"{min_rate_l_ha:g} to {max_rate_l_ha:g}" if min_rate_l_ha < max_rate_l_ha else f"{min_rate_l_ha:g}"
    if min_speed_m_s < max_speed_m_s:
        hint = f"Pass a --speed from {min_speed_m_s:.1f} to {max_speed_m_s:.1f} m/s"
    else:
        hint = "Narrow the range of rates"
    raise InputError(f"The nozzles cannot deliver {rates} L/ha at {speed_m_s:g} m/s. {hint}, or change the nozzles.")
