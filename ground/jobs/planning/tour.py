"""The order and the direction in which passes are flown: nearest neighbour, improved by 2-opt."""

from collections.abc import Callable, Sequence

import numpy as np

from calibration.geometry.position import PositionNE
from ground.jobs.planning.polylines import SprayPass

CANDIDATE_COUNT = 6  # the nearest ends, which are tested for an obstacle in the way
BLOCKED_LINK_FACTOR = 3  # a link that needs a detour counts as this many times its straight length
MAX_SWEEP_COUNT = 4
MIN_IMPROVED_LINK_M = 10
MIN_GAIN_M = 0.5

VisibilityTest = Callable[[PositionNE, PositionNE], bool]


def order_passes(
    passes: Sequence[SprayPass], origin: PositionNE, is_visible: VisibilityTest, can_be_first: np.ndarray | None = None
) -> list[SprayPass]:
    """Return `passes` in flight order from `origin`, each in its flight direction. `can_be_first` is a mask."""
    if not passes:
        return []
    # End 2i is the start of pass i, and end 2i + 1 is its end. A tour lists the end at which each pass is entered.
    ends = np.array([(spray_pass.start, spray_pass.end) for spray_pass in passes]).ravel()
    distances_m = np.abs(ends - origin)
    if can_be_first is not None:
        distances_m[~can_be_first.repeat(2)] = np.inf
    tour = _build_greedy_tour(ends, int(distances_m.argmin()), is_visible)
    for _ in range(MAX_SWEEP_COUNT):
        if not _reverse_sections(tour, ends, is_visible):
            break
    return [passes[end // 2].reverse_direction() if end % 2 else passes[end // 2] for end in tour.tolist()]


def _compute_link_cost_m(start: PositionNE, end: PositionNE, is_visible: VisibilityTest) -> float:
    return abs(end - start) * (1 if is_visible(start, end) else BLOCKED_LINK_FACTOR)


def _build_greedy_tour(ends: np.ndarray, first_end: int, is_visible: VisibilityTest) -> np.ndarray:
    tour = [first_end]
    remaining = np.arange(len(ends))
    while len(remaining := remaining[remaining >> 1 != tour[-1] >> 1]):
        position = complex(ends[tour[-1] ^ 1])
        offsets = ends[remaining] - position
        squared_distances_m2 = offsets.real**2 + offsets.imag**2
        nearest = np.argpartition(squared_distances_m2, min(CANDIDATE_COUNT, len(remaining) - 1))[:CANDIDATE_COUNT]
        best_cost_m = np.inf
        best_end = 0
        for end in remaining[nearest[np.argsort(squared_distances_m2[nearest])]].tolist():
            if abs(ends[end] - position) >= best_cost_m:
                break
            cost_m = _compute_link_cost_m(position, complex(ends[end]), is_visible)
            if cost_m < best_cost_m:
                best_cost_m = cost_m
                best_end = end
        tour.append(best_end)
    return np.array(tour)


def _reverse_sections(tour: np.ndarray, ends: np.ndarray, is_visible: VisibilityTest) -> bool:
    """Reverse each section of `tour`, in place, whose reversal shortens it. Return whether any did."""
    has_improved = False
    entries = ends[tour]
    exits = ends[tour ^ 1]
    for link in range(len(tour) - 1):  # link i joins pass i to pass i + 1; the last pass has none
        length_m = abs(entries[link + 1] - exits[link])
        if length_m < MIN_IMPROVED_LINK_M:
            continue
        gains_m = length_m - np.abs(exits - exits[link])
        gains_m[:-1] += np.abs(entries[1:] - exits[:-1]) - np.abs(entries[1:] - entries[link + 1])
        gains_m[link] = 0
        other_link = int(gains_m.argmax())
        if gains_m[other_link] < MIN_GAIN_M:
            continue
        first, last = sorted((link, other_link))
        old_links = [(exits[first], entries[first + 1])]
        new_links = [(exits[first], exits[last])]
        if last + 1 < len(tour):
            old_links.append((exits[last], entries[last + 1]))
            new_links.append((entries[first + 1], entries[last + 1]))
        old_cost_m, new_cost_m = (
            sum(_compute_link_cost_m(start, end, is_visible) for start, end in links)
            for links in (old_links, new_links)
        )
        if new_cost_m < old_cost_m:
            tour[first + 1 : last + 1] = tour[first + 1 : last + 1][::-1] ^ 1
            entries = ends[tour]
            exits = ends[tour ^ 1]
            has_improved = True
    return has_improved
