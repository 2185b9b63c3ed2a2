"""Checks of a rig at a given height, speed and wind: the geofence margin, and the camera's view of the spray track.

`check` and `job mission` share them.
"""

import math
from dataclasses import dataclass, replace

from calibration.geometry.position import VelocityNE
from edge.config.rig import Rig
from edge.core.envelope import (
    MarginParts,
    compute_margin_parts,
    compute_required_range_m,
    find_min_tilt_deg,
    is_track_visible,
)
from edge.preflight.result import FAIL, PASS, CheckResult

HEIGHT_STEP_M = 0.5


@dataclass(frozen=True)
class FlightConditions:
    height_m: float
    speed_m_s: float
    wind: VelocityNE
    headings_rad: tuple[float | None, ...] = (None,)  # None stands for the worst of all headings

    def __str__(self) -> str:
        return f"{self.height_m:g} m and {self.speed_m_s:g} m/s in a wind of {abs(self.wind):.1f} m/s"


def format_margin_parts(parts: MarginParts) -> str:
    return (
        f"{parts.side_m:.2f} m from the swath's edge to the boundary (position error {parts.position_m:.2f}, "
        f"drift {parts.drift_m:.2f}, spray fan {parts.fan_m:.2f}, swerve {parts.swerve_m:.2f}), "
        f"plus {parts.run_out_m:.2f} m ahead for run-out and {parts.reopen_m:.2f} m to reopen."
    )


def report_margin(rig: Rig, conditions: FlightConditions) -> CheckResult:
    """Return the parts of the widest margin over `conditions.headings_rad`. The result always passes."""
    parts_by_heading = [
        compute_margin_parts(rig, conditions.height_m, conditions.speed_m_s, conditions.wind, heading_rad)
        for heading_rad in conditions.headings_rad
    ]
    widest_parts = max(parts_by_heading, key=lambda parts: parts.side_m)
    return CheckResult("margin", PASS, f"At {conditions}: {format_margin_parts(widest_parts)}")


def find_min_visible_height_m(rig: Rig, conditions: FlightConditions) -> float | None:
    """Return the lowest height in `spray.height_m` at which the track is in view, ignoring `conditions.height_m`."""
    min_height_m, max_height_m = rig.spray.height_m
    # The limits themselves are excluded: the height interlock would trip there.
    for step_index in range(1, math.ceil((max_height_m - min_height_m) / HEIGHT_STEP_M)):
        height_m = min_height_m + step_index * HEIGHT_STEP_M
        if _is_visible_on_all_headings(rig, replace(conditions, height_m=height_m)):
            return height_m
    return None


def recommend_tilt_deg(rig: Rig, conditions: FlightConditions) -> int | None:
    """Return the smallest camera tilt that shows enough ground ahead on all headings, or None if no tilt does."""
    tilts_deg = []
    for heading_rad in conditions.headings_rad:
        tilt_deg = find_min_tilt_deg(rig, conditions.height_m, conditions.speed_m_s, conditions.wind, heading_rad)
        if tilt_deg is None:
            return None
        tilts_deg.append(tilt_deg)
    return max(tilts_deg)


def check_camera_tilt(rig: Rig, conditions: FlightConditions) -> CheckResult:
    """Recommend a camera tilt for `conditions`. Fail if no tilt is sufficient. This needs no camera or autopilot."""
    tilt_deg = recommend_tilt_deg(rig, conditions)
    if tilt_deg is None:
        required_m = compute_required_range_m(rig, conditions.speed_m_s)
        return CheckResult(
            "camera tilt",
            FAIL,
            f"At {conditions}, no tilt shows the required {required_m:.1f} m of ground ahead. "
            "Fly higher or slower, or use a wider lens, a higher camera.fps or a faster valve.",
        )
    return CheckResult(
        "camera tilt", PASS, f"At {conditions}: {_format_tilt_recommendation(rig, conditions, tilt_deg)}"
    )


def _format_tilt_recommendation(rig: Rig, conditions: FlightConditions, tilt_deg: int) -> str:
    return (
        f"The recommended camera.tilt_deg is {tilt_deg} (the rig has {rig.camera.tilt_deg:g}), "
        f"to see {compute_required_range_m(rig, conditions.speed_m_s):.1f} m of ground ahead."
    )


def check_track_visibility(rig: Rig, conditions: FlightConditions) -> CheckResult:
    """Fail unless the camera sees where each nozzle's liquid will land, early enough to switch its valve."""
    tilt_deg = recommend_tilt_deg(rig, conditions)
    if _is_visible_on_all_headings(rig, conditions):
        detail = f"The camera sees the boom's track at {conditions}."
        if tilt_deg is not None and tilt_deg > rig.camera.tilt_deg:
            detail += f" {_format_tilt_recommendation(rig, conditions, tilt_deg)}"
        return CheckResult("camera view", PASS, detail)
    tilt_hint = "" if tilt_deg is None else f"tilt the camera forward to {tilt_deg} degrees, "
    min_height_m = find_min_visible_height_m(rig, conditions)
    height_hint = "" if min_height_m is None else f"fly at {min_height_m:g} m, "
    return CheckResult(
        "camera view",
        FAIL,
        f"The camera cannot see the boom's track in time at {conditions}, so that ground would not be sprayed. "
        f"To bring it into view, {height_hint}{tilt_hint}fly slower, or wait for less wind.",
    )


def _is_visible_on_all_headings(rig: Rig, conditions: FlightConditions) -> bool:
    return all(
        is_track_visible(rig, conditions.height_m, conditions.speed_m_s, conditions.wind, heading_rad)
        for heading_rad in conditions.headings_rad
    )
