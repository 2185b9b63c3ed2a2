"""Collects what a flight's report needs while the core runs. Of the frames, only thumbnails are retained."""

import cmath
import math
from array import array
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from calibration.geometry.geodesy import LocalFrame
from calibration.geometry.position import to_north_east
from edge.common.latency_histogram import LatencyHistogram
from edge.config.job import Job
from edge.config.rig import Rig
from edge.core.events import (
    PERCEPTION_RESULTS,
    Alarm,
    CoverageEvent,
    CropGrid,
    Decision,
    Event,
    Frame,
    Grade,
    Hazard,
    SwathSegment,
)
from edge.core.interlocks import ALARMS, INTERLOCKS
from edge.core.reasons import Reason
from edge.core.state_tracker import StateTracker
from edge.core.status import CoreStatus
from edge.core.step import Core
from edge.core.step_scheduler import POSE_REPORTS
from edge.core.unknown_ground import CLASSIFIED_REASONS
from firmware_bridge.events import HealthReport, ValveFeedback, WallTime
from ground.geo.local_grid import LocalGrid
from ground.jobs.alarms import describe_alarm, format_utc
from ground.jobs.as_applied import AsAppliedMap
from ground.jobs.coverage_status import MIN_CELL_SIZE_M
from ground.jobs.volume_totals import SortieVolumes
from ground.reports.hazard_log import HazardLog
from ground.reports.spooled_list import SpooledList
from ground.reports.summary_schema import FlightAlarm, FlightMetrics
from ground.reports.target_counts import TargetCounter
from ground.reports.thumbnails import ThumbnailStore
from models.spray.spot_settings import SpotSettings

IGNORED_EVENT_TYPES = frozenset([*POSE_REPORTS, HealthReport])
TRACK_INTERVAL_S = 0.2
MAX_TRACK_POSE_AGE_S = 1.0
MAX_FLIGHT_CELL_COUNT = 1.5e6


class ReasonChange(NamedTuple):
    """The valve is open exactly when `reason` is Reason.CROP."""

    at_s: float
    reason: str


class ReasonInterval(NamedTuple):
    start_s: float
    end_s: float
    reason: str


def describe_impact_assumption(rig: Rig) -> str:
    """Return the summary's assumption about where the liquid landed."""
    if rig.droplets:
        return "Liquid landed where its droplets' size and the wind put it."
    return "Liquid is recorded straight below the nozzles, although it may have drifted."


class FlightStatistics:
    """Pass every step to `record_step`, then call `finish`, and only then read the results."""

    def __init__(
        self, rig: Rig, job: Job | None = None, commands_sent: bool = False, spot: SpotSettings | None = None
    ) -> None:
        """`commands_sent` is True if an aircraft received the commands, so that its reports and meter apply to them."""
        self.rig = rig
        self.nozzle = rig.nozzle
        self.job = job
        self.coverage_events: SpooledList[CoverageEvent] = SpooledList()
        self.latencies = LatencyHistogram()
        self.thumbnails = ThumbnailStore()
        self.hazard_log = HazardLog()
        self.grades: SpooledList[Grade] = SpooledList()
        self.reason_changes: list[ReasonChange] = []
        self.start_s = math.nan
        self.end_s = math.nan
        self.origin: LocalFrame | None = None
        self.frame_count = 0
        self.classified_frame_count = 0
        self._commands_sent = commands_sent
        self._target_counter = TargetCounter(spot) if spot else None
        self._output_edges_s: list[float] = []  # when the output was reported open, closed, open and so on
        self._unix_at_zero_s: float | None = None
        self._track_values = array("d")  # triples of time, north and east
        self._last_track_sample_s = -math.inf

    def record_step(
        self, now_s: float, events: Sequence[Event], decision: Decision, status_source: Core | StateTracker
    ) -> None:
        """Accumulate one step. The status is built only for the few steps that sample the track."""
        for event in events:
            if type(event) in IGNORED_EVENT_TYPES:  # most events, so they skip the other checks
                continue
            if isinstance(event, Frame):
                self.frame_count += 1
            elif isinstance(event, PERCEPTION_RESULTS):
                self.classified_frame_count += 1
                if self._target_counter and isinstance(event, CropGrid):
                    self._target_counter.add_grid(event)
            elif isinstance(event, ValveFeedback):
                was_open = len(self._output_edges_s) % 2 == 1
                if event.is_open != was_open:
                    self._output_edges_s.append(now_s)
            elif isinstance(event, Grade):
                self.grades.append(event)
            elif isinstance(event, Hazard):
                self.hazard_log.add_hazard(event)
            elif isinstance(event, WallTime):
                self._unix_at_zero_s = event.unix_s - event.at_s
        if decision.coverage_events:
            self.coverage_events.extend(decision.coverage_events)
        if not self.reason_changes or self.reason_changes[-1].reason != decision.reason:
            self.reason_changes.append(ReasonChange(now_s, decision.reason))
        if now_s - self._last_track_sample_s >= TRACK_INTERVAL_S:
            self._sample_track(status_source.status)

    def _sample_track(self, status: CoreStatus) -> None:
        if not status.now_s - status.pose_measured_s < MAX_TRACK_POSE_AGE_S:
            return
        position_m = status.pose.compute_ground_track(self.nozzle.offset_m)[0]
        if cmath.isfinite(position_m):
            self._track_values.extend((status.now_s, *to_north_east(position_m)))
            self._last_track_sample_s = status.now_s
            self.origin = status.origin

    def set_end_time(self, now_s: float) -> None:
        self.end_s = now_s

    def list_reason_intervals(self) -> list[ReasonInterval]:
        ends_s = [change.at_s for change in self.reason_changes[1:]] + [self.end_s]
        pairs = zip(self.reason_changes, ends_s, strict=False)
        return [ReasonInterval(change.at_s, end_s, change.reason) for change, end_s in pairs]

    def list_confirmed_intervals(self) -> list[tuple[float, float]]:
        """Return the start and end times of the intervals in which the output was reported open."""
        edges_s = [*self._output_edges_s, self.end_s]
        return list(zip(edges_s[::2], edges_s[1::2], strict=False))

    def list_flow_intervals(self) -> list[tuple[float, float]]:
        """Return the start and end times of the intervals in which commanded liquid left the nozzle."""
        intervals_s: list[tuple[float, float]] = []
        for opened_s, closed_s, reason in self.list_reason_intervals():
            start_s = opened_s + self.nozzle.open_delay_s
            end_s = closed_s + self.nozzle.close_delay_s
            if reason != Reason.CROP or not end_s > start_s:
                continue
            if intervals_s and intervals_s[-1][1] >= start_s:
                start_s = intervals_s.pop()[0]
            intervals_s.append((start_s, end_s))
        return intervals_s

    def extract_track_m(self, start_s: float = -math.inf, end_s: float = math.inf) -> np.ndarray:
        """Return the nozzle's path between two times, as rows of north and east."""
        samples = np.frombuffer(self._track_values).reshape(-1, 3)
        first, last = np.searchsorted(samples[:, 0], [start_s, end_s])
        times_s, north_m, east_m = samples[max(first - 1, 0) : last + 1].T
        if not len(times_s):
            return np.zeros((0, 2))
        clipped_s = np.clip(times_s, start_s, end_s)
        return np.column_stack([np.interp(clipped_s, times_s, north_m), np.interp(clipped_s, times_s, east_m)])

    def _measure_distance_m(self, start_s: float = -math.inf, end_s: float = math.inf) -> float:
        return float(np.hypot(*np.diff(self.extract_track_m(start_s, end_s), axis=0).T).sum())

    @cached_property
    def strip_corners_m(self) -> np.ndarray:
        """The south-west and north-east corners of all strips, as rows of north and east; no rows without strips."""
        strips = (entry for entry in self.coverage_events if isinstance(entry, SwathSegment))
        coordinates_m = (
            value for strip in strips for value in (*to_north_east(strip.start_m), *to_north_east(strip.end_m))
        )
        ends_m = np.fromiter(coordinates_m, float).reshape(-1, 2)
        if not len(ends_m):
            return ends_m
        half_swath_m = max(nozzle.swath_m for nozzle in self.rig.nozzles) / 2
        return np.array([ends_m.min(axis=0) - half_swath_m, ends_m.max(axis=0) + half_swath_m])

    @cached_property
    def applied_map(self) -> AsAppliedMap | None:
        """None if there are no strips, as in a version 1 record."""
        if not len(self.strip_corners_m):
            return None
        bounds_m = self.strip_corners_m[:, ::-1].ravel().tolist()
        grid = LocalGrid.from_bounds(bounds_m, MIN_CELL_SIZE_M, MAX_FLIGHT_CELL_COUNT)
        volumes = SortieVolumes(self.coverage_events, self._commands_sent)
        volumes_l = volumes.compute_volumes_l(volumes.strips)
        known_bases = [basis for basis in volumes_l if np.isfinite(volumes_l[basis]).any()]
        applied = AsAppliedMap(grid, self.job, covers_whole_job=False, bases=known_bases)
        applied.add_sortie(self.coverage_events, volumes, self.rig)
        return applied

    def _describe_alarms(self) -> list[FlightAlarm]:
        """Records before version 3 have no alarm entries, so theirs are derived from the reasons for closing."""
        alarms = [entry for entry in self.coverage_events if isinstance(entry, Alarm)]
        if not alarms:
            for at_s, reason in self.reason_changes:
                if reason in ALARMS:
                    positions_m = self.extract_track_m(at_s, at_s).tolist()
                    alarms.append(
                        Alarm(at_s, reason, "not recorded", complex(*positions_m[0]) if positions_m else None)
                    )
        return [
            {"at_s": round(alarm.at_s - self.start_s, 2), **describe_alarm(alarm, self.origin, self._unix_at_zero_s)}
            for alarm in alarms
        ]

    def _compute_unknown_fraction(self) -> float | None:
        areas_m2 = dict.fromkeys(CLASSIFIED_REASONS, 0.0)
        for entry in self.coverage_events:
            if isinstance(entry, SwathSegment) and entry.state in areas_m2:
                areas_m2[entry.state] += abs(entry.end_m - entry.start_m) * entry.width_m
        total_m2 = sum(areas_m2.values())
        return round(areas_m2[Reason.UNKNOWN_GROUND] / total_m2, 3) if total_m2 else None

    def compute_metrics(self) -> FlightMetrics:
        """The sprayed area and the saving come from the strips, or from the track if there are none."""
        seconds_by_reason: dict[str, float] = {}
        uninhibited_m = 0.0
        for start_s, end_s, reason in self.list_reason_intervals():
            seconds_by_reason[reason] = seconds_by_reason.get(reason, 0) + end_s - start_s
            if reason not in INTERLOCKS:
                uninhibited_m += self._measure_distance_m(start_s, end_s)
        longest_first = sorted(seconds_by_reason.items(), key=lambda item: -item[1])
        sprayed_m = sum(self._measure_distance_m(start_s, end_s) for start_s, end_s in self.list_flow_intervals())
        metrics: FlightMetrics = {
            "origin": {"lat": self.origin.lat_deg, "lon": self.origin.lon_deg} if self.origin else None,
            "start_utc": None if self._unix_at_zero_s is None else format_utc(self._unix_at_zero_s + self.start_s),
            "duration_s": round(self.end_s - self.start_s, 2),
            "frames": self.frame_count,
            "frames_classified": self.classified_frame_count,
            "openings": sum(change.reason == Reason.CROP for change in self.reason_changes),
            "flown_m": round(self._measure_distance_m(), 1),
            "sprayed_m": round(sprayed_m, 1),
            "sprayed_m2": round(sprayed_m * self.nozzle.swath_m, 1),
            "chemical_saved": round(max(1 - sprayed_m / uninhibited_m, 0), 3) if uninhibited_m else None,
            "seconds_by_reason": {reason: round(seconds, 2) for reason, seconds in longest_first},
            "grades": dict(sorted(Counter(grade.label for grade in self.grades).items())),
            "job": self.job.name if self.job else None,
            "alarms": self._describe_alarms(),
            "uncommanded_m2": 0.0,
            "applied": None,
            "saving": None,
            "hazards": self.hazard_log.describe_hazards(self.start_s, self.origin),
            "unknown_fraction": self._compute_unknown_fraction(),
            "targets": self._target_counter.count_targets(self.coverage_events) if self._target_counter else None,
        }
        if self.applied_map:
            applied = self.applied_map.compute_metrics(self.job.details.product_per_l if self.job else None)
            saving = self.applied_map.compute_saving()
            metrics["sprayed_m2"] = applied["commanded"]["area_m2"] or 0.0
            metrics["chemical_saved"] = saving["share"]
            metrics["uncommanded_m2"] = applied["uncommanded_m2"]
            metrics["applied"] = applied
            metrics["saving"] = saving
        return metrics
