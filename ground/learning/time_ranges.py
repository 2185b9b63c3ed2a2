"""The reader of a table that labels time ranges of a video by the ground at the image centre."""

import math
import re
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np

from edge.common.errors import InputError
from ground.learning.label_map import BOOLEAN_LABELS, SprayLabelMap, make_unknown_labels_error
from ground.tables.cells import parse_number_candidates
from ground.tables.table import Table, TableRow, read_table
from models.fit.cell_samples import CLASS_NAMES, UNSURE

COLUMN_ALIASES = {
    "start": ["from", "begin", "start time", "start_s", "from_s", "in"],
    "end": ["to", "stop", "until", "end time", "end_s", "to_s", "out"],
    "label": ["class", "type", "category", "name", "spray"],
}
TIME_UNIT_PATTERN = re.compile(r"s|secs?|seconds?|(?:(?:h+:)?m(?:m|in)?:s(?:s|ec)?(?:[.,][sf0]+)?)?")
TIMESTAMP_PATTERN = re.compile(r"(?:(\d{1,2}):(?=[0-5]?\d:))?(\d{1,4}):([0-5]\d(?:[.,]\d+)?)")  # [h:]m:ss[.f]
MAX_TIME_S = 24 * 3600
DURATION_TOLERANCE_S = 2.0  # players round a video's duration up


@dataclass(frozen=True)
class _LabelledRange:
    start_s: float
    end_s: float
    label: int
    line_number: int


class TimeRanges:
    """The label as a step function of video time. Times outside every range have the background label."""

    def __init__(self, path: Path, label_map: SprayLabelMap) -> None:
        self._path = path
        table = read_table(path, COLUMN_ALIASES)
        self.source = table.format_source()
        self._ranges = _read_ranges(table, label_map)
        boundaries_s = [-math.inf]
        labels = [label_map.background_label]
        for time_range in self._ranges:
            boundaries_s += [time_range.start_s, time_range.end_s]
            labels += [time_range.label, label_map.background_label]
        # Drop the empty steps between adjacent ranges, then merge consecutive steps of one label.
        has_duration = np.diff(boundaries_s, append=math.inf) > 0
        step_starts_s = np.array(boundaries_s)[has_duration]
        step_labels = np.array(labels)[has_duration]
        has_new_label = np.diff(step_labels, prepend=-1) != 0
        self._step_starts_s = step_starts_s[has_new_label]
        self._step_labels = step_labels[has_new_label].astype(np.uint8)

    @property
    def end_s(self) -> float:
        return self._ranges[-1].end_s

    @property
    def has_only_integer_seconds(self) -> bool:
        return all(time_range.start_s % 1 == time_range.end_s % 1 == 0 for time_range in self._ranges)

    def get_labels(self, times_s: np.ndarray, margin_s: float = 0) -> np.ndarray:
        """Return the label at each of `times_s`, or `UNSURE` within `margin_s` of a change of label."""
        earlier_indices = np.searchsorted(self._step_starts_s, times_s - margin_s, "right") - 1
        later_indices = np.searchsorted(self._step_starts_s, times_s + margin_s, "right") - 1
        return np.where(earlier_indices == later_indices, self._step_labels[later_indices], np.uint8(UNSURE))

    def get_spans_s(self, *labels: int) -> list[tuple[float, float]]:
        """Return the (start, end) of each step that has one of `labels`. The last step ends at infinity."""
        spans_s = pairwise([*np.maximum(self._step_starts_s, 0).tolist(), math.inf])
        return [
            (start_s, end_s)
            for (start_s, end_s), label in zip(spans_s, self._step_labels.tolist(), strict=True)
            if label in labels and end_s > 0
        ]

    def validate_duration(self, video_duration_s: float) -> None:
        if self.end_s > video_duration_s + DURATION_TOLERANCE_S:
            raise InputError(
                f"{self._path}, line {self._ranges[-1].line_number} ends at {self.end_s:g} s, and the video at "
                f"{video_duration_s:.1f} s. Check that it is the right video, and that a spreadsheet has not "
                "converted m:ss to h:mm:ss."
            )


def _read_ranges(table: Table, label_map: SprayLabelMap) -> list[_LabelledRange]:
    """Return the ranges in time order. They do not overlap, and with the background they include both classes."""
    path = table.path
    for column in ("start", "end"):
        if not TIME_UNIT_PATTERN.fullmatch(table.units[column]):
            raise InputError(f"{path} gives times in {table.units[column]!r}. Use seconds, m:ss or h:mm:ss.")
    labels_by_text = {}
    for row in table.rows:
        text = row.get_text("label")
        label = label_map.get_label(text)
        labels_by_text[text] = BOOLEAN_LABELS.get(text.lower()) if label is None else label
    ranges = [_parse_range(row, labels_by_text[row.get_text("label")]) for row in table.rows]
    ranges.sort(key=lambda time_range: time_range.start_s)
    unknown_texts = [text for text, label in labels_by_text.items() if label is None]
    if unknown_texts:
        raise make_unknown_labels_error(path, unknown_texts)
    for first, second in pairwise(ranges):
        if second.start_s < first.end_s:
            raise InputError(
                f"{path}: the times on lines {first.line_number} and {second.line_number} overlap. Correct one."
            )
    present_labels = {label_map.background_label, *(time_range.label for time_range in ranges)}
    for class_label, class_name in enumerate(CLASS_NAMES):
        if class_label not in present_labels:
            raise InputError(f"{path} labels no time as {class_name}. Add a range, as both classes are needed.")
    return ranges


def _parse_range(row: TableRow, label: int | None) -> _LabelledRange:
    start_s = _parse_time_s(row, "start")
    end_s = _parse_time_s(row, "end")
    if end_s <= start_s:
        raise row.build_error("end", "Enter a time after its start.")
    if not row.get_text("label"):
        raise row.build_error("label", "Enter spray, non-spray or unsure.")
    return _LabelledRange(start_s, end_s, UNSURE if label is None else label, row.line_number)


def _parse_time_s(row: TableRow, column: str) -> float:
    text = re.sub(r"\s*(?:s|secs?|seconds?)$", "", row.get_text(column), flags=re.IGNORECASE)
    if match := TIMESTAMP_PATTERN.fullmatch(text):
        hours, minutes, seconds = match.groups(default="0")
        return int(hours) * 3600 + int(minutes) * 60 + float(seconds.replace(",", "."))
    if not parse_number_candidates(text):
        raise row.build_error(column, "Enter the time in the video as seconds, m:ss or h:mm:ss.")
    return row.parse_number(column, text, 0, MAX_TIME_S)
