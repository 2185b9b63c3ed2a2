"""Combines the three kinds of evidence for a hazard: its appearance, its novelty to the model, and its movement."""

import math

import cv2
import numpy as np

from calibration.geometry.position import PositionNE, to_north_east
from edge.core.events import Corridor, Hazard, InferenceRequest
from edge.core.frame_scheduler import compute_frame_edges
from edge.core.hazard_scans import SCAN_MARGIN_M, ScanInterval
from edge.perception.ground_view import GroundView
from edge.perception.hazards.appearance import AppearanceDetector
from edge.perception.hazards.blobs import find_unknown_blobs
from edge.perception.hazards.motion import MotionDetector
from edge.perception.hazards.scan import Detection, GroundScan
from edge.perception.hazards.tracker import HazardTracker
from edge.perception.orthorectify import compute_pixel_from_grid, orthorectify_frame
from models.spray.cell_features import BLOCK_PX, CELL_SIZE_M, PIXEL_M


class HazardDetector:
    def __init__(self) -> None:
        self._appearance_detector = AppearanceDetector()
        self._motion_detector = MotionDetector()
        self._tracker = HazardTracker()
        self._interval = ScanInterval()

    def scan_view(self, frame: np.ndarray, view: GroundView, request: InferenceRequest) -> list[Hazard]:
        """Return the hazards that have changed, from the view of `frame` that a cell model has just described."""
        assert request.corridor
        exposed_s = request.frame.exposed_s
        if not (self._tracker.has_suspected_hazard or self._interval.is_scan_due(exposed_s, request.corridor)):
            return []
        self._interval.record_scan(exposed_s, request.corridor)
        model_scan = GroundScan(
            exposed_s,
            request.corridor.start_m,
            request.corridor.direction,
            view.raster,
            view.corner_m,
            view.cell_size_m,
            view.valid_mask,
        )
        unknown_blobs = find_unknown_blobs(model_scan, view.selection_mask, view.cell_views.embeddings)
        return self._scan_ground(_resample_scan(model_scan), frame, request, unknown_blobs)

    def scan_frame(self, frame: np.ndarray, request: InferenceRequest) -> list[Hazard]:
        """Return the hazards that have changed, for a model that does not orthorectify `frame` itself."""
        return self._scan_ground(_orthorectify_corridor(frame, request), frame, request, unknown_blobs=[])

    def _scan_ground(
        self, scan: GroundScan, frame: np.ndarray, request: InferenceRequest, unknown_blobs: list[Detection]
    ) -> list[Hazard]:
        assert request.corridor
        ahead = _crop_to_corridor(scan, request.corridor)
        if not ahead.valid_mask.size:
            return []
        objects = self._appearance_detector.find_objects(ahead, frame, request)
        moving = self._motion_detector.find_moving_objects(scan)
        detections = [*objects, *unknown_blobs, *(moving or [])]
        return self._tracker.update_tracks(ahead, request.frame.index, detections, moving is not None)


def _compute_cell_ranges(corridor: Corridor, corner_m: PositionNE) -> list[tuple[int, int]]:
    """Return the start and stop of the rows, and of the columns, that bound the corridor and its margins."""
    side_m = 1j * corridor.direction * (corridor.half_width_m + SCAN_MARGIN_M)
    corners = [
        (corridor.get_point(along_m) + offset_m - corner_m) / CELL_SIZE_M
        for along_m in corridor.visible_m
        for offset_m in (side_m, -side_m)
    ]
    return [(round(min(axis)), round(max(axis)) + 1) for axis in zip(*map(to_north_east, corners), strict=True)]


def _crop_to_corridor(scan: GroundScan, corridor: Corridor) -> GroundScan:
    """Remove the ground behind the nozzles, on which the network's time would be wasted."""
    rows, columns = (
        slice(max(start, 0), max(stop, 0)) for start, stop in _compute_cell_ranges(corridor, scan.corner_m)
    )
    return scan._replace(
        raster=scan.raster[
            rows.start * BLOCK_PX : rows.stop * BLOCK_PX, columns.start * BLOCK_PX : columns.stop * BLOCK_PX
        ],
        corner_m=scan.corner_m + complex(rows.start, columns.start) * CELL_SIZE_M,
        valid_mask=scan.valid_mask[rows, columns],
    )


def _resample_scan(scan: GroundScan) -> GroundScan:
    """Return `scan` at the object detector's scale, less any incomplete cells at its north and east edges."""
    if math.isclose(scan.cell_size_m, CELL_SIZE_M) and math.isclose(scan.pixel_size_m, PIXEL_M):
        return scan
    row_count, column_count = (int(count * scan.cell_size_m / CELL_SIZE_M + 1e-6) for count in scan.valid_mask.shape)
    raster = scan.raster
    scale = scan.pixel_size_m / PIXEL_M
    if not math.isclose(scale, 1):
        raster = cv2.resize(
            raster, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
        )
    centre_indices = ((np.arange(max(row_count, column_count)) + 0.5) * CELL_SIZE_M / scan.cell_size_m).astype(np.intp)
    return scan._replace(
        raster=raster[: row_count * BLOCK_PX, : column_count * BLOCK_PX],
        corner_m=scan.edge_m + CELL_SIZE_M * (0.5 + 0.5j),
        cell_size_m=CELL_SIZE_M,
        valid_mask=scan.valid_mask[centre_indices[:row_count, None], centre_indices[:column_count]],
    )


def _orthorectify_corridor(frame: np.ndarray, request: InferenceRequest) -> GroundScan:
    corridor = request.corridor
    pixel_from_ground = request.pixel_from_ground
    assert corridor and pixel_from_ground is not None
    rows, columns = (np.arange(start, stop) for start, stop in _compute_cell_ranges(corridor, 0j))
    valid_mask = np.ones((len(rows), len(columns)), bool)
    for a, b, c in compute_frame_edges(pixel_from_ground, (frame.shape[1], len(frame))):
        valid_mask &= (a * rows[:, None] + b * columns - (abs(a) + abs(b)) / 2) * CELL_SIZE_M + c >= 0
    corner_m = complex(rows[0], columns[0]) * CELL_SIZE_M
    first_pixel_m = corner_m - (CELL_SIZE_M - PIXEL_M) * (0.5 + 0.5j)
    pixel_from_raster = compute_pixel_from_grid(pixel_from_ground, first_pixel_m, PIXEL_M)
    raster = orthorectify_frame(
        frame, pixel_from_raster, len(rows) * BLOCK_PX, len(columns) * BLOCK_PX, request.lens, request.gains
    )
    return GroundScan(
        request.frame.exposed_s, corridor.start_m, corridor.direction, raster, corner_m, CELL_SIZE_M, valid_mask
    )
