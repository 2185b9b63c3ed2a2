"""Strips of ground under nozzles whose outputs are reported open while they are commanded closed.

The reports decide, not the interlocks: this runs armed or disarmed, and with any pose. A nozzle's outputs are the
leased valve and, on a boom, its section valve. They are in series, so both must be reported open.
"""

import cmath
import math
from collections import deque
from dataclasses import dataclass
from itertools import pairwise

from calibration.geometry.position import PositionNE, VelocityNE, round_position, to_north_east
from edge.config.rig import Nozzle
from edge.core.events import IDLE_NOZZLE_STATE, UNCOMMANDED, SwathSegment
from edge.core.output_monitor import OUTPUT_TIMEOUT_S, REPORT_LAG_S
from edge.core.pose_estimator import MAX_EXTRAPOLATION_S, PoseEstimator
from edge.core.state import ControllerState

MAX_SPEED_M_S = 30.0
POSITION_TOLERANCE_M = 2.0
HOVER_SPEED_M_S = 0.5
MAX_STRIP_LENGTH_M = 25.0
MAX_INTERPOLATED_LENGTH_M = 1000.0
MAX_UNLOCATED_INTERVALS = 16

CentreLine = tuple[PositionNE, PositionNE]  # the centre line of a strip


@dataclass(frozen=True, slots=True)
class ImpactSample:
    """Where a nozzle's liquid lands."""

    time_s: float
    position: PositionNE
    velocity: VelocityNE
    yaw_rad: float


class NozzleFlow:
    """The uncommanded flow of one nozzle."""

    def __init__(self, index: int, nozzle: Nozzle, estimator: PoseEstimator) -> None:
        self.index = index
        self.nozzle = nozzle
        self.is_commanded = False
        self.is_stuck = False  # reported open against a close command, and not reported closed since
        self.sample: ImpactSample | None = None  # at the end of the latest strip
        self._estimator = estimator
        self._unlocated_intervals: deque[tuple[float, float]] = deque(maxlen=MAX_UNLOCATED_INTERVALS)
        self._close_command_s = -math.inf
        self._recorded_until_s = -math.inf  # by commanded or uncommanded strips

    def set_command(self, state: ControllerState, is_commanded: bool, flow_l_min: float) -> list[SwathSegment]:
        if is_commanded == self.is_commanded:
            return []
        strips = self.flush_segments(state, flow_l_min, state.now_s + self.nozzle.open_delay_s)
        self.is_commanded = is_commanded
        if not is_commanded:
            self._close_command_s = state.now_s
            self._recorded_until_s = max(self._recorded_until_s, state.now_s + self.nozzle.close_delay_s)
        return strips

    def check_reports(self, state: ControllerState, flow_l_min: float) -> list[SwathSegment]:
        if self.is_commanded and not self.is_stuck:
            return []
        opened_s = state.outputs.valve.opened_s
        closed_s = state.outputs.valve.closed_s
        if state.outputs.sections:
            opened_s = max(opened_s, state.outputs.sections[self.index].opened_s)
            closed_s = min(closed_s, state.outputs.sections[self.index].closed_s)
        if not self.is_stuck:
            deadline_s = max(self._close_command_s + REPORT_LAG_S, self._recorded_until_s)
            if state.outputs.get_confirmed_open_s(self.index) <= deadline_s or closed_s < opened_s:
                return []
            self.is_stuck = True
            self._recorded_until_s = max(self._recorded_until_s, opened_s)
        if closed_s == math.inf:
            return []
        strips = self.flush_segments(state, flow_l_min, closed_s + self.nozzle.close_delay_s)
        self.is_stuck = False
        return strips

    def flush_segments(self, state: ControllerState, flow_l_min: float, end_s: float) -> list[SwathSegment]:
        """Return the strips up to `end_s`."""
        start_s = self._recorded_until_s
        if self.is_commanded or not self.is_stuck or end_s <= start_s:
            return []
        self._recorded_until_s = end_s
        start = self.sample if self.sample and self.sample.time_s == start_s else self._locate_impact(state, start_s)
        self.sample = self._locate_impact(state, end_s)
        if start and self.sample:
            return self._build_swath_segments(self._build_centre_lines(start, self.sample), start_s, end_s, flow_l_min)
        # A strip of no length records the time and the volume. Its ground follows when the position is known again.
        is_contiguous = self._unlocated_intervals and self._unlocated_intervals[-1][1] == start_s
        self._unlocated_intervals.append((self._unlocated_intervals.pop()[0] if is_contiguous else start_s, end_s))
        fix = self._estimator.latest_fix
        position = complex(fix[1].north_m, fix[1].east_m) if fix else 0j
        return self._build_swath_segments([(position, position)], start_s, end_s, flow_l_min)

    def locate_pending_flow(self, state: ControllerState) -> list[SwathSegment]:
        """Return strips without volume for the flow during the position outage that has just ended."""
        strips = []
        while self._unlocated_intervals:
            start_s, end_s = self._unlocated_intervals.popleft()
            start, end = self._locate_impact(state, start_s), self._locate_impact(state, end_s)
            if start and end:
                strips += self._build_swath_segments(
                    self._build_centre_lines(start, end), start_s, end_s, flow_l_min=0.0
                )
        return strips

    def _locate_impact(self, state: ControllerState, time_s: float) -> ImpactSample | None:
        pose = self._estimator.estimate_pose(state, time_s)
        if pose is None:
            return None
        impact = state.ballistics.predict_impact(time_s, pose, state.wind)
        return ImpactSample(time_s, impact.positions[self.index], impact.velocities[self.index], pose.angles_rad[2])

    def _build_swath_segments(
        self, segments: list[CentreLine], start_s: float, end_s: float, flow_l_min: float
    ) -> list[SwathSegment]:
        duration_s = (end_s - start_s) / len(segments)
        return [
            SwathSegment(
                nozzle_index=self.index,
                state=UNCOMMANDED,
                start_s=start_s + index * duration_s,
                end_s=start_s + (index + 1) * duration_s,
                start_m=round_position(first),
                end_m=round_position(last),
                width_m=self.nozzle.swath_m,
                volume_l=round(flow_l_min * duration_s / 60, 6),
                confirmed=True,
            )
            for index, (first, last) in enumerate(segments)
        ]

    def _build_centre_lines(self, start: ImpactSample, end: ImpactSample) -> list[CentreLine]:
        elapsed_s = end.time_s - start.time_s
        max_distance_m = min(MAX_SPEED_M_S * elapsed_s + POSITION_TOLERANCE_M, MAX_INTERPOLATED_LENGTH_M)
        if abs(end.position - start.position) <= max_distance_m:
            return self._split_centre_line(start.position, end.position, elapsed_s, end)
        # The position estimate jumped. Either estimate may be right, so the ground under both is recorded.
        duration_s = min(elapsed_s, MAX_EXTRAPOLATION_S)
        return [
            *self._split_centre_line(start.position, start.position + start.velocity * duration_s, duration_s, start),
            *self._split_centre_line(end.position - end.velocity * duration_s, end.position, duration_s, end),
        ]

    def _split_centre_line(
        self, first: PositionNE, last: PositionNE, duration_s: float, sample: ImpactSample
    ) -> list[CentreLine]:
        length_m = abs(last - first)
        if length_m < min(HOVER_SPEED_M_S * duration_s, self.nozzle.swath_m / 2):
            half_side = cmath.rect(self.nozzle.swath_m / 2, sample.yaw_rad)  # a stationary nozzle wets a square
            return [(last - half_side, last + half_side)]
        count = max(math.ceil(length_m / MAX_STRIP_LENGTH_M), 1)
        return list(pairwise(first + (last - first) * index / count for index in range(count + 1)))


class UncommandedFlowTracker:
    def __init__(self, nozzles: tuple[Nozzle, ...]) -> None:
        self.estimator = PoseEstimator()
        self.flows = [NozzleFlow(index, nozzle, self.estimator) for index, nozzle in enumerate(nozzles)]
        self.stuck_mask = 0  # a bit for each nozzle that is stuck open
        self._checked_report_s = -math.inf

    def check_reports(self, state: ControllerState, flows_l_min: list[float]) -> list[SwathSegment]:
        """Call at every step, before `set_commands`. Returns the strips that the latest reports complete."""
        had_fix = self.estimator.has_fix
        self.estimator.update(state)
        strips = []
        if self.estimator.has_fix and not had_fix:
            strips = [strip for flow in self.flows for strip in flow.locate_pending_flow(state)]
        if not self.stuck_mask and state.outputs.valve.last_reported_open_s == self._checked_report_s:
            return strips
        self._checked_report_s = state.outputs.valve.last_reported_open_s
        self.stuck_mask = 0
        for flow in self.flows:
            strips += flow.check_reports(state, flows_l_min[flow.index])
            self.stuck_mask |= flow.is_stuck << flow.index
        return strips

    def get_nozzle_states(self, flows_l_min: list[float]) -> list[tuple[float, ...]]:
        """Return `CoverageCheckpoint.nozzle_states`. A closed or unlocated nozzle has a width and flow of 0."""
        return [
            (
                *to_north_east(round_position(flow.sample.position)),
                *to_north_east(round_position(flow.sample.velocity)),
                flow.nozzle.swath_m,
                round(flow_l_min, 4),
            )
            if flow.is_stuck and flow.sample
            else IDLE_NOZZLE_STATE
            for flow, flow_l_min in zip(self.flows, flows_l_min, strict=True)
        ]

    def set_commands(
        self, state: ControllerState, commands: list[bool], flows_l_min: list[float]
    ) -> list[SwathSegment]:
        return [
            strip
            for flow in self.flows
            for strip in flow.set_command(state, commands[flow.index], flows_l_min[flow.index])
        ]

    def flush_segments(self, state: ControllerState, flows_l_min: list[float]) -> list[SwathSegment]:
        """Return the strips up to now. If the reports have stopped, the rest follows when they resume."""
        strips = []
        for flow in self.flows:
            end_s = min(state.now_s, state.outputs.get_confirmed_open_s(flow.index) + OUTPUT_TIMEOUT_S)
            strips += flow.flush_segments(state, flows_l_min[flow.index], end_s)
        return strips
