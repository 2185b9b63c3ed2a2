"""Checks of the mission that is loaded in the autopilot: its field, and the conditions in which it flies."""

import cmath
import math
from collections.abc import Sequence
from itertools import pairwise
from statistics import median_low

from calibration.geometry.geodesy import LocalFrame
from calibration.geometry.position import PositionNE, VelocityNE, to_xy
from edge.config.job import Job
from edge.config.rig import Rig
from edge.core.status import CoreStatus
from edge.job.flight_clearance import compute_aircraft_radius_m
from edge.preflight.envelope import FlightConditions, find_min_visible_height_m
from edge.preflight.result import NOT_TESTED, PASS, CheckResult
from firmware_bridge.framing import mavlink
from firmware_bridge.mission import MissionCommand, is_transit_leg
from firmware_bridge.mission_speed import get_horizontal_speed

WAYPOINT_COMMANDS = (mavlink.MAV_CMD_NAV_WAYPOINT, mavlink.MAV_CMD_NAV_SPLINE_WAYPOINT)
# The frames whose altitude approximates the height above ground.
HEIGHT_FRAMES = (
    mavlink.MAV_FRAME_GLOBAL_RELATIVE_ALT,
    mavlink.MAV_FRAME_GLOBAL_RELATIVE_ALT_INT,
    mavlink.MAV_FRAME_GLOBAL_TERRAIN_ALT,
    mavlink.MAV_FRAME_GLOBAL_TERRAIN_ALT_INT,
)
FIELD_BUFFER_M = 3.0  # the aircraft flies upwind of its liquid, so a lane can lie just outside the field
MIN_OVERLAP_FRACTION = 0.25


def get_waypoints(items: Sequence[MissionCommand]) -> list[MissionCommand]:
    """Return the waypoints that have a position. Latitude and longitude of 0 mean the current position."""
    return [item for item in items if item.command in WAYPOINT_COMMANDS and (item.lat_deg or item.lon_deg)]


def get_spray_waypoints(items: Sequence[MissionCommand]) -> list[MissionCommand]:
    """Return the waypoints that do not end a transit leg."""
    return get_waypoints([item for seq, item in enumerate(items) if not is_transit_leg(items, seq)])


def _compute_lanes(items: Sequence[MissionCommand], origin: LocalFrame) -> list[tuple[PositionNE, PositionNE]]:
    """Return the start and end of each spray leg in metres from `origin`.

    `job mission` marks its transit legs. Version 0.1 held at the start of each lane and nowhere else. In any other
    mission, every leg counts.
    """
    seqs = [seq for seq, item in enumerate(items) if get_waypoints([item])]
    waypoints = [items[seq] for seq in seqs]
    positions = [origin.to_position(waypoint.lat_deg, waypoint.lon_deg) for waypoint in waypoints]
    legs = list(pairwise(positions))
    if any(is_transit_leg(items, seq) for seq in seqs):
        return [leg for leg, seq in zip(legs, seqs[1:], strict=True) if not is_transit_leg(items, seq)]
    holds_at_lane_starts = all((waypoint.params[0] > 0) == (index % 2 == 0) for index, waypoint in enumerate(waypoints))
    return legs[::2] if holds_at_lane_starts else legs


def check_mission_field(rig: Rig, job: Job, items: Sequence[MissionCommand]) -> CheckResult:
    """Fail unless a substantial part of the mission is over the job's field, or it covers a substantial part of it.

    The second case admits one mission over several fields. Turns over a neighbouring field satisfy neither.
    """
    import shapely  # loaded only for a job

    lanes = _compute_lanes(items, job.origin)
    lines = [shapely.LineString([to_xy(start), to_xy(end)]) for start, end in lanes if start != end]
    if not lines:
        return CheckResult(
            "mission field", NOT_TESTED, "The autopilot has no mission with lanes. Upload it, and check again."
        )
    field = shapely.from_wkt(job.field_wkt)
    total_length_m = float(shapely.length(lines).sum())
    inside_length_m = float(shapely.length(shapely.intersection(lines, field.buffer(FIELD_BUFFER_M))).sum())
    route_fraction = inside_length_m / total_length_m
    field_fraction = inside_length_m * rig.nozzle.swath_m / field.area
    detail = f"{route_fraction:.0%} of the mission's {total_length_m:,.0f} m of lanes is over the field of {job.name}."
    if not inside_length_m:
        detail += f" The nearest lane is {shapely.distance(lines, field).min():,.0f} m from it."
    return CheckResult.from_condition(
        "mission field",
        passed=max(route_fraction, field_fraction) >= MIN_OVERLAP_FRACTION,
        detail=detail,
        hint="The mission is for another field. Upload this job's mission, or pass the mission's job as --job.",
    )


def check_mission_route(rig: Rig, job: Job, items: Sequence[MissionCommand], status: CoreStatus) -> CheckResult:
    """Fail if the aircraft would touch a no-fly buffer, on the route from where it stands and back there."""
    import shapely  # loaded only for a job

    from edge.job.geometry import build_no_fly_area

    subject = "mission route"
    no_fly_area = build_no_fly_area(job)
    if no_fly_area.is_empty:
        return CheckResult(subject, PASS, "The job has no no-fly exclusion.")
    home = complex(status.pose.north_m, status.pose.east_m)
    if status.origin is None or not cmath.isfinite(home) or not get_waypoints(items):
        return CheckResult(subject, NOT_TESTED, "It needs the aircraft's position, and a mission in the autopilot.")
    home_deg = status.origin.to_lat_lon_deg(home)
    stops = [("the take-off position", home_deg)]
    for seq, item in enumerate(items, 1):
        if item.command == mavlink.MAV_CMD_NAV_RETURN_TO_LAUNCH:
            stops.append((f"item {seq} (RTL)", home_deg))
        elif item.command < mavlink.MAV_CMD_NAV_LAST and item.command != mavlink.MAV_CMD_NAV_TAKEOFF:
            stops += [(f"item {seq}", (item.lat_deg, item.lon_deg))] if item.lat_deg or item.lon_deg else []
    points = [to_xy(job.origin.to_position(*position_deg)) for _, position_deg in stops]
    distances_m = shapely.distance(shapely.linestrings(list(pairwise(points))), no_fly_area)
    nearest_leg = int(distances_m.argmin())
    radius_m = compute_aircraft_radius_m(rig)
    return CheckResult.from_condition(
        subject,
        passed=bool(distances_m[nearest_leg] >= radius_m),
        detail=f"The leg from {stops[nearest_leg][0]} to {stops[nearest_leg + 1][0]} is the nearest to a no-fly "
        f"buffer, at {distances_m[nearest_leg]:.1f} m.",
        hint=f"The aircraft needs {radius_m:.1f} m. Plan again with --home {home_deg[0]:.6f} {home_deg[1]:.6f}.",
    )


def derive_flight_conditions(
    rig: Rig, items: Sequence[MissionCommand], default_speed_m_s: float | None, wind: VelocityNE
) -> FlightConditions:
    """Return the mission's median height, highest spraying speed and lane headings.

    Without a speed item, the speed is the autopilot's `default_speed_m_s` if there is a mission, and otherwise the
    rig's cruise speed. Without a height, it is the lowest at which the camera sees the track. Without lanes, the
    heading is the worst.
    """
    waypoints = get_spray_waypoints(items)
    min_speed_m_s, max_speed_m_s = rig.spray.speed_m_s
    speeds_m_s = [
        speed for speed in map(get_horizontal_speed, items) if speed and min_speed_m_s <= speed <= max_speed_m_s
    ]
    fallback_speed_m_s = default_speed_m_s if waypoints and default_speed_m_s else rig.spray.cruise_speed_m_s
    speed_m_s = max(speeds_m_s, default=fallback_speed_m_s)
    headings_rad = _compute_lane_headings_rad(items)
    heights_m = [item.height_m for item in waypoints if item.frame in HEIGHT_FRAMES and item.height_m > 0]
    min_height_m, max_height_m = rig.spray.height_m
    # Heights above home that follow an elevation model can lie far outside the rig's range.
    if heights_m and (len(set(heights_m)) == 1 or min_height_m <= median_low(heights_m) <= max_height_m):
        return FlightConditions(median_low(heights_m), speed_m_s, wind, headings_rad)
    visible_height_m = find_min_visible_height_m(rig, FlightConditions(max_height_m, speed_m_s, wind, headings_rad))
    return FlightConditions(visible_height_m or max_height_m, speed_m_s, wind, headings_rad)


def _compute_lane_headings_rad(items: Sequence[MissionCommand]) -> tuple[float | None, ...]:
    """Return both directions of the lanes' dominant axis, or `(None,)` if they have none."""
    waypoints = get_waypoints(items)
    if not waypoints:
        return (None,)
    lanes = _compute_lanes(items, LocalFrame(waypoints[0].lat_deg, waypoints[0].lon_deg))
    vectors = [end - start for start, end in lanes]
    # Doubling each angle makes opposite directions add up and perpendicular ones cancel.
    axis_sum = sum(cmath.rect(abs(vector), 2 * cmath.phase(vector)) for vector in vectors)
    if abs(axis_sum) <= sum(map(abs, vectors)) / 2:
        return (None,)
    heading_rad = cmath.phase(axis_sum) / 2
    return heading_rad, heading_rad + math.pi
