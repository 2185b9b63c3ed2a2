"""Synthetic telemetry of straight and level flight, for replaying a video that has no log with the paper profile."""

import math

from calibration.geometry.geodesy import LocalFrame
from edge.config.rig import Rig
from firmware_bridge import events as ev
from sim.replay.telemetry_source import ASSUMPTIONS_BY_STATE, COMMON_ASSUMPTIONS, RequiredState, TelemetrySource

ORIGIN = LocalFrame(-35.363261, 149.165230)  # arbitrary: where ArduPilot's simulator starts
NOMINAL_SPEED_M_S = 4.0
MAX_HEIGHT_M = 35
PITCH_TANGENT_PER_M_S = -0.35 / 9.81  # drag over gravity; gives the -8 degrees measured at 4 m/s
POSE_INTERVAL_S = 0.02
LEAD_IN_S = 5.0  # of telemetry before the first frame


class SteadyFlightSource(TelemetrySource):
    """Flies north indefinitely, at a speed and a height within the rig's limits. All its clocks are boot time."""

    def __init__(self, rig: Rig, nominal_height_m: float, first_frame_boot_s: float) -> None:
        super().__init__(rig, system_id=1, missing_states=RequiredState)
        min_height_m, max_height_m = rig.spray.height_m
        self._height_m = _fit_to_limits(nominal_height_m, min_height_m, min(max_height_m, MAX_HEIGHT_M))
        self._speed_m_s = _fit_to_limits(NOMINAL_SPEED_M_S, *rig.spray.speed_m_s)
        self._pitch_rad = math.atan(PITCH_TANGENT_PER_M_S * self._speed_m_s)
        self._start_s = first_frame_boot_s - LEAD_IN_S
        self._pose_count = 0
        self.next_arrival_s = self._start_s
        self.assumptions = [
            *COMMON_ASSUMPTIONS,
            ASSUMPTIONS_BY_STATE[RequiredState.RC_CHANNELS],
            f"There is no log: the aircraft flew straight at {self._speed_m_s:g} m/s and {self._height_m:g} m.",
        ]

    def to_local_time_s(self, boot_s: float) -> float:
        return boot_s

    def to_log_time_s(self, now_s: float) -> float:
        return now_s

    def _read_next_events(self) -> list[ev.TelemetryEvent]:
        now_s = self.next_arrival_s
        self._pose_count += 1
        self.next_arrival_s = self._start_s + self._pose_count * POSE_INTERVAL_S
        lat_deg, lon_deg = ORIGIN.to_lat_lon_deg(complex((now_s - self._start_s) * self._speed_m_s, 0))
        return [
            ev.Attitude(now_s, (0, self._pitch_rad, 0), (0, 0, 0)),
            ev.Position(now_s, lat_deg, lon_deg, self._height_m, (self._speed_m_s, 0, 0)),
            ev.RangefinderReading(now_s, self._height_m / math.cos(self._pitch_rad)),
        ]


def _fit_to_limits(value: float, minimum: float, maximum: float) -> float:
    """Return `value` if it is within the limits by a margin of 10%, and otherwise their midpoint."""
    return value if minimum * 1.1 < value < maximum * 0.9 else (minimum + maximum) / 2
