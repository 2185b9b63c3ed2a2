"""The area and volume that the nozzles would spray along a line on the ground."""

import math
from itertools import pairwise

import cv2
import numpy as np

from edge.config.job import Job
from edge.config.rig import Rig
from edge.core.margins import Margins
from edge.core.rate_control import L_MIN_PER_L_HA_M2_S, MAX_TARGET_RATE_FRACTION, REOPEN_RATE_TOLERANCE
from edge.core.target_rate import TargetRates
from ground.geo.local_grid import LocalGrid
from ground.jobs.planning.polylines import SprayPass, compute_directions, compute_stations_m
from ground.jobs.planning.speed_profile import compute_spraying_speeds_m_s

MIN_SAMPLE_SPACING_M = 0.5
SAMPLE_SPACING_CELLS = 3
MAX_SWATH_SAMPLE_COUNT = 5
M2_PER_HA = 1e4
SUBPIXEL_BITS = 4


def clear_swath(mask: np.ndarray, grid: LocalGrid, spray_pass: SprayPass, width_m: float) -> None:
    """Set to False each cell of `mask` that `spray_pass` touches, from where it starts to spray to where it stops."""
    points = spray_pass.trim_to_spray().points
    cells = (points - complex(grid.north_m, grid.west_m)) / grid.cell_size_m + complex(0.5, -0.5)  # -row + column * 1j
    for start, end in pairwise(cells.tolist()):
        side = 0.5j * width_m / grid.cell_size_m * (end - start) / abs(end - start)
        corners = [2**SUBPIXEL_BITS * corner for corner in (start - side, start + side, end + side, end - side)]
        vertices = np.array([(round(corner.imag), round(-corner.real)) for corner in corners], np.int32)
        cv2.fillConvexPoly(mask.view(np.uint8), vertices, (0,), shift=SUBPIXEL_BITS)


class SprayEstimator:
    """Assumes that all untreated ground is crop, and that it takes the highest rate of any grade."""

    def __init__(
        self,
        job: Job,
        rig: Rig,
        grid: LocalGrid,
        allowed_mask: np.ndarray,
        margin_m: float,
        run_out_m: float,
        speed_m_s: float,
    ) -> None:
        """A nozzle opens where its swath is `margin_m` inside `allowed_mask`, now and `run_out_m` further on."""
        self._grid = grid
        self._rig = rig
        self._dose = job.dose
        self._run_out_m = run_out_m
        self._speed_m_s = speed_m_s
        self._spacing_m = max(MIN_SAMPLE_SPACING_M, SAMPLE_SPACING_CELLS * grid.cell_size_m)
        distances_cells = cv2.distanceTransform(allowed_mask.view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
        self._clearance_m = np.asarray(distances_cells, np.float32)
        self._clearance_m *= grid.cell_size_m
        self._clearance_m -= margin_m - grid.cell_size_m / 2  # the distance is to the centre of a forbidden cell
        self._swaths_m = np.array([nozzle.swath_m for nozzle in rig.nozzles])
        self._offsets_m = np.array([nozzle.offset_m[1] for nozzle in rig.nozzles]) - rig.nozzle.offset_m[1]
        sample_count = min(math.ceil(self._swaths_m.max() / grid.cell_size_m), MAX_SWATH_SAMPLE_COUNT)
        self._swath_fractions = ((np.arange(sample_count) + 0.5) / sample_count - 0.5)[:, None, None]
        self._min_untreated_fractions = 1 - np.array(Margins(rig).overlap_fractions)
        self._prescription = TargetRates(job.dose) if job.dose and job.dose.prescription else None
        # Each nozzle's least flow, as its rate in L/ha times the speed in m/s. A nozzle of unknown flow counts as 0.
        min_flows_l_min = np.array([nozzle.flow_curve[0][1] if nozzle.flow_curve else 0 for nozzle in rig.nozzles])
        self._min_outputs = min_flows_l_min / (self._swaths_m * L_MIN_PER_L_HA_M2_S)

    def estimate_pass(
        self, points: np.ndarray, untreated_mask: np.ndarray, run_ups_m: tuple[float, float]
    ) -> SprayPass | None:
        """Return None unless a nozzle opens in both flight directions.

        `points` is the line of the boom's centre. The aircraft stops `run_ups_m` before its start and after its end.
        """
        find_cells = self._grid.find_cells
        vertex_stations_m = compute_stations_m(points)
        length_m = float(vertex_stations_m[-1])
        sample_count = max(round(length_m / self._spacing_m), 1)
        spacing_m = length_m / sample_count
        stations_m = (np.arange(sample_count) + 0.5) * spacing_m
        directions = compute_directions(points)[np.searchsorted(vertex_stations_m, stations_m) - 1, None]
        positions = np.interp(stations_m, vertex_stations_m, points)[:, None] + 1j * directions * self._offsets_m

        swath_positions = positions + 1j * directions * self._swaths_m * self._swath_fractions
        is_sprayed = untreated_mask[find_cells(swath_positions)].mean(axis=0) >= self._min_untreated_fractions
        is_sprayed &= self._clearance_m[find_cells(positions)] >= self._swaths_m / 2
        speeds_m_s = compute_spraying_speeds_m_s(stations_m + run_ups_m[0], length_m + sum(run_ups_m), self._speed_m_s)
        rates_l_ha = self._compute_rates_l_ha(positions, speeds_m_s[:, None])
        is_sprayed &= speeds_m_s[:, None] >= self._compute_min_speeds_m_s(rates_l_ha)
        if not self._has_run_out(positions, directions, is_sprayed):
            return None
        areas_m2 = is_sprayed * self._swaths_m * spacing_m
        return SprayPass(points, stations_m, areas_m2.sum(axis=1), (areas_m2 * rates_l_ha).sum(axis=1) / M2_PER_HA)

    def find_min_speeds_m_s(self, positions: np.ndarray) -> np.ndarray:
        """Return the least speed at which every nozzle may open over each of `positions`."""
        rates_l_ha = self._compute_rates_l_ha(positions[:, None], np.full((len(positions), 1), self._speed_m_s))
        return np.asarray(self._compute_min_speeds_m_s(rates_l_ha).max(axis=1))

    def _compute_min_speeds_m_s(self, rates_l_ha: np.ndarray) -> np.ndarray:
        """Return the speed below which a nozzle would overdose. The last axis of `rates_l_ha` is the nozzle."""
        limits = self._rig.spray
        if not self._dose:
            return np.full(rates_l_ha.shape, max(limits.min_speed_without_rate_m_s, limits.speed_m_s[0]))
        tolerated_l_ha = np.clip(rates_l_ha * (1 + REOPEN_RATE_TOLERANCE), 1e-9, self._dose.max_l_ha)
        return np.asarray(np.maximum(self._min_outputs / tolerated_l_ha, max(limits.speed_m_s[0], 1e-9)))

    def _compute_rates_l_ha(self, positions: np.ndarray, speeds_m_s: np.ndarray) -> np.ndarray:
        if not self._dose:  # the flow is constant
            return np.asarray(self._min_outputs / np.maximum(speeds_m_s, 1e-9))
        if self._prescription:
            rates_l_ha = self._prescription.sample_rates_l_ha(positions)
        else:
            rates_l_ha = np.full(positions.shape, max(self._dose.rates_l_ha))
        return np.asarray(np.minimum(rates_l_ha, MAX_TARGET_RATE_FRACTION * self._dose.max_l_ha))

    def _has_run_out(self, positions: np.ndarray, directions: np.ndarray, is_sprayed: np.ndarray) -> bool:
        """Whether any sprayed sample is still clear of the margin after the run-out, in both directions."""
        samples, nozzles = np.nonzero(is_sprayed)
        for selection in (slice(len(samples) // 2, len(samples) // 2 + 1), slice(None)):  # the middle usually is
            run_outs = directions[samples[selection], 0] * np.array([[-self._run_out_m], [self._run_out_m]])
            cells = self._grid.find_cells(positions[samples[selection], nozzles[selection]] + run_outs)
            if (self._clearance_m[cells] >= self._swaths_m[nozzles[selection]] / 2).all(axis=0).any():
                return True
        return False
