"""The buffers of a job's sensitive areas, which apply only while the wind may blow towards them.

Liquid may not land at a point if part of a sensitive area is within its buffer distance and inside the downwind
sector. The sector spans every recent wind direction, widened by what a gust can add and by the spread of a plume. It is
the full circle if the wind is unknown, too light to have a direction, or varies so much that it would span 180 degrees.
"""

import cmath
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import shapely

from calibration.geometry.position import PositionNE, VelocityNE, to_xy, to_xy_arrays
from edge.config.job import SensitiveArea
from edge.core.droplet_model import compute_gust_m_s

PLUME_HALF_ANGLE_RAD = math.radians(22.5)
# A plume has no direction below 1 m/s. At a mean speed under this one, a lull can fall below that unnoticed.
MIN_DIRECTIONAL_SPEED_M_S = 2.5
ARC_CHORD_COUNT = 12
LINE_HALF_WIDTH_M = 0.01  # gives lines and points an area


class Sector(NamedTuple):
    """A range of less than 180 degrees of the bearings that drift may travel along."""

    first_rad: float
    last_rad: float

    def build_outline(self, radius_m: float) -> np.ndarray:
        """Return the vertices, as north + east * 1j, of a convex polygon that contains this sector of a disc."""
        chord_rad = (self.last_rad - self.first_rad) / ARC_CHORD_COUNT
        bearings_rad = self.first_rad + chord_rad * np.arange(ARC_CHORD_COUNT + 1)
        return np.append(0, radius_m / math.cos(chord_rad / 2) * np.exp(1j * bearings_rad))


def compute_downwind_sector(winds: Sequence[VelocityNE]) -> Sector | None:
    """Return the sector that covers all of `winds`, or None if the buffers apply in every direction."""
    first_rad = math.inf
    last_rad = -math.inf
    for wind in winds:
        # The tolerance absorbs the rounding of a speed that is stated exactly at the minimum.
        if not abs(wind) >= MIN_DIRECTIONAL_SPEED_M_S - 1e-9:
            return None
        half_angle_rad = math.asin(compute_gust_m_s(wind) / abs(wind)) + PLUME_HALF_ANGLE_RAD
        bearing_rad = cmath.phase(winds[0]) + cmath.phase(wind / winds[0])
        first_rad = min(first_rad, bearing_rad - half_angle_rad)
        last_rad = max(last_rad, bearing_rad + half_angle_rad)
    return Sector(first_rad, last_rad) if winds and last_rad - first_rad < math.pi else None


def load_sensitive_shape(area: SensitiveArea) -> Any:
    """Return `area` as prepared polygons, whose distance queries use a spatial index."""
    parts = shapely.make_valid(shapely.get_parts(shapely.from_wkt(area.wkt)))
    shape = shapely.union_all(shapely.buffer(parts, LINE_HALF_WIDTH_M, quad_segs=1))
    shapely.prepare(shape)
    shapely.dwithin(shape, shapely.Point(0, 0), 1)  # builds the index, which must not delay a control step
    return shape


def build_buffer_area(areas: Sequence[SensitiveArea], winds: Sequence[VelocityNE]) -> Any:
    """Return the ground on which no liquid may land in `winds`, for planning. It may be empty."""
    sector = compute_downwind_sector(winds)
    parts = []
    for area in areas:
        shape = load_sensitive_shape(area)
        if sector is None:
            parts.append(shape.buffer(area.downwind_buffer_m))
            continue
        # The Minkowski sum with the reversed sector: the shape, and the sector swept along each of its edges.
        offsets = np.stack(to_xy_arrays(-sector.build_outline(area.downwind_buffer_m)), axis=-1)
        parts.append(shape)
        for ring in shapely.get_rings(shapely.get_parts(shape)):
            vertices = shapely.get_coordinates(ring)[:, None]
            corners = np.concatenate([vertices[:-1] + offsets, vertices[1:] + offsets], axis=1)
            parts += list(shapely.convex_hull(shapely.linestrings(corners)))
    return shapely.union_all(parts)


class DownwindBuffers:
    """Closes the nozzles whose liquid could land in a buffer, with hysteresis so that no valve chatters."""

    def __init__(self, areas: Sequence[SensitiveArea], nozzle_count: int, holdoff_s: float) -> None:
        """A nozzle remains blocked for `holdoff_s` after a buffer has closed it."""
        self._shapes = [load_sensitive_shape(area) for area in areas]
        self._buffers_m = [area.downwind_buffer_m for area in areas]
        self._holdoff_s = holdoff_s
        self._blocked_until_s = [-math.inf] * nozzle_count
        self.is_blocked = [False] * nozzle_count

    def update_blocks(
        self,
        now_s: float,
        winds: Sequence[VelocityNE],
        starts: Sequence[PositionNE],
        ends: Sequence[PositionNE],
        clearances_m: Sequence[float],
    ) -> None:
        """Set `is_blocked`. A nozzle's liquid lands within its clearance of the line from its start to its end."""
        for index, is_in_buffer in enumerate(self._find_conflicts(winds, starts, ends, clearances_m)):
            if is_in_buffer and not self.is_blocked[index]:
                self._blocked_until_s[index] = now_s + self._holdoff_s
            self.is_blocked[index] = is_in_buffer or now_s < self._blocked_until_s[index]

    def _find_conflicts(
        self,
        winds: Sequence[VelocityNE],
        starts: Sequence[PositionNE],
        ends: Sequence[PositionNE],
        clearances_m: Sequence[float],
    ) -> list[bool]:
        radius_m = max(abs(position - starts[0]) for position in (*starts, *ends)) + max(clearances_m)
        if not math.isfinite(abs(sum(starts) + sum(ends)) + sum(clearances_m)):
            return [True] * len(starts)
        is_near = shapely.dwithin(self._shapes, shapely.Point(to_xy(starts[0])), np.add(self._buffers_m, radius_m))
        has_conflict = np.zeros(len(starts), bool)
        if not is_near.any():
            return list(has_conflict.tolist())
        sector = compute_downwind_sector(winds)
        points = np.array([starts, ends]).T
        # The hull of a line of no length is a point. GEOS finds such a line within no distance of a prepared shape.
        segments = shapely.convex_hull(shapely.linestrings(*to_xy_arrays(points)))
        for index in np.flatnonzero(is_near):
            shape = self._shapes[index]
            buffer_m = self._buffers_m[index]
            is_in_range = shapely.dwithin(shape, segments, np.add(clearances_m, buffer_m))
            if sector and is_in_range.any():
                corners = (points[:, :, None] + sector.build_outline(buffer_m)).reshape(len(points), -1)
                plumes = shapely.convex_hull(shapely.linestrings(*to_xy_arrays(corners)))
                is_in_range &= shapely.dwithin(shape, plumes, clearances_m)
            has_conflict |= is_in_range
        return list(has_conflict.tolist())
