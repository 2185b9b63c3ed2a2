"""Joins the detections of successive scans into hazards.

A track is a suspected hazard while the mean strength of its views is high enough. One view can suffice, because a low
camera sees little ground ahead. Later views can withdraw it, until the nozzles reach it or it leaves the frame. Then it
is confirmed.
"""

import math
from collections import deque

import cv2
import numpy as np

from calibration.geometry.position import PositionNE, VelocityNE, round_position
from edge.core.events import Hazard, HazardStatus
from edge.perception.hazards.scan import MOVEMENT, Detection, GroundScan

MAX_TRACK_COUNT = 16
MAX_SPEED_M_S = 5.0
MIN_SPEED_M_S = 0.5  # a slower track is stationary
MATCH_MARGIN_M = 0.2
WITHDRAWAL_STRENGTH = 0.7
MAX_VIEW_STRENGTH = 4.0
TRUNCATED_VIEW_WEIGHT = 0.2
CONFIRMATION_DISTANCE_M = 0.5  # from the nozzles, along the track
MIN_CONFIRMING_VIEW_COUNT = 3
CONFIRMATION_DELAY_S = 0.25  # after the last scan that showed its position
TRACK_TIMEOUT_S = 1.0
WEAK_TRACK_TIMEOUT_S = 0.18
VELOCITY_WINDOW_S = 0.25, 1.0  # the least and the most time between the two positions that give a velocity
MIN_RADIUS_M = 0.4  # a person, of whom only a part may be visible
MIN_IMAGE_SIDE_M = 3.0
IMAGE_SIDE_PX = 160
NEW_IMAGE_STRENGTH_RATIO = 1.3
# The aircraft's shadow and landing gear keep their offset from the nozzle, faster than anybody walks.
ATTACHED_MIN_SPEED_M_S = 2.5
ATTACHED_MIN_TRAVEL_M = 1.2
ATTACHED_MAX_SLIP_RATIO = 0.2
ATTACHED_MAX_RADIUS_M = 1.2


class _Track:
    def __init__(self, track_id: int, scan: GroundScan, detection: Detection) -> None:
        self.track_id = track_id
        self.status = HazardStatus.WITHDRAWN  # until there is enough evidence
        self.is_attached = False
        self.viewed_s = scan.exposed_s  # the last scan that showed its position, with or without a detection
        self._view_count = 0
        self._total_strength = 0.0
        self._total_weight = 0.0
        self.detection = detection
        self.seen_s = scan.exposed_s
        self.nozzle_m = scan.nozzle_m
        self.velocity_m_s: VelocityNE = 0j
        self._whole_views: deque[tuple[float, PositionNE, PositionNE]] = deque()  # time, position and the nozzle's
        self._image_strength = 0.0

    def predict_position_m(self, time_s: float) -> PositionNE:
        return self.detection.position_m + self.velocity_m_s * (time_s - self.seen_s)

    def compute_gap_m(self, scan: GroundScan, detection: Detection) -> float:
        """Return how far `detection` is beyond where this track can be. It is negative for a match."""
        attached_m = self.detection.position_m + scan.nozzle_m - self.nozzle_m
        distance_m = abs(detection.position_m - self.predict_position_m(scan.exposed_s))
        if self.is_attached:
            distance_m = abs(detection.position_m - attached_m)
        reach_m = MAX_SPEED_M_S * min(scan.exposed_s - self.seen_s, VELOCITY_WINDOW_S[0])
        return distance_m - max(detection.radius_m, self.detection.radius_m) - MATCH_MARGIN_M - reach_m

    def add_detection(self, scan: GroundScan, detection: Detection) -> None:
        self.detection = detection
        self.seen_s = scan.exposed_s
        self.nozzle_m = scan.nozzle_m
        self.is_attached = not detection.is_truncated and self._update_velocity()
        if self.status == HazardStatus.WITHDRAWN:  # earlier views may have been of a shadow beside the object
            self._total_strength = self._total_weight = 0.0
        self.add_view(scan, detection.strength, TRUNCATED_VIEW_WEIGHT if detection.is_truncated else 1)

    def add_view(self, scan: GroundScan, strength: float, weight: float = 1) -> None:
        self.viewed_s = scan.exposed_s
        self._view_count += 1
        self._total_weight += weight
        self._total_strength += weight * min(strength, MAX_VIEW_STRENGTH)
        required_strength = WITHDRAWAL_STRENGTH if self.status == HazardStatus.SUSPECTED else 1
        if self.is_attached:
            self.status = HazardStatus.WITHDRAWN
        elif self.status != HazardStatus.CONFIRMED:
            is_suspected = self._total_strength >= required_strength * self._total_weight
            self.status = HazardStatus.SUSPECTED if is_suspected else HazardStatus.WITHDRAWN

    def confirm_if_final(self, scan: GroundScan) -> None:
        ahead_m = ((self.detection.position_m - scan.nozzle_m) * scan.direction.conjugate()).real
        is_reached = ahead_m < CONFIRMATION_DISTANCE_M and self._view_count >= MIN_CONFIRMING_VIEW_COUNT
        is_out_of_view = scan.exposed_s - self.viewed_s > CONFIRMATION_DELAY_S
        if self.status == HazardStatus.SUSPECTED and (is_reached or is_out_of_view):
            self.status = HazardStatus.CONFIRMED

    def is_expired(self, time_s: float) -> bool:
        """A weak track ends soon, so that a real object that appears beside it does not inherit its velocity."""
        is_weak = self.status == HazardStatus.WITHDRAWN and not self.is_attached
        timeout_s = WEAK_TRACK_TIMEOUT_S if is_weak else TRACK_TIMEOUT_S
        return self.status != HazardStatus.SUSPECTED and time_s - self.seen_s > timeout_s

    def encode_better_image(self, scan: GroundScan) -> np.ndarray | None:
        """Return a JPEG if `scan` shows the hazard much better than any earlier image did."""
        detection = self.detection
        image_strength = detection.strength / 2 if detection.is_truncated else detection.strength
        is_shown = self.seen_s == scan.exposed_s and self.status != HazardStatus.WITHDRAWN
        if not is_shown or image_strength <= NEW_IMAGE_STRENGTH_RATIO * self._image_strength:
            return None
        self._image_strength = image_strength
        return _encode_image(scan, detection)

    def _update_velocity(self) -> bool:
        """Return whether the track moves with the aircraft."""
        views = self._whole_views
        views.append((self.seen_s, self.detection.position_m, self.nozzle_m))
        while self.seen_s - views[0][0] > VELOCITY_WINDOW_S[1]:
            views.popleft()
        first_s, first_position_m, first_nozzle_m = views[0]
        elapsed_s = self.seen_s - first_s
        if elapsed_s < VELOCITY_WINDOW_S[0]:
            return False
        moved_m = self.detection.position_m - first_position_m
        self.velocity_m_s = moved_m / elapsed_s if abs(moved_m) > MIN_SPEED_M_S * elapsed_s + MATCH_MARGIN_M else 0j
        travel_m = self.nozzle_m - first_nozzle_m
        return (
            abs(travel_m) >= max(ATTACHED_MIN_TRAVEL_M, ATTACHED_MIN_SPEED_M_S * elapsed_s)
            and abs(moved_m - travel_m) <= ATTACHED_MAX_SLIP_RATIO * abs(travel_m)
            and self.detection.radius_m <= ATTACHED_MAX_RADIUS_M
        )

    def build_hazard(self, jpeg: np.ndarray | None) -> Hazard:
        detection = self.detection
        return Hazard(
            exposed_s=self.seen_s,
            track_id=self.track_id,
            status=self.status,
            position_m=round_position(detection.position_m),
            radius_m=round(max(detection.radius_m, MIN_RADIUS_M), 2),
            velocity_m_s=round_position(self.velocity_m_s),
            evidence=detection.evidence,
            jpeg=jpeg,
        )


class HazardTracker:
    def __init__(self) -> None:
        self._tracks: list[_Track] = []

    @property
    def has_suspected_hazard(self) -> bool:
        return any(track.status == HazardStatus.SUSPECTED for track in self._tracks)

    def update_tracks(
        self, scan: GroundScan, frame_index: int, detections: list[Detection], is_motion_compared: bool
    ) -> list[Hazard]:
        """Return the hazards that have changed. Track IDs derive from `frame_index`, so they outlive a restart."""
        if not (detections or self._tracks):
            return []
        previous_statuses = {track: track.status for track in self._tracks}
        unmatched = list(self._tracks)
        for index, detection in enumerate(_merge_detections(detections)):
            track = min(unmatched, key=lambda each: each.compute_gap_m(scan, detection), default=None)
            if track and track.compute_gap_m(scan, detection) < 0:
                unmatched.remove(track)
            else:
                track = _Track(frame_index * MAX_TRACK_COUNT + index, scan, detection)
                self._tracks.append(track)
            track.add_detection(scan, detection)
        for track in unmatched:
            is_detectable = is_motion_compared or track.detection.evidence != MOVEMENT
            if is_detectable and scan.contains_square(track.predict_position_m(scan.exposed_s), scan.cell_size_m / 2):
                track.add_view(scan, strength=0)
        hazards = []
        for track in self._tracks:
            track.confirm_if_final(scan)
            has_moved = track.seen_s == scan.exposed_s and track.status != HazardStatus.WITHDRAWN
            if has_moved or track.status != previous_statuses.get(track, HazardStatus.WITHDRAWN):
                hazards.append(track.build_hazard(track.encode_better_image(scan)))
        self._tracks = [track for track in self._tracks if not track.is_expired(scan.exposed_s)]
        return hazards


def _merge_detections(detections: list[Detection]) -> list[Detection]:
    """Return at most MAX_TRACK_COUNT detections. One that overlaps a stronger one enlarges it instead."""
    merged: list[Detection] = []
    for detection in sorted(detections, key=lambda each: -each.strength):
        gaps_m = [abs(detection.position_m - each.position_m) - each.radius_m for each in merged]
        gap_m = min(gaps_m, default=math.inf)
        if gap_m > detection.radius_m and len(merged) < MAX_TRACK_COUNT:
            merged.append(detection)
        elif gap_m + detection.radius_m > 0 and detection.strength >= 1:
            index = gaps_m.index(gap_m)
            merged[index] = merged[index]._replace(radius_m=merged[index].radius_m + gap_m + detection.radius_m)
    return merged


def _encode_image(scan: GroundScan, detection: Detection) -> np.ndarray:
    """Return a north-up JPEG of the ground around `detection`. Ground that is not in the frame is black."""
    image_pixel_m = max(MIN_IMAGE_SIDE_M, 3 * detection.radius_m) / IMAGE_SIDE_PX
    scale = image_pixel_m / scan.pixel_size_m
    centre_px = (detection.position_m - scan.edge_m) / scan.pixel_size_m
    half_side_px = scale * IMAGE_SIDE_PX / 2
    raster_from_image = np.array(
        [[scale, 0, centre_px.imag - half_side_px], [0, -scale, centre_px.real + half_side_px]]
    )
    visible = cv2.copyTo(scan.raster, scan.expand_to_pixels(scan.valid_mask))
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    image = cv2.warpAffine(visible, raster_from_image, (IMAGE_SIDE_PX, IMAGE_SIDE_PX), flags=flags)
    return np.asarray(cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 80])[1]).ravel()
