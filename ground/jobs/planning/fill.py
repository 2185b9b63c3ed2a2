"""Fill passes: straight passes at any heading, over the ground that the lanes miss beside a no-fly area.

A lane stops at such an area, and the aircraft is too slow to spray near a stop. A pass that goes by it keeps its speed.
"""

import math
from collections.abc import Callable, Iterator

import numpy as np

from calibration.geometry.position import PositionNE
from ground.geo.local_grid import LocalGrid
from ground.jobs.planning.airspace import Airspace
from ground.jobs.planning.speed_profile import compute_spraying_speeds_m_s

HEADING_COUNT = 24  # in 180 degrees
OFFSETS_PER_SWATH = 4
MAX_SAMPLE_COUNT = 2000
MIN_SAMPLE_SPACING_M = 0.5
MAX_FILL_PASS_COUNT = 24


def generate_fill_lines(
    missed_mask: np.ndarray,
    grid: LocalGrid,
    airspace: Airspace,
    wind_offset: PositionNE,
    swath_m: float,
    speed_m_s: float,
    find_min_speeds_m_s: Callable[[np.ndarray], np.ndarray],
    min_area_m2: float,
) -> Iterator[np.ndarray]:
    """Yield lines on the ground, greedily by the area that each adds, while that is at least `min_area_m2`."""
    positions, sample_area_m2 = _sample_mask(missed_mask, grid)
    min_sample_count = math.ceil(min_area_m2 / sample_area_m2)
    if len(positions) < min_sample_count:
        return
    min_speeds_m_s = find_min_speeds_m_s(positions)
    radius_m = math.hypot(*grid.shape) * grid.cell_size_m
    strips = list(_list_strips(positions, swath_m, min_sample_count))
    chords = [centre - wind_offset + direction * np.array([-radius_m, radius_m]) for centre, direction, _ in strips]
    candidates = []
    for (centre, direction, indices), ranges_m in zip(strips, airspace.clip_polylines(chords), strict=True):
        stations_m = ((positions[indices] - centre) / direction).real + radius_m
        for start_m, end_m in ranges_m:
            speeds_m_s = compute_spraying_speeds_m_s(stations_m - start_m, end_m - start_m, speed_m_s)
            sprayed_indices = indices[speeds_m_s >= min_speeds_m_s[indices]]
            if len(sprayed_indices) >= min_sample_count:
                candidates.append((centre, direction, sprayed_indices))

    is_missed = np.ones(len(positions), bool)
    for _ in range(MAX_FILL_PASS_COUNT):
        counts = [np.count_nonzero(is_missed[indices]) for _, _, indices in candidates]
        if max(counts, default=0) < min_sample_count:
            return
        centre, direction, indices = candidates[counts.index(max(counts))]
        stations_m = ((positions[indices[is_missed[indices]]] - centre) / direction).real
        half_spacing_m = math.sqrt(sample_area_m2) / 2
        yield centre + direction * np.array([stations_m.min() - half_spacing_m, stations_m.max() + half_spacing_m])
        is_missed[indices] = False


def _sample_mask(mask: np.ndarray, grid: LocalGrid) -> tuple[np.ndarray, float]:
    """Return evenly spaced positions in the true cells, and the area in m² that each stands for."""
    stride = max(
        round(MIN_SAMPLE_SPACING_M / grid.cell_size_m), math.ceil((np.count_nonzero(mask) / MAX_SAMPLE_COUNT) ** 0.5), 1
    )
    rows, columns = np.nonzero(mask[::stride, ::stride])
    return grid.compute_cell_centres_m(rows * stride, columns * stride), (stride * grid.cell_size_m) ** 2


def _list_strips(
    positions: np.ndarray, swath_m: float, min_sample_count: int
) -> Iterator[tuple[PositionNE, complex, np.ndarray]]:
    """Yield a point on the centre line, the direction and the indices into `positions` of each well filled swath."""
    origin = complex(positions.mean())
    for direction in np.exp(1j * math.pi * np.arange(HEADING_COUNT) / HEADING_COUNT).tolist():
        offsets_m = ((positions - origin) / direction).imag
        order = offsets_m.argsort()
        centres_m = np.arange(offsets_m.min() - swath_m / 2, offsets_m.max() + swath_m / 2, swath_m / OFFSETS_PER_SWATH)
        firsts, lasts = np.searchsorted(offsets_m[order], [centres_m - swath_m / 2, centres_m + swath_m / 2])
        for index in np.flatnonzero(lasts - firsts >= min_sample_count):
            yield origin + 1j * direction * centres_m[index], direction, order[firsts[index] : lasts[index]]
