"""The as-applied map: the dose on each cell, the ground left untreated and why, and the chemical saved."""

from collections.abc import Iterable
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np
import shapely

from calibration.geometry.position import to_xy_arrays
from edge.config.job import Job
from edge.config.rig import Rig
from edge.core import events
from edge.core.events import CoverageEvent
from edge.core.margins import Margins
from edge.core.rasterize import iter_segment_batches
from edge.core.reasons import Reason
from ground.geo.local_grid import LocalGrid
from ground.jobs.coverage_status import REASON_CODES, UNTREATED_REASONS, CoverageStatus
from ground.jobs.record_schema import AppliedMetrics, ChemicalSaving, MapMetrics
from ground.jobs.strip_table import build_strip_table, compute_signed_areas_m2, has_state, merge_strips
from ground.jobs.units import M2_PER_HA
from ground.jobs.volume_totals import BASES, Basis, SortieVolumes, VolumeTotals, round_optional


class CellState(IntEnum):
    """The values are those of the GeoTIFF's `state` band."""

    UNTREATED = 0
    CONFIRMED = 1
    UNCONFIRMED = 2
    DRY = 3
    UNCERTAIN = 4
    UNCOMMANDED = 5


CELL_STATE_NAMES = "untreated", "confirmed", "commanded only", "dry", "uncertain", "uncommanded"
# A nozzle that closes for one of these reasons can leave a gap, which the reason's own name would not suggest.
GAP_LABELS: dict[str, str] = {
    Reason.ALREADY_SPRAYED: "gap beside sprayed ground",
    Reason.NOT_PRESCRIBED: "edge of a zone that wants nothing",
}
MISSED_REASON_LABELS = tuple(GAP_LABELS.get(reason, reason) for reason in UNTREATED_REASONS)


class BoundaryBand(NamedTuple):
    """The safety margin along the edges. `mask` also has every cell where the geofence closed a nozzle."""

    width_m: float
    mask: np.ndarray


class AsAppliedMap:
    """Every array has the grid's shape. Add all sorties before reading a property."""

    def __init__(
        self, grid: LocalGrid, job: Job | None, covers_whole_job: bool, bases: Iterable[Basis] = BASES
    ) -> None:
        """If `covers_whole_job` is False, the map is of one flight, and ground not flown over is not missed.

        Doses are mapped only on `bases`.
        """
        self.grid = grid
        self.job = job
        self.status = CoverageStatus(grid, job)
        self.sorties: list[SortieVolumes] = []
        self._covers_whole_job = covers_whole_job
        self._rigs: list[Rig] = []
        self._doses_l_ha = {basis: np.zeros(grid.shape, np.float32) for basis in bases}
        self._unconfirmed_passes = np.zeros(grid.shape, np.int16)
        self._outside_passes = np.zeros(grid.shape if job else 0, np.int32)

    def add_sortie(
        self,
        entries: Iterable[CoverageEvent],
        volumes: SortieVolumes,
        rig: Rig,
        flown_allowed_mask: np.ndarray | None = None,
    ) -> None:
        """`flown_allowed_mask` marks the cells that the job allowed in this sortie, if it has been amended since."""
        self.sorties.append(volumes)
        self._rigs.append(rig)
        for batch in iter_segment_batches(entries):
            indices, cells = self.status.add_strips(batch)
            strips = build_strip_table(batch)
            if self.job:
                allowed_mask = self.status.allowed_mask if flown_allowed_mask is None else flown_allowed_mask
                is_wetted = has_state(strips, Reason.CROP, events.DRY, events.UNCOMMANDED, events.RETRACTED)[indices]
                is_outside = is_wetted & ~allowed_mask.ravel()[cells]
                signs = strips["sign"].astype(np.int32)[indices[is_outside]]
                np.add.at(self._outside_passes.ravel(), cells[is_outside], signs)
            is_commanded = has_state(strips, Reason.CROP, events.DRY)[indices]
            self._add_doses(strips, volumes, indices[is_commanded], cells[is_commanded])

    def _add_doses(self, strips: np.ndarray, volumes: SortieVolumes, indices: np.ndarray, cells: np.ndarray) -> None:
        areas_ha = np.maximum(np.abs(compute_signed_areas_m2(strips)), 1e-9) / M2_PER_HA
        volumes_l = volumes.compute_volumes_l(strips)
        for basis, doses_l_ha in self._doses_l_ha.items():
            np.add.at(doses_l_ha.ravel(), cells, (volumes_l[basis] / areas_ha).astype(np.float32)[indices])
        is_confirmed = (strips["confirmed"] > 0) & volumes.commands_sent
        increments = np.where(is_confirmed, 0, strips["sign"]).astype(np.int16)
        np.add.at(self._unconfirmed_passes.ravel(), cells, increments[indices])

    @property
    def bounds_m(self) -> tuple[float, float, float, float]:
        """The west, south, east and north edges of the grid."""
        grid = self.grid
        row_count, column_count = grid.shape
        south_m = grid.north_m - row_count * grid.cell_size_m
        return grid.west_m, south_m, grid.west_m + column_count * grid.cell_size_m, grid.north_m

    @cached_property
    def totals(self) -> VolumeTotals:
        return VolumeTotals(self.sorties)

    @cached_property
    def treated_mask(self) -> np.ndarray:
        return np.asarray(self.status.passes > 0)

    @cached_property
    def cell_states(self) -> np.ndarray:
        """The `CellState` of each cell, as uint8."""
        states = self.treated_mask.astype(np.uint8)
        states[self.treated_mask & (self._unconfirmed_passes > 0)] = CellState.UNCONFIRMED
        states[self.status.compute_untreated_mask(events.DRY)] = CellState.DRY
        states[self.status.compute_untreated_mask(events.UNCERTAIN)] = CellState.UNCERTAIN
        states[self.status.uncommanded_mask] = CellState.UNCOMMANDED
        return states

    def compute_state_mask(self, state: CellState) -> np.ndarray:
        return np.asarray(self.cell_states == state.value)

    @cached_property
    def doses_l_ha(self) -> dict[Basis, np.ndarray]:
        """The dose on each basis that is known anywhere. It is NaN where unknown, and 0 on untreated ground."""
        for doses in self._doses_l_ha.values():
            doses[~self.treated_mask] = 0
            doses[self.cell_states >= CellState.UNCERTAIN.value] = np.nan
            np.maximum(doses.round(2, out=doses), 0, out=doses)
        return {
            basis: doses for basis, doses in self._doses_l_ha.items() if (np.isfinite(doses) & self.treated_mask).any()
        }

    @cached_property
    def _boundary_band(self) -> BoundaryBand:
        """The margin varies with height, speed and wind, and is not journalled, so its width is inferred.

        It is the least distance from an edge at which ground was treated, plus the clearance that one more nozzle
        needs, but no more than the greatest distance at which the geofence closed a nozzle.
        """
        geofence_mask = self.status.reason_codes == REASON_CODES[Reason.BOUNDARY]
        if not self._covers_whole_job:
            return BoundaryBand(0.0, geofence_mask)
        allowed_mask = self.status.allowed_mask
        edge_distances_m = cv2.distanceTransform(allowed_mask.view(np.uint8), cv2.DIST_L2, 5) * self.grid.cell_size_m
        min_margin_m, clearance_m = np.max([_compute_min_margin_and_clearance_m(rig) for rig in self._rigs], axis=0)
        nearest_treated_m = edge_distances_m.min(where=self.treated_mask & allowed_mask, initial=np.inf)
        farthest_closed_m = edge_distances_m.max(where=geofence_mask, initial=0)
        width_m = float(max(min_margin_m, min(nearest_treated_m + clearance_m, farthest_closed_m)))
        return BoundaryBand(width_m, geofence_mask | (edge_distances_m <= width_m))

    @cached_property
    def _remaining_mask(self) -> np.ndarray:
        """The missed cells together with those of the safety margin."""
        return self.status.compute_missed_mask()

    @cached_property
    def margin_mask(self) -> np.ndarray:
        """The cells that need a dose, but are too near an edge to receive one."""
        return np.asarray(self._remaining_mask & self._boundary_band.mask & ~self.compute_state_mask(CellState.DRY))

    @cached_property
    def missed_mask(self) -> np.ndarray:
        missed = self._remaining_mask & ~self.margin_mask
        if self._covers_whole_job:
            return np.asarray(missed)
        is_fault = np.array(
            [code > 0 and reason not in events.PLANNED_REASONS for reason, code in REASON_CODES.items()]
        )
        return np.asarray(missed & is_fault[self.status.reason_codes])

    @cached_property
    def _unprescribed_mask(self) -> np.ndarray | None:
        """The untreated cells whose prescribed rate is 0. Missions avoid them, so no strip records them."""
        if not self._covers_whole_job or self.status.prescribed_l_ha is None:
            return None
        mask = self.compute_state_mask(CellState.UNTREATED) & ~self.status.compute_untreated_mask(Reason.NOT_CROP)
        return np.asarray(
            self.status.allowed_mask & (self.status.prescribed_l_ha == 0) & mask & ~self._boundary_band.mask
        )

    @property
    def spared_mask(self) -> np.ndarray:
        """The cells that were deliberately not treated, and that blanket spraying would have treated."""
        unprescribed_mask = self._unprescribed_mask
        if unprescribed_mask is None:
            unprescribed_mask = self.status.compute_untreated_mask(Reason.NOT_PRESCRIBED)
        if not self.status.is_selective:
            return unprescribed_mask
        return np.asarray(self.status.compute_untreated_mask(Reason.NOT_CROP) | unprescribed_mask)

    def compute_metrics(self, product_per_l: float | None) -> AppliedMetrics:
        return {**self.totals.compute_metrics(product_per_l), **self._compute_map_metrics()}

    def _compute_map_metrics(self) -> MapMetrics:
        cell_counts = np.bincount(self.status.reason_codes[self.missed_mask], minlength=len(UNTREATED_REASONS))
        areas_m2 = cell_counts * self.grid.cell_size_m**2
        m2_by_reason = {MISSED_REASON_LABELS[code]: round(float(areas_m2[code]), 1) for code in np.argsort(-areas_m2)}
        metrics: MapMetrics = {
            "missed_m2": self._measure_mask_m2(self.missed_mask),
            "missed_m2_by_reason": {reason: area_m2 for reason, area_m2 in m2_by_reason.items() if area_m2},
            "narrow_gaps_m2": None,
            "small_targets_m2": self._measure_mask_m2(self.status.compute_untreated_mask(Reason.TARGET_TOO_SMALL)),
            "margin_m2": self._measure_mask_m2(self.margin_mask),
            "margin_m": None,
            "sprayed_outside_m2": None,
            "treated_outside_present_boundary_m2": None,
            "pitch_m": round(self.grid.cell_size_m, 2),
        }
        if self._covers_whole_job:
            metrics["narrow_gaps_m2"] = self._measure_mask_m2(
                self.status.compute_pending_mask() & ~self._remaining_mask
            )
            metrics["margin_m"] = round(self._boundary_band.width_m, 1)
        if self.job:
            outside_mask = self.treated_mask & ~self.status.allowed_mask
            metrics["sprayed_outside_m2"] = self._measure_outside_m2()
            metrics["treated_outside_present_boundary_m2"] = self._measure_mask_m2(outside_mask)
        return metrics

    def _measure_mask_m2(self, mask: np.ndarray) -> float:
        return round(int(np.count_nonzero(mask)) * self.grid.cell_size_m**2, 1)

    def _measure_outside_m2(self) -> float:
        """Return the wetted area that the job did not allow at the time, including any beyond the grid."""
        extent = shapely.box(*self.bounds_m)
        strips: np.ndarray = np.concatenate([sortie.strips for sortie in self.sorties])
        strips = strips[has_state(strips, Reason.CROP, events.UNCOMMANDED, events.RETRACTED)]
        interior = extent.buffer(-strips["width_m"].max(initial=0) / 2)
        shapely.prepare(interior)
        is_mapped = np.ones(len(strips), bool)
        for positions in (strips["start"], strips["end"]):
            is_mapped &= shapely.contains_xy(interior, *to_xy_arrays(positions))
        unmapped_m2 = merge_strips(strips[~is_mapped]).difference(extent).area
        return round(self._measure_mask_m2(self._outside_passes > 0) + float(unmapped_m2), 1)

    def compute_saving(self) -> ChemicalSaving:
        """Compare with one blanket pass over the treated and the spared ground. Missed ground is on neither side."""
        totals = self.totals
        camera_reasons = [Reason.NOT_CROP] if self.status.is_selective else []
        if self._unprescribed_mask is None:
            spared_m2 = totals.measure_untreated_m2(*camera_reasons, Reason.NOT_PRESCRIBED)
        else:
            spared_m2 = totals.measure_untreated_m2(*camera_reasons) + self._measure_mask_m2(self._unprescribed_mask)
        blanket_m2 = totals.treated_m2 + spared_m2

        # With a single rate, the blanket dose is the dose that was applied, so that underdosing is not a saving.
        blanket_l_ha = saved_l = None
        dose_ratio = 1.0
        dose_text = "the same dose"
        if totals.commanded_l and totals.swept_m2:
            applied_l_ha = totals.commanded_l / totals.swept_m2 * M2_PER_HA
            blanket_l_ha = applied_l_ha
            rates_l_ha = set(self.job.dose.rates_l_ha) if self.job and self.job.dose else set()
            if len(rates_l_ha) > 1:
                blanket_l_ha = max(rates_l_ha)
                dose_text = f"{blanket_l_ha:.3g} L/ha, the job's highest rate"
            dose_ratio = applied_l_ha / blanket_l_ha
            saved_l = blanket_l_ha * blanket_m2 / M2_PER_HA - totals.commanded_l
        return {
            # Adding 0.0 turns a rounded -0.0 into 0.0.
            "share": round(1 - totals.swept_m2 * dose_ratio / blanket_m2, 3) + 0.0 if blanket_m2 else None,
            "volume_l": round_optional(saved_l, 3),
            "spared_m2": round(spared_m2, 1),
            "blanket_m2": round(blanket_m2, 1),
            "blanket_l_ha": round_optional(blanket_l_ha, 2),
            "basis": f"What was commanded, against one pass at {dose_text}, over the {blanket_m2:,.0f} m² that was "
            "sprayed, or left as not crop or not prescribed. Missed ground and safety margins are no saving.",
        }


def _compute_min_margin_and_clearance_m(rig: Rig) -> tuple[float, float]:
    """Return the rig's margin without drift, and the extra clearance at which one more nozzle opens."""
    margins = Margins(rig)
    error_m = rig.spray.position_error_m
    max_swath_m = max(nozzle.swath_m for nozzle in rig.nozzles)
    return margins.compute_side_margin_m(error_m, 0, 0), margins.compute_reopen_margin_m(error_m) + max_swath_m
