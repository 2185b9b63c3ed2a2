"""Volumes and areas, summed from the strips without a raster.

There are three bases. Commanded is what the nozzles were commanded to deliver, confirmed is the part of it for which
the autopilot reported the outputs open, and measured is what the flow meter counted. Dry, uncertain, uncommanded and
retracted strips are in none of their areas and doses.
"""

from array import array
from collections.abc import Iterable, Sequence
from typing import Literal

import numpy as np

from edge.core.events import (
    DRY,
    RETRACTED,
    UNCERTAIN,
    UNCOMMANDED,
    WETTING_STATES,
    CoverageCheckpoint,
    CoverageEvent,
    SwathSegment,
)
from edge.core.reasons import Reason
from ground.jobs.areas import StripAreas
from ground.jobs.metering import MeterAllocation
from ground.jobs.record_schema import AppliedAmounts, StripMetrics
from ground.jobs.strip_table import STATE_CODES, STRIP_DTYPE, flatten_strip, has_state
from ground.jobs.units import M2_PER_HA

Basis = Literal["commanded", "confirmed", "measured"]
BASES: tuple[Basis, ...] = "commanded", "confirmed", "measured"


class SortieVolumes:
    """The strips and the meter readings of one sortie."""

    def __init__(self, entries: Iterable[CoverageEvent], commands_sent: bool = True) -> None:
        """If `commands_sent` is False, as in a replay, nothing is confirmed or measured."""
        strip_values = array("d")
        meter_values = array("d")
        for entry in entries:
            if isinstance(entry, SwathSegment):
                if entry.state in STATE_CODES:
                    strip_values.extend(flatten_strip(entry))
            elif isinstance(entry, CoverageCheckpoint) and entry.measured_l is not None:
                meter_values.extend((entry.at_s, entry.measured_l))
        strips: np.ndarray = np.frombuffer(strip_values, STRIP_DTYPE)
        self.strips = strips
        self.commands_sent = commands_sent
        self.has_sprayed = bool(has_state(strips, *WETTING_STATES, RETRACTED).any())
        self.is_flow_known = bool(strips["litres"].any())
        self.measured_l: float | None = None
        self.meter_allocation: MeterAllocation | None = None
        self.excluded_measured_l = 0.0  # the part of `measured_l` that is in no dose
        if commands_sent and meter_values:
            mark_times_s, counted_l = np.frombuffer(meter_values).reshape(-1, 2).T
            excluded_l = strips["litres"] * has_state(strips, UNCOMMANDED, RETRACTED)
            signed_volumes_l = _compute_commanded_l(strips) + excluded_l
            self.measured_l = float(counted_l[-1])
            self.meter_allocation = MeterAllocation(mark_times_s, counted_l, strips, signed_volumes_l)
            self.excluded_measured_l = float(np.nansum(excluded_l * self.meter_allocation.get_ratios(strips["end_s"])))

    @property
    def wetted_strips(self) -> np.ndarray:
        """The strips in which liquid left a nozzle, or may have."""
        return np.asarray(self.strips[has_state(self.strips, *WETTING_STATES, RETRACTED)])

    def measure_uncommanded_s(self, unlocated_only: bool = False) -> float:
        """Return for how long at least one nozzle had uncommanded flow."""
        strips = self.strips[has_state(self.strips, UNCOMMANDED)]
        if unlocated_only:
            strips = strips[strips["start"] == strips["end"]]
        starts_s = np.sort(strips["start_s"])
        ends_s = np.sort(strips["end_s"])
        overlaps_s = np.maximum(ends_s[:-1] - starts_s[1:], 0)
        return float((ends_s - starts_s).sum() - overlaps_s.sum())

    def compute_volumes_l(self, strips: np.ndarray) -> dict[Basis, np.ndarray]:
        """Return the signed volume of each of `strips`, which are of this sortie, on each basis. NaN is unknown."""
        unknown = np.full(len(strips), np.nan)
        commanded_l = _compute_commanded_l(strips) if self.is_flow_known else unknown
        allocation = self.meter_allocation
        return {
            "commanded": commanded_l,
            "confirmed": commanded_l * strips["confirmed"] if self.commands_sent else unknown,
            "measured": commanded_l * allocation.get_ratios(strips["end_s"]) if allocation else unknown,
        }


class VolumeTotals:
    """Totals of one or more sorties. A volume is known only if it is known for every sortie that sprayed."""

    def __init__(self, sorties: Sequence[SortieVolumes]) -> None:
        self._sorties = sorties
        self._strips: np.ndarray = np.concatenate([sortie.strips for sortie in sorties])
        self._areas = StripAreas(self._strips)
        self._commanded_mask = has_state(self._strips, Reason.CROP, DRY)
        spraying_sorties = [sortie for sortie in sorties if sortie.has_sprayed]
        self._is_flow_known = all(sortie.is_flow_known for sortie in spraying_sorties)
        self._is_metered = all(sortie.meter_allocation for sortie in spraying_sorties or sorties)
        self.treated_m2, self.overlap_m2 = self._areas.measure_covered(self._commanded_mask)
        self.swept_m2 = self._areas.measure_swept_m2(self._commanded_mask)
        self.commanded_l = self._sum_volume_l(self._commanded_mask)

    def measure_untreated_m2(self, *states: str) -> float:
        """Return the area under strips in `states` that was never treated."""
        mask = self._commanded_mask | has_state(self._strips, *states)
        return max(self._measure_covered_m2(mask) - self.treated_m2, 0.0)

    def compute_metrics(self, product_per_l: float | None = None) -> StripMetrics:
        sorties = self._sorties
        allocations = [sortie.meter_allocation for sortie in sorties if sortie.meter_allocation]
        dry_mask = has_state(self._strips, DRY)
        uncommanded_mask = has_state(self._strips, UNCOMMANDED)
        retracted_mask = has_state(self._strips, RETRACTED)
        return {
            "commanded": _build_amounts(self.commanded_l, self.treated_m2, product_per_l),
            "confirmed": self._compute_confirmed_amounts(product_per_l),
            "measured": self._compute_measured_amounts(product_per_l),
            "overlap_m2": round(self.overlap_m2, 1),
            "dry_m2": round(self._areas.measure_swept_m2(dry_mask), 1),
            "dry_l": round_optional(self._sum_volume_l(dry_mask), 3),
            "uncertain_m2": round(self.measure_untreated_m2(UNCERTAIN), 1),
            "uncertain_l": round_optional(self._sum_volume_l(has_state(self._strips, UNCERTAIN)), 3),
            "uncommanded_m2": round(self._measure_covered_m2(uncommanded_mask), 1),
            "uncommanded_l": round_optional(self._sum_volume_l(uncommanded_mask), 3),
            "uncommanded_s": round(sum(sortie.measure_uncommanded_s() for sortie in sorties), 2),
            "unlocated_s": round(sum(sortie.measure_uncommanded_s(unlocated_only=True) for sortie in sorties), 2),
            "retracted_m2": round(self._measure_covered_m2(retracted_mask), 1),
            "retracted_l": round_optional(self._sum_volume_l(retracted_mask), 3),
            "unplaced_l": round(sum(item.unallocated_l for item in allocations), 3) if allocations else None,
        }

    def _compute_confirmed_amounts(self, product_per_l: float | None) -> AppliedAmounts:
        if not all(sortie.commands_sent for sortie in self._sorties):
            return _build_amounts(None, None, None)
        mask = self._commanded_mask & (self._strips["confirmed"] > 0)
        return _build_amounts(self._sum_volume_l(mask), self._measure_covered_m2(mask), product_per_l)

    def _compute_measured_amounts(self, product_per_l: float | None) -> AppliedAmounts:
        """The volume is the meter's whole count. The dose excludes the part that is not on the treated area."""
        if not self._is_metered:
            return _build_amounts(None, None, None)
        counted_l = sum(sortie.measured_l or 0 for sortie in self._sorties)
        excluded_l = sum(sortie.excluded_measured_l for sortie in self._sorties)
        amounts = _build_amounts(counted_l, self.treated_m2, product_per_l)
        amounts["dose_l_ha"] = _compute_dose_l_ha(max(counted_l - excluded_l, 0), self.treated_m2)
        return amounts

    def _measure_covered_m2(self, mask: np.ndarray) -> float:
        return self._areas.measure_covered(mask).at_least_once_m2

    def _sum_volume_l(self, mask: np.ndarray) -> float | None:
        if not self._is_flow_known:
            return None
        return abs(float(self._strips["litres"][mask] @ self._strips["sign"][mask]))


def round_optional(value: float | None, digits: int) -> float | None:
    return None if value is None else round(value, digits)


def _compute_commanded_l(strips: np.ndarray) -> np.ndarray:
    return np.asarray(strips["litres"] * strips["sign"] * has_state(strips, Reason.CROP, DRY))


def _compute_dose_l_ha(volume_l: float | None, area_m2: float | None) -> float | None:
    return round(volume_l / area_m2 * M2_PER_HA, 2) if volume_l is not None and area_m2 else None


def _build_amounts(volume_l: float | None, area_m2: float | None, product_per_l: float | None) -> AppliedAmounts:
    return {
        "area_m2": round_optional(area_m2, 1),
        "volume_l": round_optional(volume_l, 3),
        "dose_l_ha": _compute_dose_l_ha(volume_l, area_m2),
        "product": round(volume_l * product_per_l, 2) if volume_l is not None and product_per_l else None,
    }
