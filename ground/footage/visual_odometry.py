"""Estimation of a heading or height that the log lacks, by comparing the image motion with the GPS track.

Horizontal vectors are complex numbers: north + east * 1j, or forward + right * 1j.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from calibration.geometry.camera import Camera, compute_world_from_body_batch
from calibration.solvers.motion_model import MIN_RAY_DESCENT, PointMatches
from firmware_bridge.logs import LogSegment
from firmware_bridge.logs.derived import build_level_attitude
from firmware_bridge.logs.time_series import TimeSeries, wrap_angles
from firmware_bridge.logs.trajectory import NO_HEIGHT_SOURCE
from ground.footage.optical_flow import adapt_camera_to_gimbal, build_pose_interpolator

WINDOW_RADIUS_S = 6.0
MIN_TRAVEL_M = 4.0  # within a window
MIN_CORRELATION = 0.9  # between the image motion and the GPS motion, within a window
MAX_RESAMPLED_PERIOD_S = 1.5


def needs_visual_odometry(segment: LogSegment) -> bool:
    return "heading" in segment.assumptions or _lacks_height(segment)


def apply_visual_odometry(
    segment: LogSegment, camera: Camera, point_matches: Sequence[PointMatches], first_frame_boot_s: float
) -> LogSegment:
    """Return `segment` unchanged if the image motion is too small, or does not correlate with the GPS track."""
    times_s = np.reshape([matches.times_s for matches in point_matches], (-1, 2)) + first_frame_boot_s
    positions_m = build_pose_interpolator(segment.build_trajectory())(times_s.ravel()).position_ne_m @ (1, 1j)
    travel_m = positions_m[1::2] - positions_m[::2]
    translations, rotations_rad = _estimate_camera_motion(segment, camera, point_matches, times_s)
    is_valid = np.isfinite(travel_m + translations + rotations_rad)
    times_s = times_s[is_valid]
    rotations_rad = rotations_rad[is_valid]
    # The images measure each small rotation precisely, and the GPS measures the bearing over a long distance.
    relative_heading_rad = np.cumsum(rotations_rad) - rotations_rad
    scales = _fit_complex_scales(
        times_s, travel_m[is_valid], translations[is_valid] * np.exp(1j * relative_heading_rad)
    )
    has_scale = np.isfinite(scales)
    if not has_scale.any():
        return segment
    if "heading" in segment.assumptions:
        headings_rad = np.angle(scales[has_scale]) + relative_heading_rad[has_scale]
        segment = _replace_heading(segment, times_s[has_scale], headings_rad, rotations_rad[has_scale])
    if _lacks_height(segment):
        segment = _replace_height(segment, times_s[has_scale, 0], np.abs(scales[has_scale]))
    return segment


def _lacks_height(segment: LogSegment) -> bool:
    return segment.build_resampler()(np.empty(0)).height_from == NO_HEIGHT_SOURCE


def _estimate_camera_motion(
    segment: LogSegment, camera: Camera, point_matches: Sequence[PointMatches], times_s: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each pair's translation in units of the height, and the part of its rotation that the log lacks."""
    poses = segment.build_trajectory().resample_at(times_s.ravel())
    angles_rad = poses.angles_rad if poses.view_rad is None else poses.view_rad
    yaw_weight = 0 if "heading" in segment.assumptions else 1
    rotations = compute_world_from_body_batch(angles_rad * (1, 1, yaw_weight))
    shape = (2 * len(point_matches), -1) if point_matches else (0, 1)
    points = np.reshape([(matches.before, matches.after) for matches in point_matches], shape)
    camera_rays = np.stack([points.real, points.imag, np.ones(points.shape)], axis=1)
    world_rays = rotations @ adapt_camera_to_gimbal(poses, camera).ray_from_body.T @ camera_rays
    ground_points = (world_rays[:, 0] + 1j * world_rays[:, 1]) * (1 / np.maximum(world_rays[:, 2], MIN_RAY_DESCENT))
    centroids = ground_points.mean(axis=1)
    offsets = ground_points - centroids[:, None]
    before = offsets[::2]
    after = offsets[1::2]
    similarity = (before * after.conj()).sum(axis=1) * (1 / (np.abs(after) ** 2).sum(axis=1))
    return centroids[::2] - similarity * centroids[1::2], np.angle(similarity)


def _fit_complex_scales(times_s: np.ndarray, travel_m: np.ndarray, translations: np.ndarray) -> np.ndarray:
    """Fit `travel_m = scale * translations` in a window around each pair, where scale = height * exp(heading * 1j).

    A window does not cross a break in tracking. The scale is NaN where the fit is unreliable.
    """
    start_times_s = times_s[:, 0]
    run_ids = np.cumsum(start_times_s > np.roll(times_s[:, 1], 1) + 1e-6)
    starts = np.maximum(
        np.searchsorted(start_times_s, start_times_s - WINDOW_RADIUS_S), np.searchsorted(run_ids, run_ids)
    )
    ends = np.minimum(
        np.searchsorted(start_times_s, start_times_s + WINDOW_RADIUS_S), np.searchsorted(run_ids, run_ids, "right")
    )

    def sum_windows(values: np.ndarray) -> np.ndarray:
        cumulative_sums = np.append(0, np.cumsum(values))
        return cast(np.ndarray, cumulative_sums[ends] - cumulative_sums[starts])

    cross_sums = sum_windows(travel_m * translations.conj())
    translation_squares = sum_windows(np.abs(translations) ** 2)
    travel_squares = sum_windows(np.abs(travel_m) ** 2)
    is_correlated = np.abs(cross_sums) ** 2 > MIN_CORRELATION**2 * translation_squares * travel_squares
    is_reliable = (sum_windows(np.abs(travel_m)) >= MIN_TRAVEL_M) & is_correlated
    return np.where(is_reliable, cross_sums / np.maximum(translation_squares, 1e-12), np.nan)


def _replace_heading(
    segment: LogSegment, times_s: np.ndarray, headings_rad: np.ndarray, rotations_rad: np.ndarray
) -> LogSegment:
    """`headings_rad` apply to each pair's first frame, and `rotations_rad` lead to its second."""
    pair_headings_rad = np.column_stack([headings_rad, headings_rad + rotations_rad])
    observed = TimeSeries.from_columns(times_s.ravel(), pair_headings_rad.ravel())
    at_s = segment.position.at_s
    if segment.position.period_s < MAX_RESAMPLED_PERIOD_S:
        # Resample evenly, so that the intervals of the slower source are not classified as gaps.
        start_s, end_s = segment.span_s
        in_span = (observed.at_s > start_s) & (observed.at_s < end_s)
        at_s = np.linspace(start_s, end_s, 2 * len(np.union1d(at_s, observed.at_s[in_span])))
    heading_rad = wrap_angles(np.interp(at_s, observed.at_s, np.unwrap(observed.values[:, 0])), math.tau)
    attitude = build_level_attitude(TimeSeries.from_columns(at_s, heading_rad))
    return replace(segment, attitude=attitude).add_assumption(
        "heading", "The log has no heading, so it was estimated from the ground's motion in the image."
    )


def _replace_height(segment: LogSegment, times_s: np.ndarray, heights_m: np.ndarray) -> LogSegment:
    """If the log has an altitude, only its offset is estimated, so that climbs without tracking are retained."""
    offsets_m = heights_m - segment.altitude.interpolate_at(times_s)[:, 0]
    if np.isfinite(offsets_m).any():
        heights = TimeSeries(segment.altitude.at_s, segment.altitude.values + np.nanmedian(offsets_m))
    else:
        heights = TimeSeries.from_columns(segment.position.at_s, np.interp(segment.position.at_s, times_s, heights_m))
    return replace(segment, above_home=heights).add_assumption(
        "height",
        "The log has no height above the ground, so it was estimated from the ground's motion in the image and the "
        f"rig's lens: about {np.median(heights_m):.1f} m.",
    )
