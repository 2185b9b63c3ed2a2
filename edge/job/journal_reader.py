"""Reads a sortie's journal, of any version, in the frame of the present job and with its retractions applied."""

import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, BinaryIO

from calibration.geometry.geodesy import LocalFrame
from calibration.geometry.position import PositionNE, to_north_east
from edge.common.errors import InputError
from edge.config.job import Job
from edge.config.rig import Rig
from edge.core.events import (
    DRY,
    RETRACTED,
    UNCOMMANDED,
    WETTING_STATES,
    Alarm,
    CoverageCheckpoint,
    CoverageEvent,
    SwathSegment,
)
from edge.core.margins import Margins
from edge.core.reasons import Reason
from edge.job.conditions import SprayConditions
from edge.job.directory import JobDirectory, get_sortie_id
from edge.job.journal_writer import JOURNAL_VERSION
from edge.job.retraction import Retraction, StripSelector
from edge.job.revisions import find_revision_conflict
from edge.job.uncertain_tail import estimate_uncertain_tail

MAX_UNSYNCED_BYTES = 1 << 16  # more than is written between two syncs
MAX_LINE_BYTES = 1 << 18
MAX_ORIGIN_DISTANCE_M = 5000
MAX_STRIP_WIDTH_M = 12
MAX_STRIP_LENGTH_M = 1000


class ApplicationConflictError(InputError):
    """A journal belongs to another field or another product than the job."""

    def __init__(self, journal_path: Path, conflict: str) -> None:
        super().__init__(f"Journal {journal_path} was sprayed {conflict}. Move it to that job's directory.")
        self.conflict = conflict


@dataclass(frozen=True)
class JournalHeader:
    version: int
    job_sha256: str | None
    record_name: str | None
    rig: Rig


class JournalReader:
    """Iterate for the strips, marks and alarms of one journal. The attributes are complete after an iteration."""

    def __init__(self, path: Path, directory: JobDirectory, retractions: Sequence[Retraction] | None = None) -> None:
        """`retractions` defaults to those in `directory`."""
        self.path = path
        self.id = get_sortie_id(path)
        self.header: JournalHeader | None = None  # stays None if power was lost before it was written
        self.flown_job: Job | None = None  # None if the job was amended and that revision was not archived
        self.unix_at_zero_s: float | None = None  # add to a journal time to obtain GPS time
        self.last_mark: CoverageCheckpoint | None = None
        self.ended_s: float | None = None  # None after a power loss, and while the sortie is in progress
        self.alarms: list[Alarm] = []
        self.conditions: list[SprayConditions] = []
        self.was_armed = False  # a version 1 journal does not say
        self.retracted_strips: dict[str, list[SwathSegment]] = {}  # by retraction ID, in their journalled states
        self._directory = directory
        self._job = directory.job
        self._uncertain_l = 0.0
        self._flown_origin: LocalFrame | None = None  # set only if it differs from the job's origin
        self._is_origin_distant = False
        self._selectors = []
        for retraction in directory.load_retractions() if retractions is None else retractions:
            journalled_until_s = retraction.sorties.get(self.id)
            if journalled_until_s is not None:
                self._selectors.append(StripSelector(retraction, journalled_until_s, self._job.origin))

    @property
    def level_l(self) -> float | None:
        """The tank level at the end, less the volume of the uncertain tail; None if it is unknown."""
        if self.last_mark is None or self.last_mark.level_l is None:
            return None
        return self.last_mark.level_l - self._uncertain_l

    @property
    def is_complete(self) -> bool:
        """Whether control ended, with no nozzle able to be open."""
        return self.ended_s is not None and not (self.last_mark and self.last_mark.nozzle_states)

    def __iter__(self) -> Iterator[CoverageEvent]:
        self.alarms = []
        self.conditions = []
        self.retracted_strips = {}
        is_validated = False
        for entry in self._read_entries():
            if isinstance(entry, SwathSegment) and entry.state in WETTING_STATES:
                if not is_validated and entry.state in (Reason.CROP, UNCOMMANDED):
                    self._validate_same_application()
                    is_validated = True
                if self._selectors:
                    yield from self._apply_retractions(entry)
                    continue
            yield entry

    def _validate_same_application(self) -> None:
        conflict = find_revision_conflict(self.flown_job, self._job) if self.flown_job else None
        if conflict:
            raise ApplicationConflictError(self.path, conflict)

    def _apply_retractions(self, strip: SwathSegment) -> Iterator[SwathSegment]:
        retained = [strip]
        for selector in self._selectors:
            candidates = retained
            retained = []
            for candidate in candidates:
                retracted_parts, retained_parts = selector.split_strip(candidate, self.unix_at_zero_s)
                retained += retained_parts
                for part in retracted_parts:
                    self.retracted_strips.setdefault(selector.retraction.id, []).append(part)
                    if part.state != DRY:  # the commanded strip that it subtracts from is retracted too
                        yield replace(
                            part, state=RETRACTED, volume_l=part.volume_l if part.state == Reason.CROP else 0.0
                        )
        yield from retained

    def _read_entries(self) -> Iterator[CoverageEvent]:
        with self.path.open("rb") as file:
            for line_number, line in enumerate(iter(lambda: file.readline(MAX_LINE_BYTES), b""), 1):
                try:
                    if line_number == 1:
                        self._parse_header(json.loads(line))
                        continue
                    entry = self._parse_line(json.loads(line))
                except (LookupError, TypeError, ValueError, RecursionError) as error:
                    if _is_truncated_tail(line, file):
                        break
                    raise InputError(
                        f"Journal {self.path} is corrupt at line {line_number}, so its coverage is unknown. "
                        "Copy it again, or delete that line."
                    ) from error
                if entry:
                    yield entry
        if self.header:
            geofence_job = self._job if self.flown_job is self._job else None
            tail = estimate_uncertain_tail(self.last_mark, self.ended_s, Margins(self.header.rig), geofence_job)
            self._uncertain_l = sum(strip.volume_l for strip in tail)
            yield from tail

    def _parse_header(self, fields: dict[str, Any]) -> None:
        if fields["version"] > JOURNAL_VERSION:
            raise InputError(f"Journal {self.path} has format version {fields['version']}. Upgrade Sprayline.")
        if tuple(fields["origin_deg"]) != self._job.origin_deg:
            self._flown_origin = LocalFrame(*fields["origin_deg"])
            origin_offset = self._job.origin.to_position(*self._flown_origin.to_lat_lon_deg(0j))
            self._is_origin_distant = abs(origin_offset) > MAX_ORIGIN_DISTANCE_M
        self.header = JournalHeader(
            version=fields["version"],
            job_sha256=fields.get("job_sha256"),
            record_name=fields.get("record"),
            rig=Rig.model_validate(fields["rig"]),
        )
        self.flown_job = self._directory.load_revision(self.header.job_sha256)

    def _parse_line(self, fields: list[Any]) -> CoverageEvent | None:
        tag = fields[0]
        if tag == "mark":
            self.last_mark = self._parse_mark(fields)
            return self.last_mark
        if tag == "alarm":
            self.alarms.append(self._parse_alarm(fields))
            return self.alarms[-1]
        if tag == "conditions":
            self.conditions.append(_parse_conditions(fields))
            return None
        if tag == "armed":
            self.was_armed = True
            return None
        if tag == "clock":
            self.unix_at_zero_s = float(fields[1])
            return None
        if tag == "end":
            self.ended_s = float(fields[1])
            return None
        return self._parse_strip(fields)

    def _parse_mark(self, fields: list[Any]) -> CoverageCheckpoint:
        assert self.header
        at_s, commanded_l, measured_l, level_l, nozzle_states = fields[1:6]
        return CoverageCheckpoint(
            float(at_s),
            float(commanded_l),
            None if measured_l is None else float(measured_l),
            level_l,
            tuple(
                (*to_north_east(self._convert_position(north_m, east_m)), *rest)
                for north_m, east_m, *rest in nozzle_states
            ),
            int(fields[6]) if self.header.version > 1 else 0,
        )

    def _parse_alarm(self, fields: list[Any]) -> Alarm:
        at_s, reason, source, position_m = fields[1:]
        if not math.isfinite(at_s + sum(position_m or ())):
            raise ValueError("an alarm's time and position must be finite")
        return Alarm(at_s, str(reason), str(source), self._convert_position(*position_m) if position_m else None)

    def _parse_strip(self, fields: list[Any]) -> SwathSegment:
        state, nozzle, start_s, end_s, start_north, start_east, end_north, end_east, width_m, litres, confirmed = fields
        length_m = math.hypot(end_north - start_north, end_east - start_east)
        if not (0 <= width_m <= MAX_STRIP_WIDTH_M and length_m < MAX_STRIP_LENGTH_M and math.isfinite(litres + end_s)):
            raise ValueError("a strip's width, length, volume or time is out of range")
        start_m = self._convert_position(start_north, start_east)
        end_m = self._convert_position(end_north, end_east)
        return SwathSegment(nozzle, state, start_s, end_s, start_m, end_m, width_m, litres, bool(confirmed))

    def _convert_position(self, north_m: float, east_m: float) -> PositionNE:
        """Convert from the journal's frame to the job's. Amending a boundary moves the job's origin."""
        if self._flown_origin is None:
            return complex(north_m, east_m)
        if self._is_origin_distant:  # not raised for the header: each start of `fly` writes one, even without a flight
            raise ApplicationConflictError(self.path, "on another field")
        return self._job.origin.to_position(*self._flown_origin.to_lat_lon_deg(complex(north_m, east_m)))


def _parse_conditions(fields: list[Any]) -> SprayConditions:
    at_s, height_m, north_m_s, east_m_s, wind_north_m_s, wind_east_m_s, is_stated = fields[1:]
    if not math.isfinite(sum(fields[1:])):
        raise ValueError("the conditions must be finite")
    return SprayConditions(
        at_s, height_m, complex(north_m_s, east_m_s), complex(wind_north_m_s, wind_east_m_s), bool(is_stated)
    )


def _is_truncated_tail(invalid_line: bytes, file: BinaryIO) -> bool:
    """A power loss leaves a partial last line, or zeros where blocks were never written. `file` is after that line."""
    remainder = file.read(MAX_UNSYNCED_BYTES)
    may_be_unsynced = len(remainder) < MAX_UNSYNCED_BYTES and b'["end"' not in remainder
    return may_be_unsynced and (b"\0" in invalid_line or not remainder)
