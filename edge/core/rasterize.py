"""The grid cells that swath segments cover. A segment covers a cell if it contains its centre, so adjacent segments
never share one."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

import numpy as np

from calibration.geometry.position import to_north_east
from edge.core.events import CoverageEvent, SwathSegment

SEGMENT_BATCH_SIZE = 2048


def iter_segment_batches(events: Iterable[CoverageEvent]) -> Iterator[list[SwathSegment]]:
    """Yield the swath segments among `events`, in lists of bounded size."""
    segments = (event for event in events if isinstance(event, SwathSegment))
    while batch := list(islice(segments, SEGMENT_BATCH_SIZE)):
        yield batch


def expand_ranges(starts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Expand half-open integer ranges. Return each integer's range index, and the integers."""
    counts = np.maximum(stops - starts, 0)
    range_indices = np.repeat(np.arange(len(counts)), counts)
    return range_indices, np.arange(len(range_indices)) + (starts - np.cumsum(counts) + counts)[range_indices]


def _ceil_to_index(coordinates: np.ndarray) -> np.ndarray:
    return np.asarray(np.ceil(np.clip(coordinates, -1e9, 1e9)), np.intp)


def find_covered_cells(
    segments: Sequence[SwathSegment], cell_size_m: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each cell's segment index, row and column. Rows run north; cell [0, 0] has a corner at the origin."""
    table = np.array(
        [(*to_north_east(segment.start_m), *to_north_east(segment.end_m), segment.width_m / 2) for segment in segments]
    )
    table = table.reshape(-1, 5).T / cell_size_m
    start_y, start_x, end_y, end_x = table[:4] - 0.5
    half_width = table[4]
    length = np.hypot(end_y - start_y, end_x - start_x)
    bearing = np.arctan2(end_x - start_x, end_y - start_y) + 1e-9  # never exactly along an axis
    cos, sin = np.cos(bearing), np.sin(bearing)

    corner_extent = half_width * np.abs(sin)
    first_rows = _ceil_to_index(np.minimum(start_y, end_y) - corner_extent)
    stop_rows = _ceil_to_index(np.maximum(start_y, end_y) + corner_extent)
    indices, rows = expand_ranges(first_rows, stop_rows)

    # Intersect each row with the lines of its rectangle's two ends and two sides.
    y = rows - start_y[indices]
    cos, sin = cos[indices], sin[indices]
    end_crossings = np.array([-y * cos, length[indices] - y * cos]) / sin
    side_crossings = np.array([y * sin - half_width[indices], y * sin + half_width[indices]]) / cos
    west = np.maximum(end_crossings.min(axis=0), side_crossings.min(axis=0)) + start_x[indices]
    east = np.minimum(end_crossings.max(axis=0), side_crossings.max(axis=0)) + start_x[indices]
    row_indices, columns = expand_ranges(_ceil_to_index(west), _ceil_to_index(east))
    return indices[row_indices], rows[row_indices], columns
