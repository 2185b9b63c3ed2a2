"""Retracting coverage: selecting journalled ground that must be treated again, and recording why."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path

import numpy as np
import shapely

from edge.common.errors import InputError
from edge.common.output_files import lock_directory
from edge.core.events import DRY, UNCOMMANDED, WETTING_STATES, SwathSegment
from edge.core.reasons import Reason
from edge.job.directory import JobDirectory, get_sortie_id, get_sortie_number
from edge.job.journal_reader import JournalReader
from edge.job.retraction import Retraction, create_retraction_id, save_retraction
from ground.geo.boundary import read_exclusions
from ground.jobs.alarms import format_utc
from ground.jobs.areas import StripAreas
from ground.jobs.record_schema import RetractionEntry
from ground.jobs.strip_table import build_strip_table, has_state

MAX_REASON_LENGTH = 500


@dataclass(frozen=True)
class CoverageSelection:
    """Ground is selected if it meets every criterion that is given."""

    sorties: Sequence[str] = ()
    from_utc: str | None = None
    to_utc: str | None = None
    area_path: Path | None = None


def retract_coverage(directory: JobDirectory, selection: CoverageSelection, reason: str) -> RetractionEntry:
    """Store a retraction, and return its entry in the application record."""
    if not 0 < len(reason.strip()) <= MAX_REASON_LENGTH:
        raise InputError(f"--reason goes into the application record. Pass 1 to {MAX_REASON_LENGTH} characters.")
    if not (selection.sorties or selection.from_utc or selection.to_utc or selection.area_path):
        raise InputError("No ground is selected. Pass --sortie, --from, --to or --area.")
    from_unix_s = _parse_time("--from", selection.from_utc)
    to_unix_s = _parse_time("--to", selection.to_utc)
    area_wkt = _read_area(selection.area_path) if selection.area_path else None
    has_time_range = from_unix_s is not None or to_unix_s is not None
    with lock_directory(directory.path):
        existing = directory.load_retractions()
        sortie_ids = _resolve_sorties(directory, selection.sorties)
        journals = [path for path in directory.list_journals() if get_sortie_id(path) in sortie_ids]
        end_times_s = _find_end_times(directory, journals, require_clock=has_time_range)
        missing_ids = [sortie_id for sortie_id in directory.find_missing_sorties() if sortie_id in sortie_ids]
        accepted_ids = missing_ids if selection.sorties and not (has_time_range or area_wkt) else []
        retraction = Retraction(
            id=create_retraction_id(len(existing)),
            created_utc=datetime.now(timezone.utc).isoformat(timespec="seconds"),
            reason=reason.strip(),
            sorties={**end_times_s, **dict.fromkeys(accepted_ids)},
            from_unix_s=from_unix_s,
            to_unix_s=to_unix_s,
            area_wkt=area_wkt,
        )
        sorties = [JournalReader(path, directory, [*existing, retraction]) for path in journals]
        for sortie in sorties:
            deque(sortie, maxlen=0)  # reading it fills `retracted_strips`
        description = describe_retraction(retraction, sorties)
        if not description["sorties"]:
            raise InputError("The selection holds no sprayed ground that is not already retracted. Check the options.")
        save_retraction(directory.path, retraction)
    return description


def describe_retraction(retraction: Retraction, sorties: Sequence[JournalReader]) -> RetractionEntry:
    """`sorties` must have been read."""
    affected = [sortie for sortie in sorties if retraction.id in sortie.retracted_strips]
    missing_ids = [sortie_id for sortie_id, end_s in retraction.sorties.items() if end_s is None]
    strips = build_strip_table([strip for sortie in affected for strip in sortie.retracted_strips[retraction.id]])
    areas = StripAreas(strips)
    volume_l = float((strips["litres"] * strips["sign"])[has_state(strips, Reason.CROP, DRY)].sum())
    return {
        "retraction": retraction.id,
        "created_utc": retraction.created_utc,
        "reason": retraction.reason,
        "sorties": sorted([sortie.id for sortie in affected] + missing_ids),
        "from_utc": None if retraction.from_unix_s is None else format_utc(retraction.from_unix_s),
        "to_utc": None if retraction.to_unix_s is None else format_utc(retraction.to_unix_s),
        "area_wkt": retraction.area_wkt,
        "area_m2": round(areas.measure_covered(np.ones(len(strips), bool)).at_least_once_m2, 1),
        "uncommanded_m2": round(areas.measure_covered(has_state(strips, UNCOMMANDED)).at_least_once_m2, 1),
        "volume_l": round(abs(volume_l), 3) if strips["litres"].any() else None,
    }


def _parse_time(option: str, text: str | None) -> float | None:
    if text is None:
        return None
    try:
        time = datetime.fromisoformat(text.removesuffix("Z"))
    except ValueError as error:
        raise InputError(f"{option} {text} is not a time. Pass it in UTC, such as 2027-05-14T09:30:00.") from error
    return time.replace(tzinfo=time.tzinfo or timezone.utc).timestamp()


def _read_area(path: Path) -> str:
    polygons = [shape for shape in read_exclusions(path) if shape.area]
    if not polygons:
        raise InputError(f"--area {path} holds no polygon. Draw the ground to be treated again as a polygon.")
    return str(shapely.to_wkt(shapely.union_all(polygons), 9))


def _resolve_sorties(directory: JobDirectory, names: Sequence[str]) -> list[str]:
    """Return the IDs of the named sorties, or of all if `names` is empty. A name is an ID or a sortie number."""
    known_ids = directory.list_sortie_ids()
    sortie_ids = []
    for name in names:
        matches = [
            sortie_id
            for sortie_id in known_ids
            if name == sortie_id or (name.isdecimal() and int(name) == get_sortie_number(sortie_id))
        ]
        if len(matches) != 1:
            choices = ", ".join(matches or known_ids) or "none"
            raise InputError(f"--sortie {name} matches {len(matches)} sorties. Pass one of these IDs: {choices}.")
        sortie_ids += matches
    return sortie_ids or known_ids


def _find_end_times(directory: JobDirectory, journals: Sequence[Path], require_clock: bool) -> dict[str, float]:
    """Return the end of the last wetted strip of each sortie that has one."""
    end_times_s = {}
    for path in journals:
        sortie = JournalReader(path, directory, retractions=())
        strips = (entry for entry in sortie if isinstance(entry, SwathSegment) and entry.state in WETTING_STATES)
        end_s = max((strip.end_s for strip in strips), default=None)
        if end_s is None:
            continue
        if require_clock and sortie.unix_at_zero_s is None:
            raise InputError(
                f"Sortie {sortie.id} has no GPS time, so --from and --to cannot apply to it. "
                "Select it by --sortie or --area, or name the other sorties with --sortie."
            )
        end_times_s[sortie.id] = end_s
    return end_times_s
