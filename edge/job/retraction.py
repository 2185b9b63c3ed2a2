"""Retractions: statements that ground which a journal records as sprayed must be treated again.

Each is one immutable file in the job's `retractions` directory. Journals are never edited: a retraction is applied
when a journal is read, and only to what had been journalled when the retraction was made.
"""

import math
import secrets
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import Field

from calibration.geometry.geodesy import LocalFrame
from calibration.geometry.position import to_xy
from edge.common.config_model import ConfigModel
from edge.common.errors import InputError
from edge.common.output_files import write_atomic
from edge.core.events import SwathSegment

RETRACTIONS_DIRECTORY = "retractions"
FORMAT_VERSION = 1
MIN_FRACTION = 1e-6


class Retraction(ConfigModel):
    """The field names are the file format."""

    version: int = Field(default=FORMAT_VERSION, ge=1, le=FORMAT_VERSION)
    id: str
    created_utc: str
    reason: str
    # For each sortie, the end of its last journalled strip on its own clock; None if its journal was missing.
    sorties: dict[str, float | None]
    from_unix_s: float | None = None
    to_unix_s: float | None = None
    area_wkt: str | None = None  # longitude and latitude


def create_retraction_id(existing_count: int) -> str:
    return f"{existing_count + 1:04d}-{secrets.token_hex(4)}"


def list_retraction_files(job_directory: Path) -> list[Path]:
    return sorted((job_directory / RETRACTIONS_DIRECTORY).glob("[0-9]*.json"))


def load_retractions(job_directory: Path) -> list[Retraction]:
    retractions = []
    for path in list_retraction_files(job_directory):
        try:
            retractions.append(Retraction.model_validate_json(path.read_bytes()))
        except ValueError as error:
            raise InputError(
                f"Retraction {path} is corrupt or has a newer format. Copy it again, or upgrade Sprayline."
            ) from error
    return retractions


def save_retraction(job_directory: Path, retraction: Retraction) -> None:
    directory = job_directory / RETRACTIONS_DIRECTORY
    directory.mkdir(exist_ok=True)
    write_atomic(directory / f"{retraction.id}.json", retraction.model_dump_json(indent=1) + "\n")


class StripSelector:
    """Applies one retraction to the strips of one sortie. A strip is in an area where its centre line is."""

    def __init__(self, retraction: Retraction, journalled_until_s: float, origin: LocalFrame) -> None:
        self.retraction = retraction
        self._journalled_until_s = journalled_until_s
        self._origin = origin

    @cached_property
    def _area(self) -> Any:
        """The retraction's area in the job's (x, y) metres."""
        import shapely  # loaded only for a job

        area = shapely.transform(
            shapely.from_wkt(self.retraction.area_wkt),
            self._origin.project_points,
        )
        shapely.prepare(area)
        return area

    def split_strip(
        self, strip: SwathSegment, unix_at_zero_s: float | None
    ) -> tuple[list[SwathSegment], list[SwathSegment]]:
        """Return the retracted parts of `strip` and the retained parts."""
        retracted = []
        retained = []
        previous_end = 0.0
        for start, end in self._select_fractions(strip, unix_at_zero_s):
            if start - previous_end > MIN_FRACTION:
                retained.append(slice_strip(strip, previous_end, start))
            retracted.append(slice_strip(strip, start, end))
            previous_end = end
        if 1 - previous_end > MIN_FRACTION:
            retained.append(slice_strip(strip, previous_end, 1.0))
        return retracted, retained

    def _select_fractions(self, strip: SwathSegment, unix_at_zero_s: float | None) -> list[tuple[float, float]]:
        """Return the selected intervals of `strip`, as fractions of its length, in ascending order."""
        retraction = self.retraction
        from_s = -math.inf
        to_s = self._journalled_until_s
        if retraction.from_unix_s is not None or retraction.to_unix_s is not None:
            if unix_at_zero_s is None:
                return []
            if retraction.from_unix_s is not None:
                from_s = retraction.from_unix_s - unix_at_zero_s
            if retraction.to_unix_s is not None:
                to_s = min(to_s, retraction.to_unix_s - unix_at_zero_s)
        if strip.end_s < from_s or strip.start_s > to_s:
            return []
        first = 0.0
        last = 1.0
        duration_s = strip.end_s - strip.start_s
        if duration_s > 0:
            first = max((from_s - strip.start_s) / duration_s, 0.0)
            last = min((to_s - strip.start_s) / duration_s, 1.0)
        intervals = self._intersect_area(strip) if retraction.area_wkt else [(0.0, 1.0)]
        clipped = [(max(start, first), min(end, last)) for start, end in intervals]
        return [(start, end) for start, end in clipped if end - start > MIN_FRACTION]

    def _intersect_area(self, strip: SwathSegment) -> list[tuple[float, float]]:
        import shapely

        if strip.start_m == strip.end_m:
            return []
        centre_line = shapely.LineString([to_xy(strip.start_m), to_xy(strip.end_m)])
        if not self._area.intersects(centre_line):
            return []
        intervals = []
        for part in shapely.get_parts(centre_line & self._area):
            fractions = shapely.line_locate_point(centre_line, shapely.points(part.coords), normalized=True)
            intervals.append((float(fractions.min()), float(fractions.max())))
        return sorted(intervals)


def slice_strip(strip: SwathSegment, start_fraction: float, end_fraction: float) -> SwathSegment:
    if (start_fraction, end_fraction) == (0, 1):
        return strip
    vector = strip.end_m - strip.start_m
    duration_s = strip.end_s - strip.start_s
    return replace(
        strip,
        start_s=strip.start_s + start_fraction * duration_s,
        end_s=strip.start_s + end_fraction * duration_s,
        start_m=strip.start_m + start_fraction * vector,
        end_m=strip.start_m + end_fraction * vector,
        volume_l=strip.volume_l * (end_fraction - start_fraction),
    )
