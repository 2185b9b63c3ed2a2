"""How often frames are scanned for people, animals and vehicles."""

import math

from calibration.geometry.camera import Camera
from edge.config.rig import Nozzle
from edge.core.events import Corridor, Frame, InferenceRequest
from edge.core.frame_scheduler import MIN_CAMERA_HEIGHT_M, compute_corridor, compute_pixel_from_terrain
from edge.core.pose import Pose

SCAN_MARGIN_M = 0.8  # of ground on each side of the corridor
SCANS_PER_VISIBLE_RANGE = 10
MIN_SCAN_SPACING_M = 0.25
MAX_SCAN_INTERVAL_S = 0.3


class ScanInterval:
    """Spaces scans by the distance flown, so that each point of the track is scanned several times."""

    def __init__(self) -> None:
        self._scanned_s = -math.inf
        self._scanned_m = 0j

    def is_scan_due(self, exposed_s: float, corridor: Corridor) -> bool:
        spacing_m = max(corridor.visible_m[1] / SCANS_PER_VISIBLE_RANGE, MIN_SCAN_SPACING_M)
        is_recent = exposed_s - self._scanned_s < MAX_SCAN_INTERVAL_S
        return not (is_recent and abs(corridor.start_m - self._scanned_m) < spacing_m)

    def record_scan(self, exposed_s: float, corridor: Corridor) -> None:
        self._scanned_s = exposed_s
        self._scanned_m = corridor.start_m


class ScanScheduler:
    """Requests scans between the few frames that the `paper` profile classifies."""

    def __init__(self, boom: Nozzle, camera: Camera, max_height_m: float) -> None:
        self._boom = boom
        self._camera = camera
        self._max_height_m = max_height_m
        self._interval = ScanInterval()

    def build_request(self, frame: Frame, pose: Pose, drift: complex) -> InferenceRequest | None:
        """`pose` is that at the frame's exposure. Return None if the frame is not to be scanned."""
        is_pose_finite = math.isfinite(pose.north_m + pose.tilt_deg + sum(frame.view_rad or ()))
        if not (is_pose_finite and MIN_CAMERA_HEIGHT_M < pose.height_m < self._max_height_m):
            return None
        camera = self._camera
        pixel_from_ground = compute_pixel_from_terrain(camera, pose, frame.view_rad)
        corridor = compute_corridor(self._boom, camera, pose, drift, pixel_from_ground)
        if corridor is None or not self._interval.is_scan_due(frame.exposed_s, corridor):
            return None
        self._interval.record_scan(frame.exposed_s, corridor)
        return InferenceRequest(
            frame, False, False, pixel_from_ground, corridor, camera.lens, camera.gains_bgr, scans_hazards=True
        )
