"""The people, animals and vehicles that perception has reported, and whether liquid would land near one."""

import math
from itertools import product
from typing import NamedTuple

from calibration.geometry.position import PositionNE
from edge.core.events import Hazard, HazardStatus

# A hazard is forgotten once it is both this old and this far from the nozzles.
RETENTION_S = 10.0
RETENTION_DISTANCE_M = 10.0
MAX_EXTRAPOLATION_S = 3.0  # of a moving hazard's position, after its last view
PATH_SPACING_M = 0.5  # between the tested points of a hazard's path and of the liquid's drift


class SwathAhead(NamedTuple):
    """The rectangle of ground that a nozzle wets if it is open now, and is closed at the next plan."""

    start_m: PositionNE
    end_m: PositionNE
    end_s: float
    width_m: float
    drift_m: complex  # fine droplets land up to this offset from it
    margin_m: float  # in every direction


class HazardZones:
    def __init__(self, clearance_m: float) -> None:
        self._clearance_m = clearance_m
        self._hazard_by_id: dict[int, Hazard] = {}
        self.stop_count = 0  # of confirmed hazards that have kept a nozzle closed
        self._stopping_ids: set[int] = set()

    @property
    def is_empty(self) -> bool:
        return not self._hazard_by_id

    def handle_hazard(self, hazard: Hazard) -> None:
        if hazard.status == HazardStatus.WITHDRAWN:
            self._hazard_by_id.pop(hazard.track_id, None)
        else:
            self._hazard_by_id[hazard.track_id] = hazard

    def remove_expired(self, now_s: float, position_m: PositionNE) -> None:
        self._hazard_by_id = {
            track_id: hazard
            for track_id, hazard in self._hazard_by_id.items()
            if not (
                now_s - hazard.exposed_s > RETENTION_S
                and abs(hazard.position_m - position_m) > RETENTION_DISTANCE_M + hazard.radius_m + self._clearance_m
            )
        }
        self._stopping_ids &= self._hazard_by_id.keys()

    def check_swath(self, swath: SwathAhead) -> bool:
        """Return whether `swath` is clear of every hazard, and count the confirmed ones that it is not clear of."""
        is_clear = True
        for hazard in self._hazard_by_id.values():
            if _is_swath_clear(swath, hazard, self._clearance_m):
                continue
            is_clear = False
            if hazard.status == HazardStatus.CONFIRMED and hazard.track_id not in self._stopping_ids:
                self._stopping_ids.add(hazard.track_id)
                self.stop_count += 1
        return is_clear


def _is_swath_clear(swath: SwathAhead, hazard: Hazard, clearance_m: float) -> bool:
    """A moving hazard may be anywhere between its last position and the one that it would reach by `swath.end_s`."""
    length_m = abs(swath.end_m - swath.start_m)
    min_distance_m = hazard.radius_m + clearance_m + swath.margin_m
    path_m = hazard.velocity_m_s * min(swath.end_s - hazard.exposed_s, MAX_EXTRAPOLATION_S)
    offset_m = hazard.position_m - (swath.start_m + swath.end_m) / 2
    if abs(offset_m) > min_distance_m + abs(path_m) + abs(swath.drift_m) + length_m + swath.width_m:
        return True
    to_track_axes = (swath.end_m - swath.start_m).conjugate() / length_m if length_m else 1
    for moved_m, drifted_m in product(_subdivide_vector(path_m), _subdivide_vector(swath.drift_m)):
        local_m = (offset_m + moved_m - drifted_m) * to_track_axes
        along_m = max(abs(local_m.real) - length_m / 2, 0)
        across_m = max(abs(local_m.imag) - swath.width_m / 2, 0)
        if not math.hypot(along_m, across_m) >= min_distance_m:
            return False
    return True


def _subdivide_vector(vector_m: complex) -> list[complex]:
    """Return evenly spaced vectors from 0 to `vector_m`. If it is not finite, return it alone."""
    length_m = abs(vector_m)
    if not 0 < length_m < math.inf:
        return [vector_m]
    step_count = math.ceil(length_m / PATH_SPACING_M)
    return [vector_m * index / step_count for index in range(step_count + 1)]
