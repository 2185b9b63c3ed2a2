"""Selects the frames that perception processes, and the region of ground in each."""

import cmath
import math
from dataclasses import replace

import numpy as np

from calibration.geometry.camera import Camera, Vector
from edge.config.rig import Nozzle, Rig
from edge.core.crop_lookup import find_cell
from edge.core.events import Corridor, CropGrid, Frame, InferenceRequest
from edge.core.perception_spec import PerceptionSpec
from edge.core.pose import Pose

GRADE_STRIDE = 20
MAX_CORRIDOR_LENGTH_M = 12.0
MAX_CORRIDOR_LENGTH_CELLS = 60  # bounds the cost and the memory of a model with small cells
# In an oblique view, crowns occlude what is behind them. Beyond the preferred range, ground is classified only where
# the speed requires it.
PREFERRED_RANGE_TO_HEIGHT_RATIO = 1.0
MAX_RANGE_TO_HEIGHT_RATIO = 2.0
VIEW_ACCUMULATION_S = 0.15  # for a cell to get its views from consecutive frames
HAZARD_RANGE_M = 1.5  # the default clearance, and the radius of a person
CANOPY_PLANE_FRACTION = 0.5  # of the canopy's height; a crown's outline in the frame is at about this height
SIDE_MARGIN_M = 0.5
EDGE_MARGIN_M = 0.3  # a cell must be wholly in the frame to count as a view
PERCEPTION_LATENCY_S = 0.05
URGENT_LOOKAHEAD_S = 0.15
# With less ground than this in view ahead, a hazard must be detected soon after it enters the frame.
SHORT_VISIBLE_RANGE_M = 3.0
MAX_HAZARD_VIEW_SPACING_M = 0.35
MIN_COURSE_SPEED_M_S = 0.2  # below it, the corridor follows the yaw
MIN_CAMERA_HEIGHT_M = 0.5


def compute_frame_edges(pixel_from_ground: np.ndarray, size_px: tuple[int, int]) -> list[list[float]]:
    """Return four lines (a, b, c). Ground is in the frame where a * north + b * east + c >= 0 for all of them."""
    u, v, depth = pixel_from_ground.tolist()
    right_px = size_px[0] - 1
    bottom_px = size_px[1] - 1
    return [u, v, [right_px * depth[i] - u[i] for i in range(3)], [bottom_px * depth[i] - v[i] for i in range(3)]]


def compute_pixel_from_terrain(camera: Camera, pose: Pose, view_rad: Vector | None) -> np.ndarray:
    """Return the homography from a plane that follows the slope, and passes through the middle of any tall canopy."""
    height_m = pose.height_m
    gradient = 0j
    terrain = pose.terrain
    if terrain:
        ground_m = terrain.compute_elevation_m(complex(pose.north_m, pose.east_m))
        plane_m = ground_m + CANOPY_PLANE_FRACTION * terrain.canopy_height_m
        # The lower limit applies when the aircraft descends beside the canopy that it has just crossed.
        height_m = max(pose.altitude_m - plane_m, height_m / 2)
        gradient = terrain.gradient
    return camera.compute_pixel_from_ground(pose.north_m, pose.east_m, height_m, pose.angles_rad, view_rad, gradient)


def _compute_max_range_m(boom: Nozzle, height_m: float, speed_m_s: float) -> float:
    """Return how far ahead ground is classified, if the frame extends that far."""
    lead_s = max(boom.open_delay_s, boom.close_delay_s) + PERCEPTION_LATENCY_S + VIEW_ACCUMULATION_S
    required_m = min(HAZARD_RANGE_M + speed_m_s * lead_s, 1 + MAX_RANGE_TO_HEIGHT_RATIO * height_m)
    return max(1 + PREFERRED_RANGE_TO_HEIGHT_RATIO * height_m, required_m)


def compute_corridor(
    boom: Nozzle, camera: Camera, pose: Pose, drift: complex, pixel_from_ground: np.ndarray
) -> Corridor | None:
    """Return the track on which liquid will land, or None if none of it is in the frame."""
    position, velocity = pose.compute_ground_track(boom.offset_m)
    start_m = position + drift
    is_moving = abs(velocity) > MIN_COURSE_SPEED_M_S
    bearing_rad = cmath.phase(velocity) if is_moving else pose.angles_rad[2]
    direction = cmath.rect(1, bearing_rad)
    near_dm = 0.0  # decimetres along the track
    far_dm = min(int(10 * _compute_max_range_m(boom, pose.height_m, abs(velocity))) - 1, MAX_CORRIDOR_LENGTH_M * 10)
    for a, b, c in compute_frame_edges(pixel_from_ground, (camera.width_px, camera.height_px)):
        intercept = a * start_m.real + b * start_m.imag + c
        slope = (a * direction.real + b * direction.imag) / 10
        if slope > 0:
            near_dm = max(near_dm, -intercept / slope)
        elif slope < 0:
            far_dm = min(far_dm, -intercept / slope)
        elif not intercept + slope >= 0:
            return None
    if not (near_dm <= far_dm and math.ceil(near_dm) <= far_dm and cmath.isfinite(start_m)):
        return None
    visible_m = math.ceil(near_dm) * 0.1, math.floor(far_dm) * 0.1
    return Corridor(start_m, direction, visible_m, boom.swath_m / 2 + SIDE_MARGIN_M)


def compute_max_corridor_length_m(cell_size_m: float) -> float:
    return min(MAX_CORRIDOR_LENGTH_M, MAX_CORRIDOR_LENGTH_CELLS * cell_size_m)


def limit_corridor_length(corridor: Corridor, cell_size_m: float) -> Corridor:
    """Return the part of `corridor` that is classified with cells of `cell_size_m`."""
    near_m, far_m = corridor.visible_m
    max_length_m = compute_max_corridor_length_m(cell_size_m)
    return corridor if far_m <= max_length_m else replace(corridor, visible_m=(min(near_m, max_length_m), max_length_m))


class FrameScheduler:
    """`paper` takes every `stride`th frame. `field` takes more where a cell would not get its views in time."""

    def __init__(self, rig: Rig, camera: Camera, spec: PerceptionSpec) -> None:
        self._boom = rig.nozzle
        self._camera = camera
        self._spec = spec
        self._uses_crop_grid = spec.profile == "field"
        self._detects_hazards = spec.detects_hazards and rig.spray.hazard_stop
        self._max_height_m = 2 * rig.spray.height_m[1]
        self._lead_s = max(rig.nozzle.open_delay_s, rig.nozzle.close_delay_s) + PERCEPTION_LATENCY_S
        self._previous_frame = Frame(-1, -math.inf)
        self._last_classified = Frame(-spec.stride, -math.inf)
        self._last_graded_index = -GRADE_STRIDE
        self._visible_range_m = 0.0

    def build_request(
        self, frame: Frame, pose: Pose, drift: complex, crop_grid: CropGrid | None
    ) -> InferenceRequest | None:
        """`pose` is that at the frame's exposure. Return None if the frame is to be skipped."""
        period_s = frame.exposed_s - self._previous_frame.exposed_s
        self._previous_frame = frame
        has_pose = (
            math.isfinite(pose.north_m + pose.tilt_deg)
            and MIN_CAMERA_HEIGHT_M < pose.height_m < self._max_height_m
            and math.isfinite(sum(frame.view_rad or ()))
        )
        classify = frame.index - self._last_classified.index >= self._spec.stride
        if self._uses_crop_grid:
            classify = has_pose and (classify or self._needs_extra_view(frame, period_s, pose, drift, crop_grid))
        grade_stride = GRADE_STRIDE + (self._spec.max_grade_delay_frames if classify else 0)
        grade = self._spec.has_grader and has_pose and frame.index - self._last_graded_index >= grade_stride
        if not (classify or grade):
            return None
        pixel_from_ground = corridor = None
        if has_pose:
            pixel_from_ground = compute_pixel_from_terrain(self._camera, pose, frame.view_rad)
            corridor = compute_corridor(self._boom, self._camera, pose, drift, pixel_from_ground)
            if corridor:
                corridor = limit_corridor_length(corridor, self._spec.cell_size_m)
        if classify:  # not for grading alone, so that adding a grader does not change the valve's timing
            self._visible_range_m = corridor.visible_m[1] - EDGE_MARGIN_M if corridor else 0.0
        if self._uses_crop_grid and corridor is None:
            return None
        if classify:
            self._last_classified = frame
        if grade:
            self._last_graded_index = frame.index
        camera = self._camera
        scans_hazards = classify and self._uses_crop_grid and self._detects_hazards
        return InferenceRequest(
            frame, classify, grade, pixel_from_ground, corridor, camera.lens, camera.gains_bgr, scans_hazards
        )

    def _needs_extra_view(
        self, frame: Frame, period_s: float, pose: Pose, drift: complex, crop_grid: CropGrid | None
    ) -> bool:
        position, velocity = pose.compute_ground_track(self._boom.offset_m)
        speed_m_s = max(abs(velocity), 0.01)
        in_view_s = self._visible_range_m / speed_m_s - self._lead_s
        # Consecutive frames are nearly identical, so they are taken only if the minimum view count needs them.
        view_count = self._spec.view_count
        if frame.index == self._last_classified.index + 1:
            view_count = self._spec.min_view_count or view_count
        next_interval_s = frame.exposed_s + period_s - self._last_classified.exposed_s
        if next_interval_s > in_view_s / view_count:
            return True
        has_short_view = self._detects_hazards and self._visible_range_m < SHORT_VISIBLE_RANGE_M
        if has_short_view and next_interval_s * speed_m_s > MAX_HAZARD_VIEW_SPACING_M:
            return True
        if crop_grid is None:
            return True
        # After a turn the track crosses ground that the regular interval has not covered.
        lookahead_s = self._lead_s + min(URGENT_LOOKAHEAD_S, in_view_s / self._spec.view_count)
        cell = find_cell(crop_grid, position + drift + velocity * lookahead_s)
        return cell is None or crop_grid.view_counts[cell] < self._spec.view_count - 1
