"""Conversion between WGS 84 coordinates and metres north and east of an origin."""

import math

import numpy as np

from calibration.geometry.position import PositionNE, from_xy, to_xy

EQUATOR_RADIUS_M = 6378137.0
ECCENTRICITY_SQUARED = 6.69437999014e-3


class LocalFrame:
    """The plane tangent to the ellipsoid at (`lat_deg`, `lon_deg`). Longitudes wrap at the antimeridian."""

    def __init__(self, lat_deg: float, lon_deg: float) -> None:
        self.lat_deg = lat_deg
        self.lon_deg = lon_deg
        # The radii of curvature are a (1 - e^2) / W^3 along the meridian, and a / W across it.
        w_squared = 1 - ECCENTRICITY_SQUARED * math.sin(math.radians(lat_deg)) ** 2
        self._north_m_per_deg = math.radians(EQUATOR_RADIUS_M * (1 - ECCENTRICITY_SQUARED) / w_squared**1.5)
        self._east_m_per_deg = math.radians(EQUATOR_RADIUS_M * math.cos(math.radians(lat_deg)) / w_squared**0.5)

    def to_position(self, lat_deg: float, lon_deg: float) -> PositionNE:
        east_deg = math.remainder(lon_deg - self.lon_deg, 360)
        return complex((lat_deg - self.lat_deg) * self._north_m_per_deg, east_deg * self._east_m_per_deg)

    def to_lat_lon_deg(self, position: PositionNE) -> tuple[float, float]:
        lon_deg = math.remainder(self.lon_deg + position.imag / self._east_m_per_deg, 360)
        return self.lat_deg + position.real / self._north_m_per_deg, lon_deg

    def project_points(self, lon_lat_deg: np.ndarray) -> np.ndarray:
        """Convert rows of (longitude, latitude) to rows of (x, y) in metres, as `shapely.transform` needs."""
        return np.array([to_xy(self.to_position(lat_deg, lon_deg)) for lon_deg, lat_deg in lon_lat_deg.tolist()])

    def unproject_points(self, xy_m: np.ndarray) -> np.ndarray:
        """The inverse of `project_points`."""
        return np.array([self.to_lat_lon_deg(from_xy(x, y))[::-1] for x, y in xy_m.tolist()])
