"""Finds what has moved against the ground between two scans.

Where the scans differ most, a patch of the later one is searched for in the earlier one. A match is movement only if
nothing static explains it. Parallax, and the aircraft's own shadow, shift a patch along the aircraft's track. An error
of the pose shifts the patch's surroundings with it. Normalised correlation ignores changes of exposure and cloud.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np

from calibration.geometry.position import PositionNE
from edge.perception.hazards.scan import MOVEMENT, Detection, GroundScan

PIXEL_M = 0.05
MIN_INTERVAL_S = 0.16  # in which a walker moves several pixels
MAX_INTERVAL_S = 0.5
PATCH_RADIUS_PX = 5
SEARCH_RADIUS_PX = 13
CANDIDATE_COUNT = 2
MIN_DIFFERENCE = 22  # the mean over a patch, in grey levels
MIN_MATCH = 0.8
MIN_ADVANTAGE = 0.25  # of the best match over the best static one
PEAK_RADIUS_PX = 3
MIN_PEAK_PROMINENCE = 0.15
STATIC_TOLERANCE_PX = 1.5  # across the track
NEIGHBOUR_DISTANCE_PX = 16
MIN_STATIC_NEIGHBOUR_COUNT = 2
RADIUS_M = 0.4
STRENGTH = 2.0

_PATCH_SIZE = (2 * PATCH_RADIUS_PX + 1,) * 2
_OFFSETS = np.arange(-SEARCH_RADIUS_PX, SEARCH_RADIUS_PX + 1)
_SHIFTS = _OFFSETS[:, None] + 1j * _OFFSETS


class _GreyScan(NamedTuple):
    scan: GroundScan
    pixels: np.ndarray
    origin_px: complex  # the global row and column of pixel [0, 0]


class MotionDetector:
    def __init__(self) -> None:
        self._previous: _GreyScan | None = None

    def find_moving_objects(self, scan: GroundScan) -> list[Detection] | None:
        """Return None if `scan` was not compared with an earlier one."""
        previous = self._previous
        interval_s = scan.exposed_s - previous.scan.exposed_s if previous else math.inf
        if interval_s < MIN_INTERVAL_S:
            return None
        current = self._previous = _convert_to_grey(scan)
        if previous is None or interval_s > MAX_INTERVAL_S:
            return None
        travel_m = scan.nozzle_m - previous.scan.nozzle_m
        return [
            Detection(_to_position_m(point_px), RADIUS_M, STRENGTH, MOVEMENT)
            for point_px in _find_changed_points(previous, current)
            if _has_moved(previous, current, point_px, travel_m)
        ]


def _convert_to_grey(scan: GroundScan) -> _GreyScan:
    size_px = [round(count * scan.cell_size_m / PIXEL_M) for count in scan.valid_mask.shape[::-1]]
    pixels = cv2.resize(cv2.cvtColor(scan.raster, cv2.COLOR_BGR2GRAY), size_px, interpolation=cv2.INTER_AREA)
    origin_px = scan.edge_m / PIXEL_M + (0.25 + 0.25j)  # the edge is at a whole or a half pixel
    return _GreyScan(scan, pixels, complex(math.floor(origin_px.real), math.floor(origin_px.imag)))


def _to_position_m(point_px: complex) -> PositionNE:
    return (point_px + 0.5 + 0.5j) * PIXEL_M


def _crop(image: np.ndarray, first_px: complex, size_px: complex) -> np.ndarray:
    row, column = int(first_px.real), int(first_px.imag)
    return image[row : row + int(size_px.real), column : column + int(size_px.imag)]


def _find_changed_points(previous: _GreyScan, current: _GreyScan) -> list[complex]:
    """Return the global rows and columns of the patches that differ most."""
    scans = previous, current
    first_px = complex(max(each.origin_px.real for each in scans), max(each.origin_px.imag for each in scans))
    ends_px = [each.origin_px + complex(*each.pixels.shape) for each in scans]
    size_px = complex(min(end.real for end in ends_px), min(end.imag for end in ends_px)) - first_px
    if min(size_px.real, size_px.imag) <= 2 * PATCH_RADIUS_PX:
        return []
    earlier, later = (_crop(each.pixels, first_px - each.origin_px, size_px) for each in scans)
    earlier_valid, later_valid = (
        _crop(
            cv2.resize(each.scan.valid_mask.view(np.uint8), each.pixels.shape[::-1], interpolation=cv2.INTER_NEAREST),
            first_px - each.origin_px,
            size_px,
        )
        for each in scans
    )
    is_valid = earlier_valid & later_valid
    gain = cv2.mean(later, is_valid)[0] / max(cv2.mean(earlier, is_valid)[0], 1)
    differences = cv2.blur(cv2.absdiff(later, cv2.convertScaleAbs(earlier, alpha=gain)) * is_valid, _PATCH_SIZE)
    points_px = []
    for _ in range(CANDIDATE_COUNT):
        _, difference, _, (column, row) = cv2.minMaxLoc(differences)
        if difference < MIN_DIFFERENCE:
            break
        points_px.append(first_px + complex(row, column))
        cv2.circle(differences, (column, row), PATCH_RADIUS_PX, (0,), cv2.FILLED)
    return points_px


def _extract_patch(grey: _GreyScan, point_px: complex) -> np.ndarray | None:
    """Return None unless the whole patch is visible."""
    if not grey.scan.contains_square(_to_position_m(point_px), (PATCH_RADIUS_PX + 1.01) * PIXEL_M):
        return None
    return _crop(grey.pixels, point_px - grey.origin_px - PATCH_RADIUS_PX * (1 + 1j), complex(*_PATCH_SIZE))


def _compute_matches(previous: _GreyScan, patch: np.ndarray, point_px: complex) -> np.ndarray:
    """Return the correlation of `patch` with the earlier scan, at each of `_SHIFTS` from `point_px`."""
    centre_px = point_px - previous.origin_px
    side_px = 2 * (SEARCH_RADIUS_PX + PATCH_RADIUS_PX) + 1
    window = cv2.getRectSubPix(previous.pixels, (side_px, side_px), (centre_px.imag, centre_px.real))
    return cv2.matchTemplate(window, patch, cv2.TM_CCOEFF_NORMED)


def _has_moved(previous: _GreyScan, current: _GreyScan, point_px: complex, travel_m: complex) -> bool:
    patch = _extract_patch(current, point_px)
    if patch is None or _extract_patch(previous, point_px) is None:
        return False
    matches = _compute_matches(previous, patch, point_px)
    best_index = int(matches.argmax())
    best_match = matches.flat[best_index]
    if best_match < MIN_MATCH:
        return False
    if abs(travel_m) > PIXEL_M:
        is_static = np.abs((_SHIFTS * travel_m.conjugate()).imag) <= STATIC_TOLERANCE_PX * abs(travel_m)
    else:
        is_static = np.abs(_SHIFTS) <= STATIC_TOLERANCE_PX
    if best_match - matches[is_static].max() < MIN_ADVANTAGE:
        return False
    if best_match - matches[np.abs(_SHIFTS - _SHIFTS.flat[best_index]) > PEAK_RADIUS_PX].max() < MIN_PEAK_PROMINENCE:
        return False  # an edge matches anywhere along itself
    static_neighbour_count = 0
    for direction in 1, -1, 1j, -1j:
        neighbour_px = point_px + direction * NEIGHBOUR_DISTANCE_PX
        neighbour = _extract_patch(current, neighbour_px)
        if neighbour is not None and _extract_patch(previous, neighbour_px) is not None:
            matches = _compute_matches(previous, neighbour, neighbour_px)
            static_match = matches[is_static].max()
            static_neighbour_count += static_match >= max(matches.max() - 0.05, matches.flat[best_index] + 0.1)
    return static_neighbour_count >= MIN_STATIC_NEIGHBOUR_COUNT
