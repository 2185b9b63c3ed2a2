"""Derivation of the velocity and attitude for logs that do not contain them."""

import math
from dataclasses import replace

import numpy as np

from firmware_bridge.logs.log import LogSegment
from firmware_bridge.logs.time_series import TimeSeries, wrap_angles

METRES_PER_DEGREE = 111_200.0  # of latitude; within 0.6% everywhere, which is sufficient for a speed
MIN_COURSE_SPEED_M_S = 0.5
VELOCITY_WINDOW_S = 0.3


def complete_segments(*segments: LogSegment) -> list[LogSegment]:
    """Discard the segments that have no position, and derive any missing velocity and attitude of the others."""
    return [_derive_attitude(_derive_velocity(segment)) for segment in segments if len(segment.position)]


def assume_stabilised_camera(segment: LogSegment) -> LogSegment:
    """Zero the roll and pitch if no gimbal angles are logged: a camera drone's image does not tilt with its body."""
    if len(segment.view) or not len(segment.attitude):
        return segment
    return replace(segment, attitude=build_level_attitude(segment.attitude)).add_assumption(
        "attitude", "The log has no camera orientation, so the camera was assumed level, at the rig's tilt."
    )


def build_level_attitude(series: TimeSeries) -> TimeSeries:
    """Return zero roll and pitch, with the last column of `series` as the yaw."""
    return TimeSeries(series.at_s, np.column_stack([np.zeros((len(series), 2)), series.values[:, -1]]))


def _derive_velocity(segment: LogSegment) -> LogSegment:
    if len(segment.velocity):
        return segment
    at_s = segment.position.at_s
    lat_deg = segment.position.values[:, 0]
    north_m_s, equatorial_east_m_s = segment.position.compute_rates(360).values.T * METRES_PER_DEGREE
    east_m_s = equatorial_east_m_s * np.cos(np.radians(lat_deg))
    down_m_s = -np.nan_to_num(segment.above_home.compute_rates().interpolate_at(at_s)[:, 0])
    velocity = TimeSeries.from_columns(at_s, north_m_s, east_m_s, down_m_s).select_finite()
    return replace(segment, velocity=velocity.apply_moving_average(VELOCITY_WINDOW_S)).add_assumption(
        "velocity", "The log has no velocity, so it was derived from the positions."
    )


def _derive_attitude(segment: LogSegment) -> LogSegment:
    if len(segment.attitude):
        return segment
    if len(segment.view):
        return replace(segment, attitude=build_level_attitude(segment.view)).add_assumption(
            "attitude", "The log has no attitude, so the aircraft was assumed level, with the camera's heading."
        )
    return (
        replace(segment, attitude=build_level_attitude(_compute_course(segment)))
        .add_assumption("attitude", "The log has no attitude, so the camera was assumed level, at the rig's tilt.")
        .add_assumption("heading", "The log has no heading, so it was assumed equal to the course over the ground.")
    )


def _compute_course(segment: LogSegment) -> TimeSeries:
    """Return the direction of travel in radians, interpolated across hovers. It is zero if the aircraft never moves."""
    at_s = segment.position.at_s
    north_m_s, east_m_s, _ = segment.velocity.interpolate_at(at_s).T
    is_moving = np.hypot(north_m_s, east_m_s) > MIN_COURSE_SPEED_M_S
    if not is_moving.any():
        return TimeSeries.from_columns(at_s, np.zeros(len(at_s)))
    course_rad = np.interp(at_s, at_s[is_moving], np.unwrap(np.arctan2(east_m_s, north_m_s)[is_moving]))
    return TimeSeries.from_columns(at_s, wrap_angles(course_rad, math.tau))
