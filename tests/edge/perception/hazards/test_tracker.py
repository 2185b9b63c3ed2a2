import cv2
from pytest import approx

from edge.core.events import HazardStatus
from edge.perception.hazards.scan import APPEARANCE, Detection
from edge.perception.hazards.tracker import HazardTracker
from tests.edge.perception.hazards.scans import SPEED_M_S, make_scan

INTERVAL_S = 0.07


def track_positions(positions_m):
    """Return the hazards from one scan for each position. None is a scan without a detection."""
    tracker = HazardTracker()
    hazards = []
    for index, position_m in enumerate(positions_m):
        detections = [] if position_m is None else [Detection(position_m, 0.4, 1.5, APPEARANCE)]
        hazards += tracker.update_tracks(make_scan(index * INTERVAL_S), index, detections, is_motion_compared=False)
    return hazards


def test_first_view_is_suspected_with_an_image_and_is_confirmed_when_the_nozzle_reaches_it():
    hazards = track_positions([3.2 + 4j] * 4 + [None] * 20)
    assert [each.status.value for each in hazards] == ["suspected", "suspected", "suspected", "confirmed"]
    assert len({each.track_id for each in hazards}) == 1
    assert cv2.imdecode(hazards[0].jpeg, cv2.IMREAD_COLOR).shape == (160, 160, 3)


def test_detection_that_later_views_do_not_repeat_is_withdrawn():
    assert track_positions([6 + 4j, None, None, None])[-1].status == HazardStatus.WITHDRAWN


def test_detection_that_is_never_viewed_again_is_confirmed():
    assert track_positions([2.2 + 4j] + [None] * 20)[-1].status == HazardStatus.CONFIRMED


def test_walker_has_a_velocity():
    hazard = track_positions([6.5 + 3j + 1.5j * INTERVAL_S * index for index in range(10)])[-1]
    assert (hazard.status, hazard.velocity_m_s) == (HazardStatus.SUSPECTED, approx(1.5j, abs=0.05))


def test_shadow_that_moves_with_the_aircraft_is_withdrawn():
    hazards = track_positions([4 + 4j + SPEED_M_S * INTERVAL_S * index for index in range(30)])
    assert (hazards[-1].status, hazards[-1].exposed_s < 0.5) == (HazardStatus.WITHDRAWN, True)
    assert len({each.track_id for each in hazards}) == 1


def test_weak_views_do_not_dilute_a_strong_one_beside_them():
    tracker = HazardTracker()
    for index, strength in enumerate([0.3, 0.3, 0.3, 1.1]):
        detections = [Detection(5 + 4j, 0.4, strength, APPEARANCE)]
        hazards = tracker.update_tracks(make_scan(index * INTERVAL_S), index, detections, is_motion_compared=False)
    assert [each.status for each in hazards] == [HazardStatus.SUSPECTED]
