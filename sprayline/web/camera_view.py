"""The live picture. A frame is encoded only when a client asks, and once for all clients."""

import math
import threading
import time
from functools import lru_cache
from pathlib import Path
from typing import Literal, NamedTuple

import cv2
import numpy as np
import shapely

from calibration.geometry.camera import Camera
from calibration.geometry.lens import undistort_frame
from edge.common.errors import InputError
from edge.config.rig import Rig
from edge.core.crop_lookup import CELL_TIMEOUT_S
from edge.core.events import CropGrid
from edge.core.frame_scheduler import MIN_CAMERA_HEIGHT_M
from edge.job.directory import JobDirectory
from edge.perception.orthorectify import compute_pixel_from_grid
from edge.runtime.live_state import FlightSetup, LiveStatus
from sprayline.web.aircraft import Aircraft

VIEW_WIDTH_PX = 640
JPEG_QUALITY = 75
MIN_ENCODE_INTERVAL_S = 0.06
MAX_FRAME_AGE_S = 0.5
SPRAY_THRESHOLD = 0.5
SPRAY_BGR = 255, 150, 20
UNKNOWN_BGR = 220, 0, 220  # as on the Teach screen
HAZARD_BGR = 20, 30, 230
MIN_HAZARD_RADIUS_M = 0.6
UNIT_CIRCLE = np.exp(1j * np.linspace(0, math.tau, 24))
OVERLAY_OPACITY = 0.42

ViewName = Literal["spray", "focus"]


class CameraFrame(NamedTuple):
    image: np.ndarray  # a private copy
    frame_index: int
    exposed_s: float
    status: LiveStatus
    setup: FlightSetup


class EncodedFrame(NamedTuple):
    jpeg: bytes
    frame_index: int
    exposed_s: float
    encoded_s: float
    sharpness: float  # the variance of the Laplacian; 0 except in the focus view


class CameraView:
    def __init__(self, aircraft: Aircraft) -> None:
        self._aircraft = aircraft
        self._lock = threading.Lock()
        self._encoded: dict[ViewName, EncodedFrame] = {}

    def read_frame(self) -> CameraFrame | None:
        """Return the newest frame, or None if there is no recent one."""
        setup = self._aircraft.read_setup()
        status = self._aircraft.read_live_status()
        if not (setup and status and status.frame) or time.monotonic() - status.frame.exposed_s > MAX_FRAME_AGE_S:
            return None
        frames = self._aircraft.get_frames(setup.rig.camera.size_px)
        if frames is None:
            return None
        frame_index = status.frame.index
        image = frames.get_frame(frame_index).copy()
        if not frames.has_frame(frame_index):
            return None
        return CameraFrame(image, frame_index, status.frame.exposed_s, status, setup)

    def encode_view(self, view: ViewName) -> EncodedFrame | None:
        with self._lock:
            now_s = time.monotonic()
            encoded = self._encoded.get(view)
            if encoded and now_s - encoded.encoded_s < MIN_ENCODE_INTERVAL_S:
                return encoded
            frame = self.read_frame()
            if frame is None:
                return None
            image = _crop_centre(frame.image) if view == "focus" else _draw_spray_view(frame)
            sharpness = float(cv2.Laplacian(image[..., 1], cv2.CV_32F).var()) if view == "focus" else 0.0
            jpeg = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1].tobytes()
            self._encoded[view] = EncodedFrame(jpeg, frame.frame_index, frame.exposed_s, now_s, sharpness)
            return self._encoded[view]


def encode_snapshot(frame: CameraFrame) -> tuple[bytes, float | None]:
    """Return the frame as a PNG, and the metres that a pixel at its centre covers, or None without a height."""
    rig = frame.setup.rig
    camera = rig.camera.build_camera(*rig.camera.size_px)
    png = cv2.imencode(".png", undistort_frame(frame.image, camera.lens))[1].tobytes()
    pixel_from_ground = _compute_pixel_from_ground(camera, frame)
    if pixel_from_ground is None:
        return png, None
    centre_px = np.array([[[0.0, 0.0], [1.0, 0.0], [0.0, 1.0]]]) + np.array(rig.camera.size_px) / 2
    (corners_m,) = cv2.perspectiveTransform(centre_px, np.linalg.inv(pixel_from_ground))
    return png, math.sqrt(abs(np.linalg.det(corners_m[1:] - corners_m[0])))


def _crop_centre(image: np.ndarray) -> np.ndarray:
    """Focus can be judged only at the sensor's own resolution."""
    height_px, width_px = image.shape[:2]
    fraction = min(VIEW_WIDTH_PX / width_px, 1)
    left_px = round(width_px * (1 - fraction) / 2)
    top_px = round(height_px * (1 - fraction) / 2)
    return image[top_px : height_px - top_px, left_px : width_px - left_px]


def _build_view_camera(rig: Rig) -> Camera:
    width_px, height_px = rig.camera.size_px
    scale = min(VIEW_WIDTH_PX / width_px, 1)
    return rig.camera.build_camera(round(width_px * scale), round(height_px * scale))


def _compute_pixel_from_ground(camera: Camera, frame: CameraFrame) -> np.ndarray | None:
    """The core's pose is moved back to the frame's exposure along its velocity."""
    core = frame.status.core
    pose = core.pose
    elapsed_s = core.now_s - frame.exposed_s
    if not pose.height_m > MIN_CAMERA_HEIGHT_M:
        return None
    north_m = pose.north_m - pose.velocity_m_s[0] * elapsed_s
    east_m = pose.east_m - pose.velocity_m_s[1] * elapsed_s
    homography = camera.compute_pixel_from_ground(north_m, east_m, pose.height_m, pose.angles_rad)
    return homography if np.isfinite(homography).all() else None


def _draw_spray_view(frame: CameraFrame) -> np.ndarray:
    camera = _build_view_camera(frame.setup.rig)
    size_px = camera.width_px, camera.height_px
    image = undistort_frame(cv2.resize(frame.image, size_px, interpolation=cv2.INTER_LINEAR), camera.lens)
    pixel_from_ground = _compute_pixel_from_ground(camera, frame)
    if pixel_from_ground is not None:
        _draw_targets(image, frame, pixel_from_ground)
        _draw_hazards(image, frame, pixel_from_ground)
    return image


def _draw_hazards(image: np.ndarray, frame: CameraFrame, pixel_from_ground: np.ndarray) -> None:
    for hazard in frame.status.hazards:
        ring_m = hazard.position_m + max(hazard.radius_m, MIN_HAZARD_RADIUS_M) * UNIT_CIRCLE
        u, v, depth_m = pixel_from_ground @ np.array([ring_m.real, ring_m.imag, np.ones(len(ring_m))])
        if frame.exposed_s - hazard.exposed_s <= CELL_TIMEOUT_S and (depth_m > MIN_CAMERA_HEIGHT_M).all():
            ring_px = np.column_stack([u / depth_m, v / depth_m]).astype(np.int32)
            cv2.polylines(image, [ring_px], True, (255, 255, 255), 7, cv2.LINE_AA)
            cv2.polylines(image, [ring_px], True, HAZARD_BGR, 4, cv2.LINE_AA)


def _draw_targets(image: np.ndarray, frame: CameraFrame, pixel_from_ground: np.ndarray) -> None:
    size_px = image.shape[1], image.shape[0]
    result = frame.status.perception_result
    if result is None or frame.exposed_s - result.exposed_s > CELL_TIMEOUT_S:
        return
    if not isinstance(result, CropGrid):
        if result.spray:
            _tint_region(image, np.full(image.shape[:2], 255, np.uint8), SPRAY_BGR)
        return
    is_target = _find_targets(result, frame)
    is_unknown = (result.view_counts > 1) & ~result.is_in_distribution & ~is_target
    pixel_from_grid = compute_pixel_from_grid(pixel_from_ground, result.corner_m, result.cell_size_m)
    for cells, colour_bgr in ((is_unknown, UNKNOWN_BGR), (is_target, SPRAY_BGR)):
        if cells.any():
            mask = cv2.warpPerspective(cells.view(np.uint8) * np.uint8(255), pixel_from_grid, size_px)
            _tint_region(image, cv2.threshold(mask, 127, 255, cv2.THRESH_BINARY)[1], colour_bgr)


def _find_targets(grid: CropGrid, frame: CameraFrame) -> np.ndarray:
    """Return the cells that the model calls targets and the job allows. A margin may still skip them."""
    is_target: np.ndarray = grid.spray_scores >= SPRAY_THRESHOLD
    if frame.setup.job_path is None:
        return is_target
    try:
        allowed_area, sprays_everywhere = _load_allowed_area(frame.setup.job_path, frame.setup.load_id)
    except (InputError, OSError):  # the job is being replaced
        return np.zeros_like(is_target)
    is_target |= sprays_everywhere
    rows, columns = np.nonzero(is_target)
    east_m = grid.corner_m.imag + columns * grid.cell_size_m
    north_m = grid.corner_m.real + rows * grid.cell_size_m
    is_target[rows, columns] = shapely.contains_xy(allowed_area, east_m, north_m)
    return is_target


@lru_cache(maxsize=1)
def _load_allowed_area(job_path: Path, _load_id: str) -> tuple[shapely.Geometry, bool]:
    job = JobDirectory(job_path).job
    allowed_area = shapely.from_wkt(job.allowed_wkt)
    shapely.prepare(allowed_area)
    return allowed_area, job.spray == "everywhere"


def _tint_region(image: np.ndarray, mask: np.ndarray, colour_bgr: tuple[int, int, int]) -> None:
    """The outline keeps the region visible in sunlight, and without colour vision."""
    tint = np.column_stack([np.eye(3) * (1 - OVERLAY_OPACITY), np.array(colour_bgr) * OVERLAY_OPACITY])
    cv2.copyTo(cv2.transform(image, tint), mask, image)
    contours, _ = cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    cv2.drawContours(image, contours, -1, colour_bgr, 2, cv2.LINE_AA)
