"""Point-mass multicopter dynamics. The vehicle tilts into its acceleration and the wind, and yaws to its course."""

import cmath
import math
from dataclasses import dataclass

from calibration.geometry.camera import Vector
from calibration.geometry.position import PositionNE, VelocityNE

GRAVITY_M_S2 = 9.81
DRAG_PER_S = 0.35  # gives the -8 degrees of pitch measured at 4 m/s
MAX_ACCELERATION_M_S2 = 2.5
MAX_CROSS_TRACK_SPEED_M_S = 2
MAX_CLIMB_RATE_M_S = 2.0
MAX_YAW_RATE_RAD_S = 1.5
THRUST_TIME_CONSTANT_S = 0.2
YAW_TIME_CONSTANT_S = 0.1


@dataclass(frozen=True, slots=True)
class VehicleState:
    north_m: float = 0.0
    east_m: float = 0.0
    height_m: float = 0.0
    angles_rad: Vector = (0.0, 0.0, 0.0)  # roll, pitch, yaw
    velocity_m_s: Vector = (0.0, 0.0, 0.0)  # north, east, down
    rates_rad_s: Vector = (0.0, 0.0, 0.0)  # about the body axes


class Vehicle:
    """Horizontal vectors are complex numbers: north + east * 1j."""

    def __init__(self, wind_m_s: VelocityNE = 0j) -> None:
        self.state = VehicleState()
        self.wind_m_s = wind_m_s
        self.position_ne_m = 0j
        self.velocity_ne_m_s = 0j
        self._thrust_m_s2 = 0j  # the horizontal component, which sets the tilt
        self._climb_rate_m_s = 0.0
        self._yaw_rate_rad_s = 0.0

    def advance_along_leg(
        self, start_m: PositionNE, goal_m: PositionNE, height_m: float, speed_m_s: float, dt_s: float
    ) -> None:
        """Advance by `dt_s` along the leg from `start_m` to a stop at `goal_m`, climbing towards `height_m`."""
        leg_length_m = abs(goal_m - start_m)
        direction = (goal_m - start_m) / leg_length_m if leg_length_m > 0.1 else 1
        self._advance_position(goal_m, direction, speed_m_s, dt_s)

        target_climb_rate_m_s = _clamp_magnitude(1.5 * (height_m - self.state.height_m), MAX_CLIMB_RATE_M_S)
        self._climb_rate_m_s += (target_climb_rate_m_s - self._climb_rate_m_s) * dt_s / THRUST_TIME_CONSTANT_S

        yaw_error_rad = 0.0
        if leg_length_m > 2:
            yaw_error_rad = math.remainder(cmath.phase(direction) - self.state.angles_rad[2], math.tau)
        target_yaw_rate_rad_s = _clamp_magnitude(3 * yaw_error_rad, MAX_YAW_RATE_RAD_S)
        self._yaw_rate_rad_s += (target_yaw_rate_rad_s - self._yaw_rate_rad_s) * dt_s / YAW_TIME_CONSTANT_S

        self.state = self._compute_next_state(self.state, dt_s)

    def stop_on_ground(self) -> None:
        """Come to rest, level, at the present position and heading."""
        self.velocity_ne_m_s = self._thrust_m_s2 = 0j
        self._climb_rate_m_s = self._yaw_rate_rad_s = 0.0
        state = self.state
        self.state = VehicleState(state.north_m, state.east_m, height_m=0, angles_rad=(0, 0, state.angles_rad[2]))

    def _advance_position(self, goal_m: PositionNE, direction: complex, speed_m_s: float, dt_s: float) -> None:
        error_m = (goal_m - self.position_ne_m) / direction  # along track + cross track * 1j
        remaining_m = abs(error_m.real)
        braking_speed_m_s = min(speed_m_s, math.sqrt(MAX_ACCELERATION_M_S2 * remaining_m), 1.2 * remaining_m)
        target_velocity_m_s = direction * complex(
            math.copysign(braking_speed_m_s, error_m.real), _clamp_magnitude(error_m.imag, MAX_CROSS_TRACK_SPEED_M_S)
        )
        acceleration_m_s2 = 2.5 * (target_velocity_m_s - self.velocity_ne_m_s)
        acceleration_m_s2 *= min(1, MAX_ACCELERATION_M_S2 / (abs(acceleration_m_s2) + 1e-9))
        drag_m_s2 = DRAG_PER_S * (self.wind_m_s - self.velocity_ne_m_s) if self.state.height_m > 0 else 0j
        self._thrust_m_s2 += (acceleration_m_s2 - drag_m_s2 - self._thrust_m_s2) * dt_s / THRUST_TIME_CONSTANT_S
        self.velocity_ne_m_s += (self._thrust_m_s2 + drag_m_s2) * dt_s
        self.position_ne_m += self.velocity_ne_m_s * dt_s

    def _compute_next_state(self, previous: VehicleState, dt_s: float) -> VehicleState:
        previous_roll, previous_pitch, previous_yaw = previous.angles_rad
        yaw = math.remainder(previous_yaw + self._yaw_rate_rad_s * dt_s, math.tau)
        tilt_tangent = self._thrust_m_s2 * cmath.exp(-1j * yaw) / GRAVITY_M_S2  # forward + right * 1j
        pitch = -math.atan(tilt_tangent.real)
        roll = math.atan(tilt_tangent.imag * math.cos(pitch))
        roll_rate = (roll - previous_roll) / dt_s
        pitch_rate = (pitch - previous_pitch) / dt_s
        projected_yaw_rate = self._yaw_rate_rad_s * math.cos(pitch)
        body_rates_rad_s = (
            roll_rate - self._yaw_rate_rad_s * math.sin(pitch),
            pitch_rate * math.cos(roll) + projected_yaw_rate * math.sin(roll),
            projected_yaw_rate * math.cos(roll) - pitch_rate * math.sin(roll),
        )
        height_m = max(previous.height_m + self._climb_rate_m_s * dt_s, 0)
        return VehicleState(
            north_m=self.position_ne_m.real,
            east_m=self.position_ne_m.imag,
            height_m=height_m,
            angles_rad=(roll, pitch, yaw),
            velocity_m_s=(self.velocity_ne_m_s.real, self.velocity_ne_m_s.imag, (previous.height_m - height_m) / dt_s),
            rates_rad_s=body_rates_rad_s,
        )


def _clamp_magnitude(value: float, limit: float) -> float:
    return max(-limit, min(limit, value))
