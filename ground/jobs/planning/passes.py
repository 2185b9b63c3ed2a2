"""The passes over a job's untreated ground, as the aircraft's tracks in flight order."""

import cmath
import math
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from calibration.geometry.position import PositionNE, to_xy
from edge.common.errors import InputError
from edge.config.rig import Rig
from edge.core.downwind_buffer import build_buffer_area
from edge.core.envelope import MarginParts, compute_margin_parts
from edge.core.impact_point import Ballistics
from edge.core.pose import Pose
from edge.job.flight_clearance import compute_flight_clearance_m
from ground.jobs.coverage_status import CoverageStatus
from ground.jobs.planning import headland
from ground.jobs.planning.airspace import MIN_PIECE_LENGTH_M, Airspace
from ground.jobs.planning.estimate import SprayEstimator, clear_swath
from ground.jobs.planning.fill import generate_fill_lines
from ground.jobs.planning.lanes import Lane, generate_lanes, generate_lanes_at_offsets
from ground.jobs.planning.parameters import MissionParameters, validate_mission_parameters
from ground.jobs.planning.polylines import (
    SprayPass,
    compute_directions,
    compute_stations_m,
    extend_polyline,
    slice_polyline,
    to_positions,
)
from ground.jobs.planning.rows import find_row_lanes
from ground.jobs.planning.tour import order_passes

TRACKING_ERROR_M = 0.15
MAX_PASS_COUNT = 20_000
MAX_GAP_RUN_UPS = 3  # a lane is split at a longer gap between its targets
MAX_HEADLAND_LENGTH_RATIO = 1.1  # of the route with a headland to the route without
MIN_HEADLAND_AREA_RATIO = 1.015  # a headland that treats this much more is flown whatever its length
NEGLIGIBLE_HEADLAND_FRACTION = 0.03  # of the route; below it, the route without a headland is not computed
MIN_FILL_FRACTION = 0.005  # of the ground that the job may spray: the least that a fill pass adds
MIN_FILL_LENGTH_M = 2.0  # the same, as a length of the whole swath
MIN_REGION_FRACTION = 0.05  # a region with less of the largest one's ground is not chosen for being nearest to home


@dataclass(frozen=True)
class LanePlan:
    passes: list[SprayPass]  # the aircraft's tracks in flight order, including the run-ups
    headland_pass_count: int  # the first passes
    fill_pass_count: int  # the last passes
    airspace: Airspace
    lane_headings_rad: tuple[float, float]
    margin_parts: MarginParts
    treated_area_m2: float
    downwind_area_m2: float  # untreated, and left for another wind
    separated_area_m2: float  # untreated, beyond a no-fly area that divides the field
    unreachable_area_m2: float  # untreated, but within the margin, too narrow for a nozzle, or too near a stop

    @property
    def lanes(self) -> list[Lane]:
        """Each straight leg of each pass."""
        return [lane for spray_pass in self.passes for lane in pairwise(spray_pass.points.tolist())]

    @property
    def margin_m(self) -> float:
        return _compute_planning_margin_m(self.margin_parts)


def plan_lanes(coverage: CoverageStatus, rig: Rig, parameters: MissionParameters) -> LanePlan:
    """Plan passes over the untreated ground in `coverage`, which must have a job."""
    assert coverage.job
    validate_mission_parameters(rig, coverage.job, parameters)
    planner = _PassPlanner(coverage, rig, parameters)
    plan = planner.build_plan(has_headland=parameters.headland is not False and not parameters.follows_rows)
    length_m = _compute_direct_length_m(plan.passes)
    headland_length_m = _compute_direct_length_m(plan.passes[: plan.headland_pass_count])
    if parameters.headland or headland_length_m <= NEGLIGIBLE_HEADLAND_FRACTION * length_m:
        return plan
    plain_plan = planner.build_plan(has_headland=False)
    is_short = length_m <= MAX_HEADLAND_LENGTH_RATIO * _compute_direct_length_m(plain_plan.passes)
    is_needed = plan.treated_area_m2 >= MIN_HEADLAND_AREA_RATIO * plain_plan.treated_area_m2
    return plan if is_short or (is_needed and not plan.airspace.no_fly_area.is_empty) else plain_plan


class _PassPlanner:
    def __init__(self, coverage: CoverageStatus, rig: Rig, parameters: MissionParameters) -> None:
        job = coverage.job
        assert job
        grid = coverage.grid
        self._rig = rig
        self._parameters = parameters
        self._grid = grid
        self._swath_m = rig.nozzle.swath_m
        self._max_gap_m = MAX_GAP_RUN_UPS * parameters.run_up_m
        self._home = parameters.get_home_position(job)
        self._airspace = Airspace(job, compute_flight_clearance_m(rig), parameters.overrun_m, self._home)
        self._ballistics = Ballistics(rig)
        self._compute_impact_offset = cache(self._compute_uncached_impact_offset)

        self._heading_rad = _compute_long_axis_heading_rad(shapely.from_wkt(job.field_wkt))
        stated_heading_rad = None if parameters.heading_deg is None else math.radians(parameters.heading_deg)
        self._row_offsets_m = None
        if parameters.follows_rows:
            assert coverage.prescribed_l_ha is not None
            self._heading_rad, self._row_offsets_m = find_row_lanes(
                coverage.prescribed_l_ha > 0, grid, self._swath_m, stated_heading_rad
            )
        elif stated_heading_rad is not None:
            self._heading_rad = stated_heading_rad
        self._headings_rad = self._heading_rad, self._heading_rad + math.pi
        self._margin_parts = max(
            (
                compute_margin_parts(rig, parameters.height_m, parameters.speed_m_s, parameters.wind, heading_rad)
                for heading_rad in self._headings_rad
            ),
            key=_compute_planning_margin_m,
        )
        margin_m = _compute_planning_margin_m(self._margin_parts)

        allowed_area = shapely.from_wkt(job.allowed_wkt)
        allowed_mask = coverage.allowed_mask
        missed_mask = coverage.compute_missed_mask()
        if parameters.avoids_downwind_buffers and job.sensitive_areas:
            allowed_area = allowed_area.difference(build_buffer_area(job.sensitive_areas, [parameters.wind]))
            allowed_mask = grid.rasterize_area(allowed_area)
        self._untreated_mask = missed_mask & allowed_mask
        self._untreated_area_m2 = np.count_nonzero(self._untreated_mask) * grid.cell_size_m**2
        self._downwind_area_m2 = np.count_nonzero(missed_mask) * grid.cell_size_m**2 - self._untreated_area_m2
        self._target_area = allowed_area.buffer(-margin_m)
        self._target_mask = self._untreated_mask & grid.rasterize_area(self._target_area)
        sprayable_mask = allowed_mask if coverage.prescribed_l_ha is None else coverage.prescribed_l_ha > 0
        sprayable_area_m2 = np.count_nonzero(sprayable_mask & allowed_mask) * grid.cell_size_m**2
        self._min_fill_area_m2 = max(MIN_FILL_FRACTION * sprayable_area_m2, MIN_FILL_LENGTH_M * self._swath_m)
        self._estimator = SprayEstimator(
            job,
            rig,
            grid,
            allowed_mask,
            margin_m - TRACKING_ERROR_M,
            self._margin_parts.run_out_m,
            parameters.speed_m_s,
        )

    def build_plan(self, has_headland: bool) -> LanePlan:
        headland_passes, headland_mask = self._plan_headland() if has_headland else ([], np.False_)
        lane_passes = self._plan_straight_lanes(headland_mask)
        fill_passes = self._plan_fill(headland_mask, lane_passes)
        passes = headland_passes + lane_passes + fill_passes
        regions = [self._find_region(spray_pass) for spray_pass in passes]
        area_by_region_m2: dict[int, float] = defaultdict(float)
        for region, spray_pass in zip(regions, passes, strict=True):
            area_by_region_m2[region] += spray_pass.area_m2
        selected_regions = self._select_regions(area_by_region_m2)
        is_selected = iter([region in selected_regions for region in regions])
        headland_passes = [spray_pass for spray_pass in headland_passes if next(is_selected)]
        lane_passes = [spray_pass for spray_pass in lane_passes if next(is_selected)]
        fill_passes = [spray_pass for spray_pass in fill_passes if next(is_selected)]

        position = 0j if self._home is None else self._home
        headland_tracks = self._build_tracks(order_passes(headland_passes, position, self._airspace.is_visible))
        position = headland_tracks[-1].end if headland_tracks else position
        offsets_m = np.array([(lane.start / cmath.rect(1, self._heading_rad)).imag for lane in lane_passes])
        is_outermost = np.isclose(offsets_m, offsets_m.min(initial=np.inf)) | np.isclose(
            offsets_m, offsets_m.max(initial=-np.inf)
        )
        lane_tracks = self._build_tracks(order_passes(lane_passes, position, self._airspace.is_visible, is_outermost))
        position = lane_tracks[-1].end if lane_tracks else position
        fill_tracks = self._build_tracks(order_passes(fill_passes, position, self._airspace.is_visible))

        tracks = headland_tracks + lane_tracks + fill_tracks
        treated_area_m2 = min(sum(track.area_m2 for track in tracks), self._untreated_area_m2)
        separated_area_m2 = sum(
            area_m2 for region, area_m2 in area_by_region_m2.items() if region not in selected_regions
        )
        return LanePlan(
            passes=tracks,
            headland_pass_count=len(headland_tracks),
            fill_pass_count=len(fill_tracks),
            airspace=self._airspace,
            lane_headings_rad=self._headings_rad,
            margin_parts=self._margin_parts,
            treated_area_m2=treated_area_m2,
            downwind_area_m2=self._downwind_area_m2,
            separated_area_m2=separated_area_m2,
            unreachable_area_m2=max(self._untreated_area_m2 - treated_area_m2 - separated_area_m2, 0),
        )

    def _plan_headland(self) -> tuple[list[SprayPass], np.ndarray]:
        """Return the passes as lines on the ground, and the mask of the ground that they treat."""
        ring_area = headland.build_headland_ring(self._target_area, self._swath_m)
        lines = headland.generate_headland_lines(ring_area, self._swath_m, self._parameters.run_up_m)
        passes = [
            part
            for spray_pass in self._estimate_flyable_pieces(lines, self._untreated_mask)
            for part in headland.split_at_gaps(spray_pass, self._max_gap_m)
        ]
        if not passes:
            return [], np.zeros(self._grid.shape, bool)
        area = headland.build_headland_area(passes, ring_area, self._swath_m, self._grid.cell_size_m)
        return passes, self._grid.rasterize_area(area)

    def _plan_straight_lanes(self, headland_mask: np.ndarray | np.bool_) -> list[SprayPass]:
        mask = self._target_mask & ~headland_mask
        if not mask.any():
            return []
        layout = mask, self._grid, self._heading_rad, self._swath_m
        if self._row_offsets_m is None:
            lanes = generate_lanes(*layout, len(self._rig.nozzles), self._max_gap_m)
        else:
            lanes = generate_lanes_at_offsets(*layout, self._row_offsets_m, self._max_gap_m)
        if len(lanes) > MAX_PASS_COUNT:
            raise InputError(
                f"The job needs {len(lanes):,} lanes; the limit is {MAX_PASS_COUNT:,}. Divide the field into jobs."
            )
        return self._estimate_flyable_pieces([np.array(lane) for lane in lanes], self._untreated_mask & ~headland_mask)

    def _plan_fill(self, headland_mask: np.ndarray | np.bool_, lane_passes: list[SprayPass]) -> list[SprayPass]:
        parameters = self._parameters
        is_enabled = not self._airspace.no_fly_area.is_empty if parameters.headland is None else parameters.headland
        max_pass_area_m2 = self._swath_m * math.hypot(*self._grid.shape) * self._grid.cell_size_m
        # On a large field, no pass is long enough to add the least fraction.
        if not is_enabled or parameters.follows_rows or max_pass_area_m2 < 2 * self._min_fill_area_m2:
            return []
        untreated_mask = self._untreated_mask & ~headland_mask
        for spray_pass in lane_passes:
            clear_swath(untreated_mask, self._grid, spray_pass, self._swath_m)
        lines = generate_fill_lines(
            missed_mask=untreated_mask & self._target_mask,
            grid=self._grid,
            airspace=self._airspace,
            wind_offset=self._compute_impact_offset(0j),
            swath_m=self._swath_m,
            speed_m_s=parameters.speed_m_s,
            find_min_speeds_m_s=self._estimator.find_min_speeds_m_s,
            min_area_m2=self._min_fill_area_m2,
        )
        passes = []
        for line in lines:
            for spray_pass in self._estimate_flyable_pieces([line], untreated_mask):
                if spray_pass.area_m2 >= self._min_fill_area_m2:
                    passes.append(spray_pass)
                    clear_swath(untreated_mask, self._grid, spray_pass, self._swath_m)
        return passes

    def _estimate_flyable_pieces(self, lines: list[np.ndarray], untreated_mask: np.ndarray) -> list[SprayPass]:
        """Cut lines on the ground where the aircraft, upwind of them, would leave the airspace.

        Ground under several pieces counts for the first of them.
        """
        untreated_mask = untreated_mask.copy()
        # A whole swath would also clear the cells that it only touches, which belong to the next lane.
        cleared_width_m = max(self._swath_m - 2 * self._grid.cell_size_m, 0)
        wind_offset = self._compute_impact_offset(0j)
        run_up_m = self._parameters.run_up_m
        tracks = [extend_polyline(line, run_up_m) - wind_offset for line in lines]
        passes = []
        for line, ranges_m in zip(lines, self._airspace.clip_polylines(tracks), strict=True):
            length_m = compute_stations_m(line)[-1]
            for first_stop_m, last_stop_m in (np.reshape(ranges_m, (-1, 2)) - run_up_m).tolist():
                start_m = max(first_stop_m, 0)
                end_m = min(last_stop_m, length_m)
                if end_m - start_m < MIN_PIECE_LENGTH_M:
                    continue
                run_ups_m = start_m - first_stop_m, last_stop_m - end_m
                piece = slice_polyline(line, start_m, end_m)
                if spray_pass := self._estimator.estimate_pass(piece, untreated_mask, run_ups_m):
                    passes.append(spray_pass)
                    clear_swath(untreated_mask, self._grid, spray_pass, cleared_width_m)
        return passes

    def _find_region(self, spray_pass: SprayPass) -> int:
        region = self._airspace.find_region(spray_pass.start - self._compute_impact_offset(0j))
        assert region is not None
        return region

    def _select_regions(self, area_by_region_m2: dict[int, float]) -> set[int]:
        """Return one region in each part of the field: the nearest to home, or without home the largest.

        A route to the others would pass around the end of an obstacle outside the field, where it may not be mapped.
        """
        regions = self._airspace.regions
        selected_regions = []
        for part in shapely.get_parts(self._airspace.outline):
            candidates = [index for index in area_by_region_m2 if part.intersects(regions[index].point_on_surface())]
            candidates.sort(key=lambda index: -area_by_region_m2[index])
            if candidates and self._home is not None:
                min_area_m2 = MIN_REGION_FRACTION * area_by_region_m2[candidates[0]]
                home_point = shapely.Point(to_xy(self._home))
                candidates = [index for index in candidates if area_by_region_m2[index] >= min_area_m2]
                candidates.sort(key=lambda index: regions[index].distance(home_point))
            selected_regions += candidates[:1]
        if not selected_regions:
            return set()
        positions = {index: complex(to_positions(regions[index].point_on_surface())[0]) for index in selected_regions}
        origin = positions[max(positions, key=area_by_region_m2.__getitem__)] if self._home is None else self._home
        reachable_regions = {index for index in positions if self._airspace.find_path(origin, positions[index])}
        if not reachable_regions:
            raise InputError("No-fly exclusions separate --home from the field. Take off inside them.")
        return reachable_regions

    def _compute_uncached_impact_offset(self, direction: complex) -> PositionNE:
        """Return the vector from the aircraft to where the boom's liquid lands. A `direction` of 0 is a hover."""
        parameters = self._parameters
        velocity = direction * parameters.speed_m_s
        angles_rad = (0, 0, cmath.phase(direction))
        pose = Pose(0, 0, parameters.height_m, angles_rad, (velocity.real, velocity.imag, 0), (0, 0, 0))
        boom_offset = direction * complex(*self._rig.nozzle.offset_m[:2])
        return boom_offset + self._ballistics.compute_drift(pose, parameters.wind)

    def _build_tracks(self, passes: list[SprayPass]) -> list[SprayPass]:
        """Return the tracks from which liquid lands on `passes`, with run-ups, clipped to each pass's region."""
        run_up_m = self._parameters.run_up_m
        tracks = []
        for spray_pass in passes:
            directions = compute_directions(spray_pass.points).round(6).tolist()
            offsets = np.array([self._compute_impact_offset(direction) for direction in directions])
            vertex_offsets = (np.append(offsets, offsets[-1]) + np.append(offsets[0], offsets)) / 2
            points = extend_polyline(spray_pass.points - vertex_offsets, run_up_m)
            tracks.append(replace(spray_pass, points=points, stations_m=spray_pass.stations_m + run_up_m))
        clipped_tracks = []
        ranges_by_track = self._airspace.clip_polylines([track.points for track in tracks])
        for spray_pass, track, ranges_m in zip(passes, tracks, ranges_by_track, strict=True):
            if not ranges_m:
                continue
            first_m, last_m = track.stations_m[[0, -1]].tolist()
            overlaps_m = [min(end_m, last_m) - max(start_m, first_m) for start_m, end_m in ranges_m]
            piece = track.extract_range(*ranges_m[overlaps_m.index(max(overlaps_m))])
            if piece.area_m2 and self._airspace.find_region(piece.start) == self._find_region(spray_pass):
                clipped_tracks.append(piece)
        return clipped_tracks


def _compute_planning_margin_m(parts: MarginParts) -> float:
    """Return the distance from forbidden ground at which a closed nozzle opens despite tracking error."""
    return parts.side_m + parts.reopen_m + TRACKING_ERROR_M


def _compute_direct_length_m(passes: list[SprayPass]) -> float:
    """Return the length of `passes` with straight links between them."""
    link_length_m = sum(abs(following.start - previous.end) for previous, following in pairwise(passes))
    return link_length_m + sum(spray_pass.length_m for spray_pass in passes)


def _compute_long_axis_heading_rad(field: BaseGeometry) -> float:
    """Return the heading of the longer side of the field's minimum bounding rectangle."""
    east_m, north_m = np.diff(shapely.get_coordinates(field.oriented_envelope), axis=0).T
    side_index = np.hypot(north_m, east_m).argmax()
    return math.atan2(east_m[side_index], north_m[side_index])
