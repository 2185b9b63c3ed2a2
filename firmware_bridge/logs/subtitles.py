"""A drone's subtitle files, read as a log on the clock of their video."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from firmware_bridge.errors import LinkError
from firmware_bridge.logs.derived import METRES_PER_DEGREE, assume_stabilised_camera, complete_segments
from firmware_bridge.logs.log import FlightLog, LogSegment, build_position_series
from firmware_bridge.logs.rotations import build_view_series, convert_euler_to_quaternions
from firmware_bridge.logs.subtitle_parser import SubtitleCues
from firmware_bridge.logs.subtitle_sources import read_subtitle_text
from firmware_bridge.logs.time_series import TimeSeries, wrap_angles

MAX_GPS_INTERVAL_S = 1.5  # a position that repeats for longer is a hover, and not a GPS slower than the camera
SMOOTHING_WINDOW_S = 0.4
SMOOTHING_S_PER_M = 0.6  # per metre of rounding step, so that the window spans several steps at a working speed
COARSE_ROUNDING_M = 2
MAX_SPEED_M_S = 100.0
STEPS_PER_DEGREE = 10**3, 3600, 10**4, 36_000, 10**5, 360_000, 10**6  # of decimal degrees, and of arcseconds
MAX_STEPS_PER_DEGREE = 10**7


def read_subtitles(parts: Sequence[tuple[Path, float]]) -> FlightLog:
    """Read `parts`, each a subtitle file or a video with a subtitle track, and its start time in the recording."""
    files = [_read_cues(path) for path, _ in parts]
    at_s = np.concatenate([cues.at_s + start_s for cues, (_, start_s) in zip(files, parts, strict=True)])
    file_positions = [cues.parse_positions() for cues in files]
    lat_lon_deg = np.concatenate([positions.lat_lon_deg for positions in file_positions])
    lat_deg, lon_deg = np.where(lat_lon_deg == 0, np.nan, lat_lon_deg).T
    fixes = _remove_outliers(build_position_series(at_s, lat_deg, lon_deg))

    def smooth_values(values: np.ndarray) -> TimeSeries:
        return TimeSeries.from_columns(at_s, values).select_finite().apply_moving_average(SMOOTHING_WINDOW_S)

    heights_m = np.concatenate([cues.parse_heights_m() for cues in files])
    altitudes_m = np.concatenate([cues.parse_field("abs_alt", "altitude") for cues in files])
    if np.array_equal(heights_m, altitudes_m, equal_nan=True):  # SIYI repeats the altitude as rel_alt
        heights_m[:] = np.nan
    attitude_rad = np.concatenate([cues.parse_angles_rad(letter="f", prefix="drone", title="drone") for cues in files])
    gimbal_rad = np.concatenate([cues.parse_angles_rad(letter="g", prefix="gb", title="gimbal") for cues in files])
    if files[0].has_relative_gimbal_yaw or not np.nan_to_num(gimbal_rad).any():  # angles that are always 0 are unset
        gimbal_rad[:] = np.nan
    attitude = TimeSeries.from_columns(at_s, attitude_rad).select_finite()
    segment = LogSegment(
        position=fixes,
        above_home=smooth_values(heights_m),
        attitude=attitude,
        view=build_view_series(
            at_s, convert_euler_to_quaternions(gimbal_rad), is_yaw_relative=False, attitude=attitude
        ),
        altitude=smooth_values(altitudes_m),
    )
    segment = assume_stabilised_camera(segment)
    first_axis = file_positions[0].assumed_first_axis
    if first_axis:
        message = f"The subtitles were assumed to give the {first_axis} first, as others of their dialect do."
        segment = segment.add_assumption("order", message)
    cue_times = TimeSeries.from_columns(at_s, at_s)
    duration_s = float(np.ptp(cue_times.at_s)) + cue_times.period_s if len(cue_times) > 1 else 0.0
    first_date = files[0].first_date
    metadata = {
        "cues": len(at_s),
        "cues_without_position": int(np.isin(at_s, fixes.at_s, invert=True).sum()),
        "camera_clock": str(first_date) if first_date else None,
    }
    return FlightLog(parts[0][0], "srt", complete_segments(_smooth_positions(segment)), duration_s, metadata=metadata)


def _read_cues(path: Path) -> SubtitleCues:
    cues = SubtitleCues(read_subtitle_text(path))
    if not len(cues.at_s):
        raise LinkError(f"Subtitle file {path} has no timed cue: it is empty, truncated or not text. Copy it again.")
    return cues


def _remove_outliers(fixes: TimeSeries) -> TimeSeries:
    """Remove each position that is implausibly far from both of its neighbours."""
    distances_m = np.hypot(*wrap_angles(np.diff(fixes.values, axis=0), 360).T) * METRES_PER_DEGREE
    is_jump = distances_m > MAX_SPEED_M_S * (np.diff(fixes.at_s) + 1)
    if len(is_jump) < 2:
        return fixes
    # An end point has one neighbour. It is the outlier unless that neighbour also jumps on its other side.
    has_jump_before = np.append(not is_jump[1], is_jump)
    has_jump_after = np.append(is_jump, not is_jump[-2])
    return fixes.select_samples(~(has_jump_before & has_jump_after))


def _smooth_positions(segment: LogSegment) -> LogSegment:
    """Cameras round positions, some to 11 m, and repeat each fix in every frame until the next."""
    fixes = segment.position
    if len(fixes) < 3:
        return segment
    rounding_step_m = METRES_PER_DEGREE / _count_steps_per_degree(fixes.values)
    is_coarse = rounding_step_m >= COARSE_ROUNDING_M
    degrees = np.unwrap(fixes.values, period=360, axis=0)
    if not is_coarse:
        change_times_s = fixes.select_changes().at_s
        age_s = fixes.at_s - change_times_s[np.searchsorted(change_times_s, fixes.at_s, "right") - 1]
        is_current = (age_s == 0) | (age_s > MAX_GPS_INTERVAL_S)
        columns = [np.interp(fixes.at_s, fixes.at_s[is_current], column[is_current]) for column in degrees.T]
        degrees = np.column_stack(columns)
    window_s = SMOOTHING_WINDOW_S + SMOOTHING_S_PER_M * rounding_step_m
    smoothed = TimeSeries(fixes.at_s, degrees).apply_moving_average(window_s).apply_moving_average(window_s)
    nominal_step_m = float(f"{rounding_step_m:.0e}")
    return replace(segment, position=TimeSeries(fixes.at_s, wrap_angles(smoothed.values, 360))).add_assumption(
        "rounding" if is_coarse else "smoothing",
        f"Positions are rounded to about {nominal_step_m:g} m, and were smoothed over {window_s:.1f} s.",
    )


def _count_steps_per_degree(values_deg: np.ndarray) -> int:
    """Return the coarsest resolution that represents all of `values_deg`."""
    for step_count in STEPS_PER_DEGREE:
        if np.abs(values_deg - (values_deg * step_count).round() / step_count).max() < 1e-9:
            return step_count
    return MAX_STEPS_PER_DEGREE
