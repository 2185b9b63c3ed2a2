"""The ground's elevation and slope along the track, and the height of the canopy, from the rangefinder.

A rangefinder reads whatever is below it, so over trees it alternates between the crowns and the ground. Subtracted from
the autopilot's altitude, its readings are a profile of the surface. The ground is the bottom of that profile.
"""

import math
from collections import deque
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from calibration.geometry.position import PositionNE, VelocityNE

PROFILE_LENGTH_M = 16.0
SMOOTH_SURFACE_LENGTH_M = 8.0  # a closed canopy or a terrace is treated as the ground after this distance
OUTLIER_FRACTION = 0.08  # of the samples, at each end of their range of elevations
SLOPE_FILTER_GAIN = 0.3  # for each sample
SAMPLE_SPACING_M = 0.35
SAMPLE_TIMEOUT_S = 15.0  # the altitude estimate drifts
MAX_CROSS_TRACK_M = 1.5  # a sample further from the current track is from before a turn
MIN_SLOPE_BASELINE_M = 6.0
MIN_SPEED_M_S = 0.2
MAX_SLOPE = 0.6
MAX_SLOPE_DISAGREEMENT = 0.1
# Below both of these, the differences from level ground at the latest range are within the sensors' noise.
MIN_SLOPE = 0.04
MIN_CANOPY_HEIGHT_M = 0.4

ProfilePoint = tuple[float, float]  # distance along the track from the latest sample, and elevation


class Terrain(NamedTuple):
    """A plane of ground. Elevations are above home."""

    position_m: PositionNE
    elevation_m: float  # at `position_m`
    gradient: complex  # the rise per metre north + east * 1j
    canopy_height_m: float

    def compute_elevation_m(self, position_m: PositionNE) -> float:
        return self.elevation_m + ((position_m - self.position_m) * self.gradient.conjugate()).real


class _SurfaceSample(NamedTuple):
    at_s: float
    position_m: PositionNE
    elevation_m: float


class TerrainEstimator:
    def __init__(self) -> None:
        self.terrain: Terrain | None = None  # None over level ground without a tall canopy, and where it is unknown
        self._samples: deque[_SurfaceSample] = deque(maxlen=math.ceil(PROFILE_LENGTH_M / SAMPLE_SPACING_M))
        self._gradient = 0j  # retained through turns, until the new track is long enough to measure

    def add_sample(self, at_s: float, position_m: PositionNE, elevation_m: float, velocity: VelocityNE) -> None:
        """Add the point that the rangefinder's beam hit. `velocity` is the aircraft's."""
        if not math.isfinite(abs(position_m) + elevation_m + abs(velocity)):
            return
        samples = self._samples
        while samples and at_s - samples[0].at_s > SAMPLE_TIMEOUT_S:
            samples.popleft()
        if abs(velocity) < MIN_SPEED_M_S or not samples:
            self.terrain = None
        if abs(velocity) < MIN_SPEED_M_S or (samples and abs(position_m - samples[-1].position_m) < SAMPLE_SPACING_M):
            return
        samples.append(_SurfaceSample(at_s, position_m, elevation_m))
        self.terrain = self._fit_terrain(position_m, velocity / abs(velocity))

    def _fit_terrain(self, position_m: PositionNE, direction: complex) -> Terrain | None:
        profile = []
        for _, sample_position_m, elevation_m in self._samples:
            offset_m = (sample_position_m - position_m) / direction
            if abs(offset_m.imag) <= MAX_CROSS_TRACK_M and abs(offset_m.real) <= PROFILE_LENGTH_M:
                profile.append((offset_m.real, elevation_m))
        profile.sort()
        if profile[-1][0] - profile[0][0] >= MIN_SLOPE_BASELINE_M:
            slope_error = _estimate_slope(profile) - (self._gradient / direction).real
            self._gradient += SLOPE_FILTER_GAIN * slope_error * direction
        slope = (self._gradient / direction).real
        ground_m, top_m = _estimate_elevation_range_m(profile, slope, SMOOTH_SURFACE_LENGTH_M)
        if top_m - ground_m >= MIN_CANOPY_HEIGHT_M:
            ground_m, top_m = _estimate_elevation_range_m(profile, slope, PROFILE_LENGTH_M)
        if abs(slope) < MIN_SLOPE and top_m - ground_m < MIN_CANOPY_HEIGHT_M:
            return None
        return Terrain(position_m, ground_m, slope * direction, top_m - ground_m)


def _estimate_elevation_range_m(profile: list[ProfilePoint], slope: float, length_m: float) -> tuple[float, float]:
    """Return the elevations of the ground and of the canopy's top at the latest sample, from the last `length_m`."""
    elevations_m = sorted([elevation_m - slope * along_m for along_m, elevation_m in profile if along_m >= -length_m])
    outlier_count = int(OUTLIER_FRACTION * len(elevations_m))
    return elevations_m[outlier_count], elevations_m[-1 - outlier_count]


def _estimate_slope(profile: list[ProfilePoint]) -> float:
    """Return the lower envelope's slope if the local slopes agree; otherwise the smaller, or 0 if their signs differ.

    The edge of a terrace or of a closed canopy tilts the lower envelope, but not the median of the local slopes.
    A rough canopy disturbs that median, but not the envelope.
    """
    local_slope = median([(y1 - y0) / (x1 - x0) for (x0, y0), (x1, y1) in pairwise(profile) if x1 > x0])
    slope = _compute_lower_envelope_slope(profile)
    if abs(slope - local_slope) > MAX_SLOPE_DISAGREEMENT:
        slope = median([0.0, slope, local_slope])
    return min(max(slope, -MAX_SLOPE), MAX_SLOPE)


def _compute_lower_envelope_slope(profile: list[ProfilePoint]) -> float:
    """Return the slope of the lower convex hull of the sorted `profile`, at the middle of its length."""
    hull: list[ProfilePoint] = []
    for x, y in profile:
        while len(hull) >= 2:
            (x0, y0), (x1, y1) = hull[-2:]
            if (y1 - y0) * (x - x0) < (y - y0) * (x1 - x0):
                break
            hull.pop()
        hull.append((x, y))
    middle_m = (profile[0][0] + profile[-1][0]) / 2
    return next((y1 - y0) / (x1 - x0) for (x0, y0), (x1, y1) in pairwise(hull) if x1 > middle_m)
