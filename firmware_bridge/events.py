"""The autopilot's telemetry as typed events, in SI units.

`at_s` is the time of measurement on the companion computer's monotonic clock. Flight records store fields by position,
so their order must not change.
"""

from dataclasses import dataclass

Vector = tuple[float, float, float]


@dataclass(frozen=True, slots=True)
class Attitude:
    at_s: float
    angles_rad: Vector  # roll, pitch, yaw
    rates_rad_s: Vector  # about the body's forward, right and down axes


@dataclass(frozen=True, slots=True)
class Position:
    at_s: float
    lat_deg: float
    lon_deg: float
    above_home_m: float
    velocity_m_s: Vector  # north, east, down


@dataclass(frozen=True, slots=True)
class RangefinderReading:
    at_s: float
    slant_m: float  # along the body's down axis; NaN when the sensor has no reading


@dataclass(frozen=True, slots=True)
class Heartbeat:
    at_s: float
    armed: bool
    mode: str
    failsafe: bool


@dataclass(frozen=True, slots=True)
class RcChannels:
    at_s: float
    pwm: tuple[int, ...]  # channel 1 first; empty when there is no receiver


@dataclass(frozen=True, slots=True)
class HealthReport:
    """`check` is an autopilot status (`gps`, `ekf`, `radio`, `airborne`), or another component that is alive."""

    at_s: float
    check: str
    ok: bool


@dataclass(frozen=True, slots=True)
class MissionItemKind:
    seq: int
    is_waypoint: bool


@dataclass(frozen=True, slots=True)
class MissionCurrent:
    at_s: float
    seq: int
    total: int  # 0 if the autopilot does not report it


@dataclass(frozen=True, slots=True)
class ValveFeedback:
    """The state of the autopilot's output to the valve. It does not prove flow."""

    at_s: float
    is_open: bool


@dataclass(frozen=True, slots=True)
class SectionOutputs:
    """Section valve states and pump PWM reported by the autopilot. None marks an output absent from the message."""

    at_s: float
    sections_open: tuple[bool | None, ...]
    pump_pwm: int | None


@dataclass(frozen=True, slots=True)
class FlowMeterReading:
    at_s: float
    total_l: float  # cumulative, since the autopilot booted


@dataclass(frozen=True, slots=True)
class WindEstimate:
    at_s: float
    velocity_m_s: tuple[float, float]  # toward north and east


@dataclass(frozen=True, slots=True)
class GpsAccuracy:
    at_s: float
    sigma_m: float  # of the GPS's horizontal position


@dataclass(frozen=True, slots=True)
class WallTime:
    at_s: float
    unix_s: float  # from the autopilot's GPS


@dataclass(frozen=True, slots=True)
class Rebooted:
    """The autopilot's boot time went backwards."""


TelemetryEvent = (
    Attitude
    | Position
    | RangefinderReading
    | Heartbeat
    | RcChannels
    | HealthReport
    | MissionItemKind
    | MissionCurrent
    | ValveFeedback
    | SectionOutputs
    | FlowMeterReading
    | WindEstimate
    | GpsAccuracy
    | WallTime
    | Rebooted
)
