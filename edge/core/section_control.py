"""Switches each nozzle's valve so that liquid starts and stops at the edges of the ground to be treated.

The crop grid, the prescription and the coverage are sampled along the track on which each nozzle's liquid lands.
A sample is sprayed if most of the swath is to be, and an edge is interpolated between samples, so it is finer than a
cell. With a spot model, any target in the swath is enough. Opening leads its edge by the open delay and closing by the
close delay. Hazards, the geofence and the rate controller veto a nozzle immediately.
"""

import math
from collections.abc import Callable

import numpy as np

from edge.config.job import Job
from edge.config.rig import Nozzle, Rig
from edge.core.coverage import CoverageMap
from edge.core.crop_lookup import (
    CELL_TIMEOUT_S,
    SAMPLE_SPACING_M,
    PerceptionResult,
    Track,
    compute_sample_positions,
    find_uniform_class,
    get_not_crop_reason,
    list_swath_corners,
    sample_crop_fractions,
)
from edge.core.events import CropGrid
from edge.core.hazard_zones import SwathAhead
from edge.core.impact_point import MIN_SPEED_M_S, NO_IMPACT
from edge.core.margins import REPLAN_INTERVAL_S, TICK_S, Margins
from edge.core.rate_control import RateController
from edge.core.reasons import Reason
from edge.core.spot_targets import SpotTargets
from edge.core.state import ControllerState
from edge.core.target_rate import TargetRates
from models.spray.spot_settings import SpotSettings

LATERAL_SPACING_M = 0.1
PLAN_HORIZON_S = 2 * REPLAN_INTERVAL_S
MIN_DWELL_S = 0.04  # two frames of the autopilot's 50 Hz servo output
CURRENT_PASS_LENGTH_M = 0.3  # this near a flowing nozzle, sprayed ground belongs to the pass in progress
MAX_BLOCKED_SAMPLES = 8  # of sprayed or unprescribed ground that is sprayed through, whatever spray.shortest_run_m
GEOFENCE_HOLDOFF_S = 2.0
HAZARD_HYSTERESIS_M = 0.15  # more clearance to reopen, because a hazard's position varies between views
MAX_HAZARD_DRIFT_M = 3.0  # the clearance grows downwind by at most this much


class _SectionState:
    def __init__(self, nozzle: Nozzle) -> None:
        self.nozzle = nozzle
        self.is_open = False
        self.closed_reason = Reason.GROUND_NOT_SEEN
        self.switched_s = -math.inf
        self.next_switch_s = math.inf
        self.is_geofenced = False
        self.geofenced_until_s = -math.inf
        self.is_near_hazard = False

    @property
    def lead_s(self) -> float:
        """The delay of the next switch."""
        return self.nozzle.close_delay_s if self.is_open else self.nozzle.open_delay_s

    def compute_committed_s(self, now_s: float) -> float:
        """Return how far ahead no command can change the outcome, because a switch has yet to take effect."""
        last_lead_s = self.nozzle.open_delay_s if self.is_open else self.nozzle.close_delay_s
        return max(self.switched_s + last_lead_s - now_s, self.lead_s)

    def set_open(self, now_s: float, is_open: bool) -> None:
        """Also cancels the planned switch."""
        if is_open != self.is_open:
            self.is_open = is_open
            self.switched_s = now_s
        self.next_switch_s = math.inf


class SectionController:
    def __init__(
        self,
        rig: Rig,
        job: Job | None,
        target_rates: TargetRates | None,
        rate_controller: RateController,
        coverage: CoverageMap | None,
        is_nozzle_flowing: Callable[[int], bool],
        spot: SpotSettings | None = None,
    ) -> None:
        self._target_rates = target_rates
        self._rate_controller = rate_controller
        self._coverage = coverage
        self._is_nozzle_flowing = is_nozzle_flowing
        self._sections = [_SectionState(nozzle) for nozzle in rig.nozzles]
        self._min_run_samples = max(round(rig.spray.shortest_run_m / SAMPLE_SPACING_M), 1)
        self._lateral_count = max(round(max(nozzle.swath_m for nozzle in rig.nozzles) / LATERAL_SPACING_M), 3)
        self._uses_camera = job is None or job.spray == "crop"
        self._spot_targets = SpotTargets(spot) if spot and self._uses_camera else None
        self._margins = Margins(rig)
        self._downwind_buffers = None
        if job and job.sensitive_areas:
            from edge.core.downwind_buffer import DownwindBuffers  # shapely is loaded only for a job

            self._downwind_buffers = DownwindBuffers(job.sensitive_areas, len(rig.nozzles), GEOFENCE_HOLDOFF_S)
        self._overlap_fractions = np.array(self._margins.overlap_fractions if job else [0.5] * len(rig.nozzles))
        self._planned_s = math.inf
        self.perception_result: PerceptionResult = None
        self.impact = NO_IMPACT  # as of the last plan
        self.next_switch_s = math.inf
        self.open_mask = 0  # a bit for each open nozzle, the first the lowest
        self._reasons: list[Reason] = []

    def set_perception_result(self, result: PerceptionResult) -> None:
        self.perception_result = result
        if self._spot_targets:
            self._spot_targets.set_grid(result if isinstance(result, CropGrid) else None)
        self._planned_s = math.inf

    def discard_plan(self) -> None:
        self._planned_s = math.inf

    def inhibit_sections(self, now_s: float) -> None:
        """Close every section for an interlock, cancel the planned openings and stop the pump."""
        for section in self._sections:
            section.set_open(now_s, False)
        self.open_mask = 0
        self._rate_controller.stop_pump()
        self._planned_s = math.inf
        self.next_switch_s = math.inf

    def update_sections(self, state: ControllerState) -> list[Reason]:
        """Return Reason.CROP for each nozzle that is to be open, and for the others the reason to be closed."""
        now_s = state.now_s
        is_plan_current = 0 <= now_s - self._planned_s < REPLAN_INTERVAL_S
        if not is_plan_current and now_s < self.next_switch_s:
            self._plan_switches(state)
        if now_s >= self.next_switch_s:
            for section in self._sections:
                is_due = now_s >= section.next_switch_s
                section.set_open(now_s, not section.is_open if is_due else section.is_open)
            self._plan_switches(state)
        return self._reasons

    def _plan_switches(self, state: ControllerState) -> None:
        now_s = state.now_s
        self.impact = state.ballistics.predict_impact(now_s, state.pose, state.wind, state.wind_selector.candidates)
        if isinstance(self.perception_result, CropGrid) and now_s - self.perception_result.exposed_s > CELL_TIMEOUT_S:
            self.set_perception_result(None)
        nozzle_indices = []
        for index, veto in enumerate(self._find_vetoes(state)):
            if veto:
                self._sections[index].set_open(now_s, False)
                self._sections[index].closed_reason = veto
            else:
                nozzle_indices.append(index)
        if nozzle_indices:
            self._schedule_edges(nozzle_indices)
        self._planned_s = now_s
        self.next_switch_s = min([section.next_switch_s for section in self._sections])
        self._reasons = [Reason.CROP if section.is_open else section.closed_reason for section in self._sections]
        self.open_mask = sum([section.is_open << index for index, section in enumerate(self._sections)])

    def _find_vetoes(self, state: ControllerState) -> list[Reason | None]:
        acceleration = state.poses.estimate_acceleration() if self._rate_controller.limits_dose else 0j
        is_rate_achievable = self._rate_controller.update_pump(self.impact, acceleration)
        if state.geofence:
            self._apply_geofence(state)
        self._apply_hazard_zones(state)
        is_pump_ready = self._rate_controller.is_pump_ready(state.now_s)
        vetoes: list[Reason | None] = []
        for index, section in enumerate(self._sections):
            if section.is_geofenced:
                vetoes.append(Reason.BOUNDARY)
            elif self._downwind_buffers and self._downwind_buffers.is_blocked[index]:
                vetoes.append(Reason.DOWNWIND_BUFFER)
            elif section.is_near_hazard:
                vetoes.append(Reason.HAZARD)
            elif not is_pump_ready:
                vetoes.append(Reason.PUMP_STARTING)
            else:
                vetoes.append(None if is_rate_achievable[index] else Reason.RATE_UNACHIEVABLE)
        return vetoes

    def _apply_hazard_zones(self, state: ControllerState) -> None:
        """A nozzle may be open only if its liquid stays clear until a close command at the next plan takes effect."""
        now_s = state.now_s
        impact = self.impact
        if not state.hazards.is_empty:
            state.hazards.remove_expired(now_s, impact.positions[0])
        if state.hazards.is_empty:
            for section in self._sections:
                section.is_near_hazard = False
            return
        drift_m = state.ballistics.compute_fine_drift(state.pose, state.wind)
        drift_m *= MAX_HAZARD_DRIFT_M / max(abs(drift_m), MAX_HAZARD_DRIFT_M)
        for index, section in enumerate(self._sections):
            delays_s = section.nozzle.open_delay_s, section.nozzle.close_delay_s
            end_s = now_s + max(delays_s) + REPLAN_INTERVAL_S + TICK_S
            swath = SwathAhead(
                start_m=impact.extrapolate_position(index, now_s + min(delays_s)),
                end_m=impact.extrapolate_position(index, end_s),
                end_s=end_s,
                width_m=section.nozzle.swath_m + 2 * self._margins.fan_m,
                drift_m=drift_m,
                margin_m=HAZARD_HYSTERESIS_M if section.is_near_hazard else 0.0,
            )
            section.is_near_hazard = not state.hazards.check_swath(swath)

    def _apply_geofence(self, state: ControllerState) -> None:
        """A nozzle may be open only if its liquid would stay inside should this be the last command ever sent.

        To reopen, the far end of that run-out needs more clearance than it did to stay open. On entering the field it
        soon has it; along an edge it never does, so position noise cannot make the valve chatter.
        """
        assert state.geofence
        now_s = state.now_s
        impact = self.impact
        margins = self._margins
        side_margin_m = margins.compute_side_margin_m(state.position_error_m, impact.throw_s, impact.scatter_m)
        starts = []
        ends = []
        clearances_m = []
        for index, section in enumerate(self._sections):
            committed_s = section.compute_committed_s(now_s)
            starts.append(impact.extrapolate_position(index, now_s + committed_s))
            ends.append(impact.extrapolate_position(index, now_s + margins.compute_run_out_s(committed_s)))
            clearances_m.append(section.nozzle.swath_m / 2 + side_margin_m)
        if self._downwind_buffers:
            winds = state.wind_selector.list_recent_winds(now_s)
            self._downwind_buffers.update_blocks(now_s, winds, starts, ends, clearances_m)

        # The far ends of the geofenced sections are appended as segments of no length, to make a single query.
        geofenced_indices = [index for index, section in enumerate(self._sections) if section.is_geofenced]
        for index in geofenced_indices:
            starts.append(ends[index])
            ends.append(ends[index])
            clearances_m.append(clearances_m[index] + margins.compute_reopen_margin_m(state.position_error_m))
        is_clear = state.geofence.check_clearance(starts, ends, clearances_m)
        for index, is_far_end_clear in zip(geofenced_indices, is_clear[len(self._sections) :], strict=True):
            is_clear[index] &= is_far_end_clear and now_s >= self._sections[index].geofenced_until_s

        for index, section in enumerate(self._sections):
            section.is_geofenced = not is_clear[index]
            if section.is_open and section.is_geofenced:
                section.geofenced_until_s = now_s + GEOFENCE_HOLDOFF_S

    def _schedule_edges(self, nozzle_indices: list[int]) -> None:
        """Plan the next switch of these nozzles. Arrays of samples have the shape (nozzle, along, across)."""
        impact = self.impact
        now_s = impact.at_s
        speeds_m_s = []
        committed_times_s = []
        tracks: list[Track] = []
        current_pass_lengths_m = []
        run_lengths = []
        for index in nozzle_indices:
            speed_m_s = max(abs(impact.velocities[index]), MIN_SPEED_M_S)
            committed_s = self._sections[index].compute_committed_s(now_s)
            direction = impact.velocities[index] / speed_m_s
            committed_m = speed_m_s * committed_s
            speeds_m_s.append(speed_m_s)
            committed_times_s.append(committed_s)
            run_lengths.append(self._compute_min_run_samples(self._sections[index], speed_m_s))
            tracks.append(
                (impact.positions[index] + direction * committed_m, direction, direction * impact.widths_m[index])
            )
            current_pass_lengths_m.append(
                (CURRENT_PASS_LENGTH_M if self._is_nozzle_flowing(index) else 0) - committed_m
            )

        sample_count = math.ceil(max(speeds_m_s) * PLAN_HORIZON_S / SAMPLE_SPACING_M) + max(run_lengths) + 1
        permitted, block_reasons = self._sample_permission(nozzle_indices, tracks, current_pass_lengths_m, sample_count)
        crop_fractions = self._sample_crop_fractions(tracks, sample_count, has_blocked_samples=permitted is not None)

        for row, index in enumerate(nozzle_indices):
            section = self._sections[index]
            demand = crop_fractions[row] if permitted is None else [*map(min, crop_fractions[row], permitted[row])]
            edge_sample = _find_first_run(demand, not section.is_open, run_lengths[row])
            if permitted and section.is_open and run_lengths[row] > MAX_BLOCKED_SAMPLES:
                edge_sample = min(edge_sample, _find_first_run(permitted[row], False, MAX_BLOCKED_SAMPLES))
            edge_s = now_s + committed_times_s[row] + edge_sample * SAMPLE_SPACING_M / speeds_m_s[row]
            section.next_switch_s = max(edge_s - section.lead_s, section.switched_s + MIN_DWELL_S)
            if section.is_open:
                continue
            start, direction, across = tracks[row]
            if block_reason := block_reasons[row]:
                section.closed_reason = block_reason
            elif self._spot_targets:
                length_m = speeds_m_s[row] * (REPLAN_INTERVAL_S + TICK_S)  # the reason applies until the next plan
                section.closed_reason = self._spot_targets.get_closed_reason(start, direction, abs(across), length_m)
            elif self._uses_camera:
                # A run of crop that is too short is rejected for what follows it, which may not have been seen.
                deciding_sample = self._min_run_samples if demand[0] > 0.5 else 0
                position = start + direction * deciding_sample * SAMPLE_SPACING_M
                section.closed_reason = get_not_crop_reason(self.perception_result, position)

    def _compute_min_run_samples(self, section: _SectionState, speed_m_s: float) -> int:
        """Return the length of the shortest run of ground for which `section` switches.

        A spot model opens for any target, and closes only if the valve can reopen in time for the next one.
        """
        if not self._spot_targets:
            return self._min_run_samples
        if not section.is_open:
            return 1
        min_gap_s = max(section.nozzle.open_delay_s - section.nozzle.close_delay_s, 0) + MIN_DWELL_S
        return math.ceil(speed_m_s * min_gap_s / SAMPLE_SPACING_M) + 1

    def _sample_permission(
        self, nozzle_indices: list[int], tracks: list[Track], current_pass_lengths_m: list[float], sample_count: int
    ) -> tuple[list[list[float]] | None, list[Reason | None]]:
        """Return where the prescription and the coverage permit liquid, and what blocks each nozzle's first sample.

        The former is 1 or 0 by nozzle and sample, or None if liquid is permitted everywhere.
        """
        blocked_masks = []
        if self._target_rates and self._target_rates.has_gaps:
            positions = compute_sample_positions(tracks, sample_count, self._lateral_count)
            blocked_masks.append((Reason.NOT_PRESCRIBED, self._target_rates.sample_rates_l_ha(positions) == 0))
        if self._coverage and _may_cross_coverage(self._coverage, tracks, current_pass_lengths_m, sample_count):
            positions = compute_sample_positions(tracks, sample_count, self._lateral_count)
            positions = _skip_current_pass(positions, tracks, current_pass_lengths_m)
            blocked_masks.append((Reason.ALREADY_SPRAYED, self._coverage.is_sprayed(positions)))
        permitted = None
        block_reasons: list[Reason | None] = [None] * len(nozzle_indices)
        for reason, mask in blocked_masks:
            if not np.count_nonzero(mask):
                continue
            is_blocked = mask.sum(axis=2) / self._lateral_count > self._overlap_fractions[nozzle_indices, None]
            permitted = np.where(is_blocked, 0.0, 1.0 if permitted is None else permitted).tolist()
            for row, is_first_blocked in enumerate(is_blocked[:, 0].tolist()):
                if is_first_blocked:
                    block_reasons[row] = reason
        return permitted, block_reasons

    def _sample_crop_fractions(
        self, tracks: list[Track], sample_count: int, has_blocked_samples: bool
    ) -> list[list[float]]:
        """Return the mean crop probability across the swath, or a spot model's demand, by nozzle and sample."""
        if self._spot_targets:
            along_m = [SAMPLE_SPACING_M * sample for sample in range(sample_count)]
            return [
                self._spot_targets.compute_demand(start, direction, abs(across), along_m)
                for start, direction, across in tracks
            ]
        if not self._uses_camera:
            return [[1.0] * sample_count] * len(tracks)
        if not has_blocked_samples:  # without any edge to interpolate, only the side of 0.5 matters
            is_crop = find_uniform_class(self.perception_result, tracks, (sample_count - 1) * SAMPLE_SPACING_M)
            if is_crop is not None:
                return [[float(is_crop)] * sample_count] * len(tracks)
        return sample_crop_fractions(self.perception_result, tracks, sample_count, self._lateral_count)


def _may_cross_coverage(
    coverage: CoverageMap, tracks: list[Track], skipped_lengths_m: list[float], sample_count: int
) -> bool:
    """Return False if no sample of `tracks` is on sprayed ground. That is usual, and much cheaper than sampling."""
    corners = []
    for track, skipped_m in zip(tracks, skipped_lengths_m, strict=True):
        corners += list_swath_corners(track, max(skipped_m, 0), max(skipped_m, sample_count * SAMPLE_SPACING_M))
    return coverage.has_sprayed_cell_in_bbox(corners)


def _skip_current_pass(positions: np.ndarray, tracks: list[Track], lengths_m: list[float]) -> np.ndarray:
    """Move the samples within the first `lengths_m` of each track forward to the end of that length."""
    if not max(lengths_m) > 0:
        return positions
    shifts_m = np.maximum(np.subtract.outer(lengths_m, SAMPLE_SPACING_M * np.arange(positions.shape[1])), 0)
    directions = np.array([[direction] for _, direction, _ in tracks])
    return np.asarray(positions + (directions * shifts_m)[..., None])


def _find_first_run(values: list[float], is_above: bool, run_length: int) -> float:
    """Return the fractional index from which `values` stay above, or below, 0.5 for `run_length`; or infinity."""
    start = bytes([value > 0.5 if is_above else value < 0.5 for value in values]).find(b"\1" * run_length)
    if start < 0:
        return math.inf
    if start == 0:
        return 0.0
    return start - (values[start] - 0.5) / (values[start] - values[start - 1])
