"""Writes a sortie's journal: an append-only file with a JSON header line, then one JSON array for each entry.

The tags and the order of the fields are the file format. A sortie is one flight, or the part of it that one control
core flew. Version 2 adds alarms, uncommanded strips, the last field of a mark, and `armed` and `conditions` entries.
"""

import json
import math
import os
import secrets
from collections.abc import Iterable
from typing import TextIO

from calibration.geometry.position import to_north_east
from edge.common.output_files import sync_directory
from edge.config.rig import Rig
from edge.core.events import Alarm, CoverageCheckpoint, CoverageEvent, SwathSegment
from edge.job.conditions import ConditionsSampler
from edge.job.directory import SORTIES_DIRECTORY, JobDirectory, compute_job_hash, get_sortie_number
from edge.recording.schema import ControlStep
from firmware_bridge.events import Heartbeat, WallTime

JOURNAL_VERSION = 2
CLOCK_TOLERANCE_S = 1.0  # a larger change of the GPS clock offset is journalled
NO_MARK = CoverageCheckpoint(at_s=0, commanded_l=0, measured_l=0, level_l=None, nozzle_states=())


class JournalWriter:
    """Journals the steps of one core. Each arming after the first continues in a new journal."""

    def __init__(self, directory: JobDirectory, rig: Rig, record_name: str) -> None:
        """Create the next journal in `directory`. `record_name` is the file name of the core's flight record."""
        self._directory = directory
        self._header = {
            "version": JOURNAL_VERSION,
            "origin_deg": directory.job.origin_deg,
            "job_sha256": compute_job_hash(directory.job),
            "record": record_name,
            "rig": rig.to_record_dict(),
        }
        self._sampler = ConditionsSampler(rig)
        self._last_step_s = 0.0
        self._unix_at_zero_s = math.inf
        self._is_armed = False
        self._has_flown = False
        self._last_mark = NO_MARK
        self._first_mark = NO_MARK  # a journal's volumes count from this mark
        self._file = self._create_file()
        self._register_file()

    def _create_file(self) -> TextIO:
        sorties_path = self._directory.path / SORTIES_DIRECTORY
        sorties_path.mkdir(exist_ok=True)
        self._directory.archive_revision()
        number = max(map(get_sortie_number, self._directory.list_sortie_ids()), default=0) + 1
        # The random suffix keeps names unique when two aircraft fly copies of one job, which are then merged.
        self.path = sorties_path / f"{number:04d}-{secrets.token_hex(4)}.jsonl"
        return self.path.open("x", encoding="utf-8")

    def _register_file(self) -> None:
        self._write_line(self._header)
        self.sync_to_disk()
        sync_directory(self.path.parent)
        self._directory.register_sortie(self.path.stem)
        sync_directory(self._directory.path)

    def write_step(self, step: ControlStep) -> None:
        for event in step.events:
            if isinstance(event, WallTime):
                self._update_clock_offset(event.unix_s - event.at_s)
            elif isinstance(event, Heartbeat):
                self._handle_heartbeat(event, step.now_s)
            else:
                self._sampler.handle_event(event)
        self._last_step_s = step.now_s
        self.write_entries(step.decision.coverage_events)

    def write_entries(self, entries: Iterable[CoverageEvent]) -> None:
        for entry in entries:
            if isinstance(entry, CoverageCheckpoint):
                self._write_mark(entry)
            else:
                self._write_line(_encode_entry(entry))

    def _handle_heartbeat(self, heartbeat: Heartbeat, now_s: float) -> None:
        is_arming = heartbeat.armed and not self._is_armed
        self._is_armed = heartbeat.armed
        if not is_arming:
            return
        if self._has_flown and not self._last_mark.nozzle_states:  # a stuck nozzle's strips stay in one journal
            self._start_next_journal()
        self._has_flown = True
        self._write_line(["armed", round(now_s, 3)])

    def _start_next_journal(self) -> None:
        self._write_end()
        self.sync_to_disk()
        next_file = self._create_file()
        with self._file:
            self._file = next_file
        self._register_file()
        self._first_mark = self._last_mark
        if math.isfinite(self._unix_at_zero_s):
            self._write_line(["clock", self._unix_at_zero_s])

    def _write_mark(self, mark: CoverageCheckpoint) -> None:
        self._last_mark = mark
        commanded_l = round(mark.commanded_l - self._first_mark.commanded_l, 6)
        measured_l = None if mark.measured_l is None else round(mark.measured_l - (self._first_mark.measured_l or 0), 6)
        volumes_l = commanded_l, measured_l, mark.level_l
        self._write_line(["mark", round(mark.at_s, 3), *volumes_l, mark.nozzle_states, mark.uncommanded_mask])
        conditions = self._sampler.sample_conditions(mark.at_s) if mark.nozzle_states else None
        if conditions:
            values = conditions.height_m, *to_north_east(conditions.velocity_m_s), *to_north_east(conditions.wind_m_s)
            rounded_values = [round(value, 2) for value in values]
            self._write_line(["conditions", round(mark.at_s, 3), *rounded_values, int(conditions.is_wind_stated)])

    def _write_end(self) -> None:
        self._write_line(["end", round(self._last_step_s, 3)])

    def sync_to_disk(self) -> None:
        self._file.flush()
        os.fdatasync(self._file.fileno())

    def close(self, control_ended: bool) -> None:
        """Write the end line only if `control_ended`: otherwise control may have taken steps that are not here."""
        with self._file:
            if control_ended:
                self._write_end()
            self.sync_to_disk()

    def _update_clock_offset(self, unix_at_zero_s: float) -> None:
        if abs(unix_at_zero_s - self._unix_at_zero_s) > CLOCK_TOLERANCE_S:
            self._unix_at_zero_s = round(unix_at_zero_s, 3)
            self._write_line(["clock", self._unix_at_zero_s])

    def _write_line(self, value: object) -> None:
        self._file.write(json.dumps(value, separators=(",", ":")) + "\n")


def _encode_entry(entry: SwathSegment | Alarm) -> list[object]:
    if isinstance(entry, Alarm):
        north_east_m = None if entry.position_m is None else to_north_east(entry.position_m)
        return ["alarm", round(entry.at_s, 3), entry.reason, entry.source, north_east_m]
    times_s = round(entry.start_s, 3), round(entry.end_s, 3)
    geometry_m = *to_north_east(entry.start_m), *to_north_east(entry.end_m), entry.width_m
    return [entry.state, entry.nozzle_index, *times_s, *geometry_m, entry.volume_l, int(entry.confirmed)]
