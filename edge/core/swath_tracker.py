"""Converts the nozzles' commands into swath segments: the ground that each nozzle wetted, or why it did not."""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import replace

from calibration.geometry.position import round_position, to_north_east
from edge.config.rig import Nozzle
from edge.core.alarm_log import AlarmLog
from edge.core.events import DRY, UNCOMMANDED, CoverageCheckpoint, CoverageEvent, SwathSegment
from edge.core.impact_point import NO_IMPACT, ImpactPrediction
from edge.core.output_monitor import REPORT_LAG_S
from edge.core.reasons import Reason
from edge.core.state import ControllerState
from edge.core.uncommanded_flow import UncommandedFlowTracker

CHECKPOINT_INTERVAL_S = 0.5
MAX_RECENT_SEGMENTS = 256  # more than can be emitted before the flow meter shows that they were dry


class _OpenSegment:
    """One nozzle's segment in progress. Its `reason` is None while an interlock is active, which emits nothing."""

    def __init__(self, index: int, nozzle: Nozzle) -> None:
        self.index = index
        self.nozzle = nozzle
        self.reason: str | None = None
        self.commanded_reason: str | None = None
        self.pending_changes: list[tuple[float, str | None]] = []  # when each reason takes effect
        self.start_s = 0.0
        self.start_position = 0j
        self.volume_l = 0.0

    def schedule_change(self, now_s: float, reason: str | None) -> None:
        """A command applies to the ground that the nozzle reaches after its delay."""
        was_open = self.commanded_reason == Reason.CROP
        effective_s = now_s + (self.nozzle.close_delay_s if was_open else self.nozzle.open_delay_s)
        if reason != Reason.CROP and not was_open and self.pending_changes:
            effective_s = max(effective_s, self.pending_changes[-1][0])
        self.pending_changes = [change for change in self.pending_changes if change[0] < effective_s]
        self.pending_changes.append((effective_s, reason))
        self.commanded_reason = reason


class SwathTracker:
    def __init__(self, nozzles: tuple[Nozzle, ...], dry_run: bool) -> None:
        self.is_active = False  # some nozzle has a segment in progress or pending
        self._dry_run = dry_run  # the tank keeps its liquid
        self._open_segments = [_OpenSegment(index, nozzle) for index, nozzle in enumerate(nozzles)]
        self._flowing_segments: list[_OpenSegment] = []
        self._recent_segments: deque[SwathSegment] = deque(maxlen=MAX_RECENT_SEGMENTS)
        self._commanded_reasons: Sequence[str | None] = [None] * len(nozzles)
        self._impact = NO_IMPACT
        self._updated_s = -math.inf
        self._next_change_s = math.inf
        self._checkpoint_s = -math.inf
        self._checkpoint_volumes_l: tuple[float, float, float | None] = (0.0, 0.0, None)
        self._checkpoint_stuck_mask = 0
        self._uncommanded = UncommandedFlowTracker(nozzles)
        self._alarm_log = AlarmLog(len(nozzles), self._uncommanded.estimator)

    def is_nozzle_flowing(self, nozzle_index: int) -> bool:
        return self._open_segments[nozzle_index].reason == Reason.CROP

    def update(
        self, state: ControllerState, reasons: Sequence[str | None], impact: ImpactPrediction, flows_l_min: list[float]
    ) -> list[CoverageEvent]:
        """Return the coverage events that this step completes.

        `impact` is that of the last plan. Under an interlock the pose is unreliable, so liquid that is still running
        is assumed to continue in a straight line.
        """
        now_s = state.now_s
        self._impact = impact
        if self._flowing_segments:
            self._accumulate_volume(state, now_s - self._updated_s, flows_l_min)
        self._updated_s = now_s
        events: list[CoverageEvent] = []
        events += self._uncommanded.check_reports(state, flows_l_min)
        events += self._alarm_log.collect_new_alarms(state)
        if reasons != self._commanded_reasons:
            self._schedule_changes(now_s, reasons)
            open_commands = [reason == Reason.CROP and not self._dry_run for reason in reasons]
            events += self._uncommanded.set_commands(state, open_commands, flows_l_min)
        if events:
            _deduct_uncommanded_volume(state, events)
        if self._uncommanded.stuck_mask != self._checkpoint_stuck_mask:
            self._checkpoint_s = -math.inf
        if now_s >= self._next_change_s:
            events += self._apply_due_changes(state, flows_l_min)
        if now_s - self._checkpoint_s >= CHECKPOINT_INTERVAL_S or (self.is_active and self._is_idle()):
            events += self._emit_checkpoint(state, flows_l_min)
        if state.tank.dry_from_s < math.inf or Reason.VALVE_DID_NOT_OPEN in state.outputs.faults:
            events += self._find_dry_segments(state)
            self._recent_segments.clear()
        return events

    def _is_idle(self) -> bool:
        return self._next_change_s == math.inf and not any(self._commanded_reasons)

    def _find_dry_segments(self, state: ControllerState) -> list[SwathSegment]:
        """Return copies of the recent segments in which the meter showed no flow, or the valve never opened."""
        dry_from_s = state.tank.dry_from_s
        if dry_from_s < math.inf:
            return [_build_dry_segment(each, dry_from_s) for each in self._recent_segments if each.end_s > dry_from_s]
        return [
            _build_dry_segment(segment, segment.start_s)
            for segment in self._recent_segments
            if segment.start_s > state.outputs.get_confirmed_open_s(segment.nozzle_index) and not segment.confirmed
        ]

    def _schedule_changes(self, now_s: float, reasons: Sequence[str | None]) -> None:
        for segment, reason in zip(self._open_segments, reasons, strict=True):
            if reason != segment.commanded_reason:
                segment.schedule_change(now_s, reason)
        self._commanded_reasons = reasons
        self._next_change_s = -math.inf
        if not self.is_active:
            self._checkpoint_s = -math.inf

    def _accumulate_volume(self, state: ControllerState, duration_s: float, flows_l_min: list[float]) -> None:
        total_flow_l_min = 0.0
        for segment in self._flowing_segments:
            segment.volume_l += flows_l_min[segment.index] * duration_s / 60
            total_flow_l_min += flows_l_min[segment.index]
        if not self._dry_run:
            state.tank.add_commanded_volume(total_flow_l_min * duration_s / 60, duration_s)

    def _apply_due_changes(self, state: ControllerState, flows_l_min: list[float]) -> list[SwathSegment]:
        completed = []
        for segment in self._open_segments:
            while segment.pending_changes and segment.pending_changes[0][0] <= state.now_s:
                effective_s, reason = segment.pending_changes.pop(0)
                # The step comes a little after the change, so this volume was counted under the previous reason.
                late_volume_l = flows_l_min[segment.index] * (state.now_s - effective_s) / 60
                overcounted_l = late_volume_l if segment.reason == Reason.CROP else 0.0
                segment.volume_l -= overcounted_l
                completed += self._close_segment(state, segment, effective_s)
                segment.reason = reason
                segment.volume_l = late_volume_l if reason == Reason.CROP else 0.0
                if not self._dry_run:
                    state.tank.add_commanded_volume(segment.volume_l - overcounted_l, 0)
        change_times_s = [each.pending_changes[0][0] for each in self._open_segments if each.pending_changes]
        self._next_change_s = min(change_times_s, default=math.inf)
        self._flowing_segments = [segment for segment in self._open_segments if segment.reason == Reason.CROP]
        return completed

    def _close_segment(self, state: ControllerState, segment: _OpenSegment, end_s: float) -> list[SwathSegment]:
        """End `segment` at `end_s` and restart it there. Return the completed segment, if it is to be recorded."""
        end_position = self._impact.extrapolate_position(segment.index, end_s)
        completed = []
        if segment.reason and end_s > segment.start_s:
            is_open = segment.reason == Reason.CROP
            earliest_report_s = segment.start_s - segment.nozzle.close_delay_s - REPORT_LAG_S
            completed.append(
                SwathSegment(
                    nozzle_index=segment.index,
                    state=segment.reason,
                    start_s=segment.start_s,
                    end_s=end_s,
                    start_m=round_position(segment.start_position),
                    end_m=round_position(end_position),
                    width_m=round(self._impact.widths_m[segment.index], 3),
                    volume_l=round(max(segment.volume_l, 0), 6),
                    confirmed=is_open and state.outputs.get_confirmed_open_s(segment.index) >= earliest_report_s,
                )
            )
            if is_open:
                self._recent_segments += completed
        segment.start_s = end_s
        segment.start_position = end_position
        segment.volume_l = 0.0
        return completed

    def _emit_checkpoint(self, state: ControllerState, flows_l_min: list[float]) -> list[CoverageEvent]:
        """Return every segment up to now, followed by a checkpoint; or nothing, if nothing has changed."""
        tank = state.tank
        stuck_mask = self._uncommanded.stuck_mask
        had_activity = self.is_active or self._checkpoint_stuck_mask
        self.is_active = not self._is_idle()
        self._checkpoint_s = state.now_s
        self._checkpoint_stuck_mask = stuck_mask
        segments = self._uncommanded.flush_segments(state, flows_l_min) if stuck_mask else []
        _deduct_uncommanded_volume(state, segments)
        commanded_l = round(tank.commanded_l, 4)
        measured_l = round(tank.measured_l, 4)
        level_l = round(tank.level_l, 4) if math.isfinite(tank.level_l) else None
        volumes_l = (commanded_l, measured_l, level_l)
        if not (self.is_active or had_activity or stuck_mask or volumes_l != self._checkpoint_volumes_l):
            return []
        self._checkpoint_volumes_l = volumes_l
        for segment in self._open_segments:
            if segment.reason:
                segments += self._close_segment(state, segment, state.now_s)
        checkpoint = CoverageCheckpoint(
            at_s=state.now_s,
            commanded_l=commanded_l,
            measured_l=measured_l if tank.is_metered else None,
            level_l=level_l,
            nozzle_states=tuple(self._build_nozzle_states(state.now_s, flows_l_min)),
            uncommanded_mask=stuck_mask,
        )
        return [*segments, checkpoint]

    def _build_nozzle_states(self, now_s: float, flows_l_min: list[float]) -> list[tuple[float, ...]]:
        if not self.is_active:
            return self._uncommanded.get_nozzle_states(flows_l_min) if self._uncommanded.stuck_mask else []
        return [
            (
                *to_north_east(round_position(self._impact.extrapolate_position(index, now_s))),
                *to_north_east(round_position(self._impact.velocities[index])),
                round(self._impact.widths_m[index], 3),
                round(flow_l_min, 4),
            )
            for index, flow_l_min in enumerate(flows_l_min)
        ]


def _deduct_uncommanded_volume(state: ControllerState, events: Sequence[CoverageEvent]) -> None:
    for event in events:
        if isinstance(event, SwathSegment) and event.state == UNCOMMANDED:
            state.tank.add_uncommanded_volume(event.volume_l)


def _build_dry_segment(segment: SwathSegment, dry_from_s: float) -> SwathSegment:
    """Return the part of `segment` after `dry_from_s`, marked as dry."""
    wet_fraction = max(dry_from_s - segment.start_s, 0) / (segment.end_s - segment.start_s)
    start = segment.start_m + wet_fraction * (segment.end_m - segment.start_m)
    return replace(
        segment,
        state=DRY,
        start_s=max(dry_from_s, segment.start_s),
        start_m=start,  # not rounded, so that this part covers no cell that the whole does not
        volume_l=round(segment.volume_l * (1 - wet_fraction), 6),
    )
