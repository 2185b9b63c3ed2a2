"""Strips as a numpy structured array. `start` and `end` are `PositionNE` values."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import shapely

from calibration.geometry.position import to_north_east, to_xy_arrays
from edge.core.events import DRY, RETRACTED, WETTING_STATES, SwathSegment
from edge.core.reasons import Reason

STATE_CODES = {
    state: code for code, state in enumerate((*WETTING_STATES, Reason.NOT_CROP, Reason.NOT_PRESCRIBED, RETRACTED))
}
# `sign` is -1 for a dry strip, which subtracts part of an earlier strip, and otherwise 1.
FLOAT_COLUMNS = "width_m", "sign", "state", "start_s", "end_s", "litres", "confirmed"
STRIP_DTYPE = np.dtype([("start", complex), ("end", complex), *((name, float) for name in FLOAT_COLUMNS)])


def flatten_strip(strip: SwathSegment) -> tuple[float, ...]:
    """Return the floats of one row of `STRIP_DTYPE`."""
    sign = -1 if strip.state == DRY else 1
    rectangle = *to_north_east(strip.start_m), *to_north_east(strip.end_m), strip.width_m, sign
    return *rectangle, STATE_CODES.get(strip.state, -1), strip.start_s, strip.end_s, strip.volume_l, strip.confirmed


def build_strip_table(strips: Sequence[SwathSegment]) -> np.ndarray:
    return np.array([flatten_strip(strip) for strip in strips], float).ravel().view(STRIP_DTYPE)


def has_state(strips: np.ndarray, *states: str) -> np.ndarray:
    """Return the mask of the rows that are in any of `states`."""
    return np.isin(strips["state"], [STATE_CODES[state] for state in states])


def compute_signed_areas_m2(strips: np.ndarray) -> np.ndarray:
    return np.asarray(np.abs(strips["end"] - strips["start"]) * strips["width_m"] * strips["sign"])


def merge_strips(strips: np.ndarray) -> Any:
    """Return the union of rows of a strip table, with x as metres east and y as metres north."""
    strips = strips[strips["start"] != strips["end"]]
    vectors = strips["end"] - strips["start"]
    sides = 1j * vectors / np.abs(vectors) * strips["width_m"] / 2
    corners = np.column_stack(
        [strips["start"] - sides, strips["start"] + sides, strips["end"] + sides, strips["end"] - sides]
    )
    corners = np.unique(corners.round(2), axis=0)  # a stationary aircraft repeats its strips
    rectangles = shapely.polygons(np.stack(to_xy_arrays(corners), axis=-1))
    return shapely.union_all(shapely.convex_hull(rectangles[shapely.area(rectangles) > 0]))
