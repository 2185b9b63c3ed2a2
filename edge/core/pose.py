"""Where the aircraft was, or is about to be, from telemetry that arrives at its own rates."""

import cmath
import math
from collections import deque
from typing import NamedTuple

from calibration.geometry.camera import Vector
from calibration.geometry.geodesy import LocalFrame
from calibration.geometry.position import PositionNE, VelocityNE, to_north_east
from edge.core.terrain import Terrain, TerrainEstimator
from firmware_bridge.events import Attitude, Position, RangefinderReading

MAX_SAMPLE_COUNT = 256
UNKNOWN: Vector = (math.nan, math.nan, math.nan)
# A step that velocity does not explain: the estimator has jumped, and ground mapped before it is misplaced.
MAX_POSITION_JUMP_M = 0.5
MAX_ACCELERATION_M_S2 = 10.0
ACCELERATION_WINDOW_S = 0.19


class Pose(NamedTuple):
    """NaN wherever telemetry is missing."""

    north_m: float
    east_m: float
    height_m: float  # above whatever the rangefinder reads, which may be a canopy; or else above home
    angles_rad: Vector
    velocity_m_s: Vector
    angle_rates_rad_s: Vector
    altitude_m: float = math.nan  # above home
    terrain: Terrain | None = None  # None if the ground is a level plane at `height_m`

    @property
    def tilt_deg(self) -> float:
        return math.degrees(math.acos(math.cos(self.angles_rad[0]) * math.cos(self.angles_rad[1])))

    def get_lever_arm(self, offset_m: Vector) -> complex:
        """Return the horizontal vector from the autopilot to the body-frame `offset_m`."""
        return _compute_lever_arm(self.angles_rad, offset_m)

    def compute_ground_track(self, offset_m: Vector) -> tuple[PositionNE, VelocityNE]:
        """Return the ground position and velocity of the body-frame `offset_m`, including the yaw rate's effect."""
        arm = self.get_lever_arm(offset_m)
        yaw_rate = self.angle_rates_rad_s[2]
        velocity = complex(self.velocity_m_s[0] - yaw_rate * arm.imag, self.velocity_m_s[1] + yaw_rate * arm.real)
        return complex(self.north_m, self.east_m) + arm, velocity


class _VectorSeries:
    """Samples of three values and their rates: interpolated between samples, extrapolated beyond them."""

    def __init__(self, period: float = math.inf) -> None:
        self._samples: deque[tuple[float, Vector, Vector]] = deque(maxlen=MAX_SAMPLE_COUNT)
        self._period = period
        self.latest_s = -math.inf

    def add_sample(self, at_s: float, values: Vector, rates: Vector) -> None:
        if not math.isfinite(sum(values) + sum(rates) + at_s):
            self._samples.clear()
            self.latest_s = -math.inf
        elif at_s > self.latest_s:
            self._samples.append((at_s, values, rates))
            self.latest_s = at_s

    def find_sample_time_s(self, time_s: float) -> float:
        """Return the time of the last sample up to `time_s`."""
        return next((at_s for at_s, _, _ in reversed(self._samples) if at_s <= time_s), -math.inf)

    def interpolate(self, time_s: float) -> tuple[Vector, Vector]:
        """Return the values and rates at `time_s`, or NaN before the first sample."""
        next_sample = None
        for sample in reversed(self._samples):
            at_s, (a, b, c), rates = sample
            if at_s <= time_s:
                da, db, dc = rates
                if next_sample:
                    next_at_s, (x, y, z), _ = next_sample
                    interval_s = next_at_s - at_s
                    period = self._period
                    da = math.remainder(x - a, period) / interval_s
                    db = math.remainder(y - b, period) / interval_s
                    dc = math.remainder(z - c, period) / interval_s
                dt = time_s - at_s
                return (a + da * dt, b + db * dt, c + dc * dt), rates
            next_sample = sample
        return UNKNOWN, UNKNOWN


class PoseHistory:
    def __init__(self, height_from: str, origin: LocalFrame | None = None) -> None:
        self.origin = origin
        self.jumped_s = -math.inf
        self._uses_rangefinder = height_from == "rangefinder"
        self.reset()

    def reset(self) -> None:
        self._angles = _VectorSeries(period=math.tau)
        self._positions = _VectorSeries()
        self._heights = _VectorSeries()
        self._terrain_estimator = TerrainEstimator()

    @property
    def position_measured_s(self) -> float:
        return self._positions.latest_s

    @property
    def measured_s(self) -> float:
        return min(self._angles.latest_s, self._positions.latest_s)

    @property
    def newest_s(self) -> float:
        return max(self._angles.latest_s, self._positions.latest_s)

    @property
    def height_measured_s(self) -> float:
        return (self._heights if self._uses_rangefinder else self._positions).latest_s

    def add_report(self, event: Attitude | Position | RangefinderReading) -> None:
        if isinstance(event, Attitude):
            self._angles.add_sample(event.at_s, event.angles_rad, _compute_euler_rates(event))
        elif isinstance(event, Position):
            self._add_position(event)
        else:
            self._add_range(event)

    def _add_range(self, event: RangefinderReading) -> None:
        angles = self._angles.interpolate(event.at_s)[0]
        (north_m, east_m, down_m), velocity = self._positions.interpolate(event.at_s)
        height_m = event.slant_m * math.cos(angles[0]) * math.cos(angles[1])
        self._heights.add_sample(event.at_s, (height_m, 0, 0), (-velocity[2], 0, 0))
        if self._uses_rangefinder and math.isfinite(height_m):
            hit_m = complex(north_m, east_m) + _compute_lever_arm(angles, (0, 0, event.slant_m))
            self._terrain_estimator.add_sample(event.at_s, hit_m, -down_m - height_m, complex(*velocity[:2]))

    def _add_position(self, event: Position) -> None:
        if not math.isfinite(event.lat_deg + event.lon_deg):
            self._positions.add_sample(event.at_s, UNKNOWN, UNKNOWN)
            return
        self.origin = self.origin or LocalFrame(event.lat_deg, event.lon_deg)
        position_m = to_north_east(self.origin.to_position(event.lat_deg, event.lon_deg))
        gap_s = event.at_s - self._positions.latest_s
        tolerance_m = MAX_POSITION_JUMP_M + MAX_ACCELERATION_M_S2 * gap_s * gap_s / 2
        if math.dist(position_m, self._positions.interpolate(event.at_s)[0][:2]) > tolerance_m:
            self.jumped_s = event.at_s
        self._positions.add_sample(event.at_s, (*position_m, -event.above_home_m), event.velocity_m_s)

    def estimate_acceleration(self) -> complex:
        """Return the horizontal acceleration in m/s², over the last few reports; 0 until there are enough."""
        latest_s = self._positions.latest_s
        velocity = complex(*self._positions.interpolate(latest_s)[1][:2])
        earlier_velocity = complex(*self._positions.interpolate(latest_s - ACCELERATION_WINDOW_S)[1][:2])
        elapsed_s = latest_s - self._positions.find_sample_time_s(latest_s - ACCELERATION_WINDOW_S)
        return (velocity - earlier_velocity) / elapsed_s if elapsed_s < math.inf else 0j

    def get_pose(self, time_s: float) -> Pose:
        """Return the pose at `time_s`, interpolated or extrapolated."""
        (north_m, east_m, down_m), velocity = self._positions.interpolate(time_s)
        angles, angle_rates = self._angles.interpolate(time_s)
        height_m = self._heights.interpolate(time_s)[0][0] if self._uses_rangefinder else -down_m
        return Pose(north_m, east_m, height_m, angles, velocity, angle_rates, -down_m, self._terrain_estimator.terrain)


def _compute_lever_arm(angles_rad: Vector, offset_m: Vector) -> complex:
    roll, pitch, yaw = angles_rad
    forward, right, down = offset_m
    rolled = complex(right, down) * cmath.rect(1, roll)
    return complex(forward * math.cos(pitch) + rolled.imag * math.sin(pitch), rolled.real) * cmath.rect(1, yaw)


def _compute_euler_rates(attitude: Attitude) -> Vector:
    """Rates of roll, pitch and yaw from rates about the body's axes."""
    roll, pitch, _ = attitude.angles_rad
    if not math.isfinite(roll + pitch):
        return UNKNOWN
    p, q, r = attitude.rates_rad_s
    coupled_rate = q * math.sin(roll) + r * math.cos(roll)
    return p + coupled_rate * math.tan(pitch), q * math.cos(roll) - r * math.sin(roll), coupled_rate / math.cos(pitch)
