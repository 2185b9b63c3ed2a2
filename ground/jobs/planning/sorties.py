"""The division of a plan into sorties that fit the tank, the battery and the autopilot's memory."""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import shapely

from calibration.geometry.position import PositionNE, to_xy
from edge.common.errors import InputError
from edge.config.job import Job
from edge.config.rig import Rig
from edge.core.margins import MAX_LATERAL_ACCELERATION_M_S2
from ground.jobs.planning.parameters import MissionParameters
from ground.jobs.planning.passes import LanePlan
from ground.jobs.planning.polylines import SprayPass
from ground.jobs.planning.terrain import Terrain

MAX_WAYPOINT_COUNT = 320  # two items each; the smaller ArduPilot boards store about 650 items
HOLD_S = 1  # without a hold, the aircraft cuts the corner
MIN_TURN_RAD = math.radians(1)
MIN_LEG_LENGTH_M = 0.05
MIN_SPLIT_LOAD_FRACTION = 0.1  # a pass is not split to use less of the tank than this
MAX_REUSE_DISTANCE_M = 100
SPLIT_SHRINK_FACTOR = 0.8
MAX_RELIEF_WITHOUT_RANGEFINDER_M = 1.0
# The time model, for ArduCopter's default limits.
JERK_DELAY_S = 2.5  # added to each leg that ends at a corner
VERTICAL_SPEED_M_S = 1.5
TAKEOFF_AND_LANDING_S = 35


class Waypoint(NamedTuple):
    position: PositionNE
    height_m: float  # above the ground, or with an elevation model above home
    is_transit: bool  # whether the valve stays closed on the leg to this waypoint
    is_corner: bool = True  # false for a waypoint that only follows the terrain
    hold_s: float = 0


@dataclass(frozen=True)
class Sortie:
    waypoints: list[Waypoint]
    pass_count: int
    area_m2: float
    volume_l: float  # 0 if neither the rate nor the flow is known
    duration_s: float

    @property
    def length_m(self) -> float:
        return sum(abs(end.position - start.position) for start, end in pairwise(self.waypoints))


class _Progress(NamedTuple):
    """A sortie's state after one of its passes."""

    spray_pass: SprayPass
    waypoints: list[Waypoint]  # of the approach to the pass, and of the pass
    waypoint_count: int  # this and the following are totals since take-off
    volume_l: float
    duration_s: float


def select_home(plan: LanePlan, job: Job, parameters: MissionParameters) -> PositionNE | None:
    """Return where the sorties start and end, or None if it is not stated and no exclusion is no-fly."""
    home = parameters.get_home_position(job)
    if home is None and plan.passes and not plan.airspace.no_fly_area.is_empty:
        return plan.passes[0].start
    return home


def plan_sorties(plan: LanePlan, job: Job, rig: Rig, parameters: MissionParameters) -> list[Sortie]:
    if not plan.passes:
        return []
    planner = _SortiePlanner(plan, job, rig, parameters)
    pending_passes = deque(plan.passes)
    sorties = []
    while pending_passes:
        sorties.append(planner.build_sortie(pending_passes))
    return sorties


class _SortiePlanner:
    def __init__(self, plan: LanePlan, job: Job, rig: Rig, parameters: MissionParameters) -> None:
        self._airspace = plan.airspace
        self._parameters = parameters
        self._transit_height_m = parameters.effective_transit_height_m
        self._home = select_home(plan, job, parameters)
        self._build_return = cache(self._build_uncached_return)
        self._last_return_path: list[PositionNE] = []
        self._terrain = None
        self._home_elevation_m = 0.0
        self._max_relief_m = math.inf if rig.spray.height_from == "rangefinder" else MAX_RELIEF_WITHOUT_RANGEFINDER_M
        if parameters.elevation_path:
            assert self._home is not None
            area = shapely.GeometryCollection([plan.airspace.outline, shapely.Point(to_xy(self._home))])
            self._terrain = Terrain(parameters.elevation_path, job.origin, area)
            self._home_elevation_m = float(self._terrain.sample_elevations_m(np.array([self._home]))[0])

    def build_sortie(self, pending_passes: deque[SprayPass]) -> Sortie:
        """Remove passes from the front of `pending_passes`. The rest of a pass that is split is put back."""
        steps: list[_Progress] = []
        while pending_passes:
            spray_pass = pending_passes.popleft()
            step, remainder = self._fit_pass(steps[-1] if steps else None, spray_pass)
            if step:
                steps.append(step)
            if remainder:
                pending_passes.appendleft(remainder)
                break
        if not steps:
            raise InputError(
                "No lane can be reached, sprayed and left within one sortie. "
                "Pass a longer --endurance or a larger --load, or take off nearer to the field."
            )
        while len(steps) > 1 and not self._can_return(steps[-1], is_exact=True):
            pending_passes.appendleft(steps.pop().spray_pass)
        last_step = steps[-1]
        return_waypoints = self._build_return(last_step.spray_pass.end)
        return Sortie(
            waypoints=self._add_holds([waypoint for step in steps for waypoint in step.waypoints] + return_waypoints),
            pass_count=len(steps),
            area_m2=sum(step.spray_pass.area_m2 for step in steps),
            volume_l=last_step.volume_l,
            duration_s=last_step.duration_s + self._estimate_duration_s([last_step.waypoints[-1], *return_waypoints]),
        )

    def _fit_pass(self, previous: _Progress | None, spray_pass: SprayPass) -> tuple[_Progress | None, SprayPass | None]:
        """Return the state after as much of `spray_pass` as fits the sortie, if any does, and the rest of the pass."""
        parameters = self._parameters
        run_up_m = parameters.run_up_m
        available_l = parameters.load_l - (previous.volume_l if previous else 0)
        split_m = math.inf
        if spray_pass.volume_l > available_l:
            if available_l < MIN_SPLIT_LOAD_FRACTION * parameters.load_l:
                return None, spray_pass
            split_m = spray_pass.stations_m[np.argmax(spray_pass.volumes_l.cumsum() > available_l)]
        approach = self._build_approach(previous.spray_pass.end if previous else None, spray_pass.start)
        while split_m > run_up_m:
            head = spray_pass if math.isinf(split_m) else spray_pass.extract_range(0, split_m, run_up_m)
            waypoints = approach + self._build_legs(head.points.tolist(), parameters.height_m, is_transit=False)
            duration_s = self._estimate_duration_s([*previous.waypoints[-1:], *waypoints] if previous else waypoints)
            step = _Progress(
                spray_pass=head,
                waypoints=waypoints,
                waypoint_count=len(waypoints) + (previous.waypoint_count if previous else 0),
                volume_l=head.volume_l + (previous.volume_l if previous else 0),
                duration_s=duration_s + (previous.duration_s if previous else TAKEOFF_AND_LANDING_S),
            )
            # Only a sortie's first pass cannot be removed later, should the return prove too long.
            is_tight = math.isfinite(parameters.endurance_s) or step.waypoint_count > MAX_WAYPOINT_COUNT / 2
            if self._can_return(step, is_exact=previous is None and is_tight):
                if math.isinf(split_m):
                    return step, None
                return step, spray_pass.extract_range(split_m, spray_pass.length_m, run_up_m)
            split_m = min(split_m, spray_pass.length_m - run_up_m) * SPLIT_SHRINK_FACTOR
        return None, spray_pass

    def _can_return(self, step: _Progress, is_exact: bool) -> bool:
        """Unless `is_exact`, the return is taken to be straight, which saves a search."""
        last_waypoint = step.waypoints[-1]
        if is_exact:
            waypoints = self._build_return(last_waypoint.position)
        else:
            waypoints = [] if self._home is None else [last_waypoint._replace(position=self._home)]
        duration_s = step.duration_s + self._estimate_duration_s([last_waypoint, *waypoints])
        return duration_s <= self._parameters.endurance_s and step.waypoint_count + len(waypoints) <= MAX_WAYPOINT_COUNT

    def _build_approach(self, start: PositionNE | None, end: PositionNE) -> list[Waypoint]:
        """Return the waypoints to the start of a pass from the end of another, or from take-off if `start` is None."""
        height_m = self._parameters.height_m
        if start is None:
            home = end if self._home is None else self._home
            return self._build_transit(self._find_outbound_path(home, end)) + self._change_height(
                end, self._transit_height_m, height_m
            )
        if self._airspace.find_region(start) == self._airspace.find_region(end):
            return self._build_legs(self._find_path(start, end), height_m, is_transit=True)
        waypoints = self._build_transit(self._find_path(start, end)) + self._change_height(
            end, self._transit_height_m, height_m
        )
        return waypoints[1:] if height_m == self._transit_height_m else waypoints

    def _build_uncached_return(self, start: PositionNE) -> list[Waypoint]:
        if self._home is None:
            return []
        self._last_return_path = self._find_path(start, self._home)
        waypoints = self._build_transit(self._last_return_path)
        return waypoints[1:] if self._parameters.height_m == self._transit_height_m else waypoints

    def _find_outbound_path(self, home: PositionNE, end: PositionNE) -> list[PositionNE]:
        """A sortie usually resumes where the last one ended, so most of that one's return is reused."""
        path = self._last_return_path[::-1]
        if not path or abs(path[-1] - end) > MAX_REUSE_DISTANCE_M:
            return self._find_path(home, end)
        while len(path) > 1 and abs(path[-1] - end) <= MAX_REUSE_DISTANCE_M:
            path.pop()
        return path[:-1] + self._find_path(path[-1], end)

    def _build_transit(self, path: list[PositionNE]) -> list[Waypoint]:
        """The first waypoint is above the start of `path`."""
        height_m = self._transit_height_m
        legs = self._build_legs(path, height_m, is_transit=True)
        return [self._build_waypoint(path[0], height_m), *legs]

    def _change_height(self, position: PositionNE, old_height_m: float, new_height_m: float) -> list[Waypoint]:
        return [] if old_height_m == new_height_m else [self._build_waypoint(position, new_height_m)]

    def _find_path(self, start: PositionNE, end: PositionNE) -> list[PositionNE]:
        path = self._airspace.find_path(start, end)
        if path is None:
            raise InputError("No route between two lanes avoids the no-fly exclusions. Try another --heading.")
        return path

    def _build_waypoint(self, position: PositionNE, height_m: float) -> Waypoint:
        if self._terrain:
            height_m += float(self._terrain.sample_elevations_m(np.array([position]))[0]) - self._home_elevation_m
        return Waypoint(position, height_m, is_transit=True)

    def _build_legs(self, path: Sequence[PositionNE], height_m: float, is_transit: bool) -> list[Waypoint]:
        """Return the waypoints after the first position of `path`, `height_m` above the ground."""
        waypoints = []
        for start, end in pairwise(path):
            if start == end:
                continue
            profile = self._terrain.compute_profile(start, end) if self._terrain else [(end, 0.0)]
            for count, (position, elevation_m) in enumerate(profile, 1):
                relief_m = elevation_m - self._home_elevation_m
                if not is_transit and abs(relief_m) > self._max_relief_m:
                    raise InputError(
                        f"The ground under a lane is {abs(relief_m):.1f} m above or below --home, so with "
                        "spray.height_from: home the drift would be computed for the wrong height. Use a rangefinder."
                    )
                is_corner = count == len(profile)
                waypoints.append(Waypoint(end if is_corner else position, height_m + relief_m, is_transit, is_corner))
        return waypoints

    def _estimate_duration_s(self, waypoints: Sequence[Waypoint]) -> float:
        speed_m_s = self._parameters.speed_m_s
        duration_s = 0.0
        for start, end in pairwise(waypoints):
            length_m = abs(end.position - start.position)
            duration_s += max(length_m / speed_m_s, abs(end.height_m - start.height_m) / VERTICAL_SPEED_M_S)
            if end.is_corner:
                peak_speed_m_s = min(speed_m_s, math.sqrt(MAX_LATERAL_ACCELERATION_M_S2 * length_m))
                duration_s += peak_speed_m_s / MAX_LATERAL_ACCELERATION_M_S2 + JERK_DELAY_S
        return duration_s

    def _add_holds(self, waypoints: list[Waypoint]) -> list[Waypoint]:
        """Hold before each pass, at the last waypoint, and at each corner that cannot be cut inside the airspace.

        The autopilot blends the braking on one leg with the acceleration on the next, so a cut corner lies inside the
        triangle that those two distances span.
        """
        positions = np.array([waypoint.position for waypoint in waypoints])
        arms = np.array([np.append(positions[0], positions[:-1]), np.append(positions[1:], positions[-1])]) - positions
        lengths_m = np.abs(arms)
        max_arm_m = self._parameters.run_up_m + self._parameters.speed_m_s * JERK_DELAY_S
        arms *= np.minimum(lengths_m, max_arm_m) / np.maximum(lengths_m, MIN_LEG_LENGTH_M)
        is_turn = (lengths_m > MIN_LEG_LENGTH_M).all(axis=0) & (
            np.abs(np.angle(-arms[1] * arms[0].conj())) > MIN_TURN_RAD
        )
        has_hold = is_turn & ~self._airspace.contains_triangles(np.stack([positions, *(positions + arms)], axis=1))
        has_hold[:-1] |= np.array([start.is_transit and not end.is_transit for start, end in pairwise(waypoints)])
        has_hold[-1] = self._home is not None
        return [
            waypoint._replace(hold_s=HOLD_S) if is_held else waypoint
            for waypoint, is_held in zip(waypoints, has_hold.tolist(), strict=True)
        ]
