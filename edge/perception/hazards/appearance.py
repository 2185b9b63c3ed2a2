"""Objects that look like a person, an animal or a vehicle.

A small network proposes candidates on all of the scanned ground. It takes many shadows and holes in a canopy for
objects, so a larger network verifies each candidate on a sharper patch of the frame.
"""

from typing import NamedTuple

import cv2
import numpy as np

from calibration.geometry.position import PositionNE
from edge.core.events import InferenceRequest
from edge.core.frame_scheduler import compute_frame_edges
from edge.perception.hazards.blobs import build_detection, iterate_components
from edge.perception.hazards.scan import APPEARANCE, Detection, GroundScan
from edge.perception.orthorectify import compute_pixel_from_grid, orthorectify_frame
from models.spray.object_detector import detect_objects
from models.spray.object_verifier import PATCH_PIXEL_M, PATCH_SIDE_PX, compute_object_logit, load_verifier

CELL_PROBABILITY = 0.3  # above it, a cell belongs to a candidate
MIN_CANDIDATE_AREA_M2 = 0.03  # weighted by probability
MAX_BLANK_DEVIATION = 2.0  # of the pixels of one colour channel
MAX_OBJECT_SIDE_PX = 48  # a larger candidate is verified at a lower resolution
MAX_VERIFICATIONS_PER_SCAN = 6
CERTAIN_AREA_M2 = 4.0  # a candidate as large as a vehicle needs no verification
SAME_OBJECT_DISTANCE_M = 0.45  # between candidates of two scans
MIN_OBJECT_LOGIT = 1.3  # litter, and props in the holes of a canopy, score up to about this
STRENGTH_PER_LOGIT = 0.6
FOLLOWING_MARGIN = 1.0  # a candidate this near the threshold is verified in the next scan, even if it is not proposed
# A candidate this far below the threshold is not verified again for a time, unless it moves or grows.
REJECTION_MARGIN = 2.0
REJECTION_TIMEOUT_S = 0.7
REJECTION_GROWTH_RATIO = 2.5

_NEIGHBOURS = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
_CENTRAL_PIXELS = np.s_[12:-12, 12:-12]
_PATCH_COORDINATES_PX = np.arange(PATCH_SIDE_PX, dtype=np.float32)


class _Candidate(NamedTuple):
    area_m2: float
    centre_m: PositionNE  # weighted by probability
    side_m: float
    detection: Detection
    exposed_s: float


class AppearanceDetector:
    def __init__(self) -> None:
        self._rejected: list[_Candidate] = []
        self._followed: list[_Candidate] = []  # in the previous scan

    def find_objects(self, scan: GroundScan, frame: np.ndarray, request: InferenceRequest) -> list[Detection]:
        """`scan` is the ground ahead in `frame`, at the object detector's scale."""
        load_verifier()  # at the first scan, so that loading does not delay the first hazard
        if _is_blank(scan):
            return []
        # Cells that are partly in the frame are included, so that an object is seen as soon as it enters.
        extended_mask = cv2.dilate(scan.valid_mask.view(np.uint8), _NEIGHBOURS).view(bool)
        probabilities = detect_objects(scan.raster, extended_mask)
        self._rejected = [each for each in self._rejected if scan.exposed_s - each.exposed_s < REJECTION_TIMEOUT_S]
        candidates = [each for each in _list_candidates(scan, probabilities) if not self._was_rejected(each)]
        candidates.sort(key=lambda each: -each.area_m2)
        candidates = self._list_lost_candidates(scan, candidates) + candidates
        self._followed = []
        detections = []
        for index, candidate in enumerate(candidates):
            # Candidates beyond the limit may be the rest of a crowd, so they count as objects.
            if index >= MAX_VERIFICATIONS_PER_SCAN or candidate.area_m2 >= CERTAIN_AREA_M2:
                detections.append(candidate.detection._replace(strength=1))
                continue
            patch, is_in_frame = _extract_patch(frame, request, candidate)
            margin = compute_object_logit(patch, is_in_frame) - MIN_OBJECT_LOGIT
            if margin > -FOLLOWING_MARGIN:
                self._followed.append(candidate)
                detections.append(candidate.detection._replace(strength=1 + STRENGTH_PER_LOGIT * margin))
            elif margin < -REJECTION_MARGIN and is_in_frame[_CENTRAL_PIXELS].all():
                self._rejected.append(candidate)
        return detections

    def _list_lost_candidates(self, scan: GroundScan, candidates: list[_Candidate]) -> list[_Candidate]:
        """Return the previous scan's objects that are still in view, but that the first network has now missed."""
        return [
            followed._replace(exposed_s=scan.exposed_s)
            for followed in self._followed
            if scan.contains_square(followed.centre_m, scan.cell_size_m)
            and all(abs(each.centre_m - followed.centre_m) > SAME_OBJECT_DISTANCE_M for each in candidates)
        ]

    def _was_rejected(self, candidate: _Candidate) -> bool:
        return any(
            abs(candidate.centre_m - each.centre_m) < SAME_OBJECT_DISTANCE_M
            and candidate.area_m2 < REJECTION_GROWTH_RATIO * each.area_m2
            for each in self._rejected
        )


def _is_blank(scan: GroundScan) -> bool:
    """A covered lens or glare shows no ground, and is no object. Its cells are unknown ground."""
    _, deviations = cv2.meanStdDev(scan.raster)
    return bool(deviations.max() < MAX_BLANK_DEVIATION)


def _list_candidates(scan: GroundScan, probabilities: np.ndarray) -> list[_Candidate]:
    candidates = []
    for mask, box in iterate_components(probabilities > CELL_PROBABILITY):
        weights = probabilities * mask
        area_m2 = float(weights.sum()) * scan.cell_size_m**2
        if area_m2 >= MIN_CANDIDATE_AREA_M2:
            moments = cv2.moments(weights * weights)
            centre_m = scan.corner_m + complex(moments["m01"], moments["m10"]) / moments["m00"] * scan.cell_size_m
            detection = build_detection(scan, box, strength=0, evidence=APPEARANCE)
            candidates.append(
                _Candidate(area_m2, centre_m, max(box[2:4]) * scan.cell_size_m, detection, scan.exposed_s)
            )
    return candidates


def _extract_patch(
    frame: np.ndarray, request: InferenceRequest, candidate: _Candidate
) -> tuple[np.ndarray, np.ndarray]:
    """Return the ground around `candidate`, and which of its pixels are in the frame."""
    assert request.pixel_from_ground is not None
    pixel_m = max(PATCH_PIXEL_M, candidate.side_m / MAX_OBJECT_SIDE_PX)
    corner_m = candidate.centre_m - (PATCH_SIDE_PX - 1) * pixel_m * (0.5 + 0.5j)
    pixel_from_patch = compute_pixel_from_grid(request.pixel_from_ground, corner_m, pixel_m)
    patch = orthorectify_frame(
        frame, pixel_from_patch, PATCH_SIDE_PX, PATCH_SIDE_PX, request.lens, request.gains, supersample=False
    )
    is_in_frame = np.ones((PATCH_SIDE_PX, PATCH_SIDE_PX), bool)
    for a, b, c in compute_frame_edges(pixel_from_patch, (frame.shape[1], len(frame))):
        if c + (min(a, 0) + min(b, 0)) * PATCH_SIDE_PX < 0:
            is_in_frame &= a * _PATCH_COORDINATES_PX + c >= -b * _PATCH_COORDINATES_PX[:, None]
    return patch, is_in_frame
