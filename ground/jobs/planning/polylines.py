"""Polylines as complex arrays (north + east * 1j), addressed by station: the distance in metres from their start."""

from dataclasses import dataclass

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

MIN_EDGE_LENGTH_M = 1e-3


def to_coordinates(positions: np.ndarray) -> np.ndarray:
    """Append an axis of length 2 that holds x and y."""
    return np.stack([positions.imag, positions.real], axis=-1)


def to_positions(geometry: BaseGeometry) -> np.ndarray:
    east_m, north_m = shapely.get_coordinates(geometry).T
    return np.asarray(north_m + 1j * east_m)


def build_segments(starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    return np.asarray(shapely.linestrings(to_coordinates(np.stack([starts, ends], axis=1))))


def compute_cross_product(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The result is positive where `second` points clockwise of `first`."""
    return np.asarray(first.real * second.imag - first.imag * second.real)


def compute_stations_m(points: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.abs(points[1:] - points[:-1]).cumsum()])


def interpolate_positions(points: np.ndarray, stations_m: np.ndarray) -> np.ndarray:
    return np.asarray(np.interp(stations_m, compute_stations_m(points), points))


def slice_polyline(points: np.ndarray, start_m: float, end_m: float) -> np.ndarray:
    """Stations beyond either end are clamped."""
    if len(points) == 2:  # the usual case, and several times faster
        start, end = points.tolist()
        fractions = [min(max(station_m / abs(end - start), 0), 1) for station_m in (start_m, end_m)]
        return np.array([start + (end - start) * fraction for fraction in fractions])
    stations_m = compute_stations_m(points)
    start, end = np.interp([start_m, end_m], stations_m, points)
    min_station_m = max(start_m, 0) + MIN_EDGE_LENGTH_M
    max_station_m = min(end_m, stations_m[-1]) - MIN_EDGE_LENGTH_M
    return np.array([start, *points[(stations_m > min_station_m) & (stations_m < max_station_m)], end])


def compute_directions(points: np.ndarray) -> np.ndarray:
    """Return the unit vector of each edge."""
    edges = points[1:] - points[:-1]
    return np.asarray(edges / np.abs(edges))


def extend_polyline(points: np.ndarray, distance_m: float) -> np.ndarray:
    """Lengthen the first and the last edge by `distance_m`."""
    directions = compute_directions(points)
    return np.array([points[0] - directions[0] * distance_m, *points[1:-1], points[-1] + directions[-1] * distance_m])


@dataclass(frozen=True)
class SprayPass:
    """A polyline with the area and volume that are sprayed at sample stations along it. The stations ascend."""

    points: np.ndarray
    stations_m: np.ndarray
    areas_m2: np.ndarray
    volumes_l: np.ndarray

    @property
    def start(self) -> complex:
        return complex(self.points[0])

    @property
    def end(self) -> complex:
        return complex(self.points[-1])

    @property
    def length_m(self) -> float:
        return float(compute_stations_m(self.points)[-1])

    @property
    def area_m2(self) -> float:
        return float(self.areas_m2.sum())

    @property
    def volume_l(self) -> float:
        return float(self.volumes_l.sum())

    def reverse_direction(self) -> "SprayPass":
        stations_m = self.length_m - self.stations_m[::-1]
        return SprayPass(self.points[::-1], stations_m, self.areas_m2[::-1], self.volumes_l[::-1])

    def trim_to_spray(self) -> "SprayPass":
        """Return the part from the first sample that sprays to the last. The first station must be half a sample."""
        first_m, last_m = self.stations_m[self.areas_m2 > 0][[0, -1]].tolist()
        half_spacing_m = self.stations_m[0]
        return self.extract_range(first_m - half_spacing_m, last_m + half_spacing_m)

    def extract_range(self, start_m: float, end_m: float, overlap_m: float = 0) -> "SprayPass":
        """Return the samples from `start_m` to `end_m`, on the polyline from `overlap_m` before to as far after."""
        first_m = max(start_m - overlap_m, 0)
        samples = slice(*np.searchsorted(self.stations_m, [start_m, end_m]))
        points = slice_polyline(self.points, first_m, end_m + overlap_m)
        return SprayPass(points, self.stations_m[samples] - first_m, self.areas_m2[samples], self.volumes_l[samples])
