"""Parser for the telemetry in a drone's subtitles.

Each model has its own dialect, so a field is searched for in the whole text, and assigned to its cue by offset.
"""

import re
from collections.abc import Callable, Sequence
from datetime import datetime
from itertools import chain
from typing import NamedTuple, cast

import numpy as np

METRES_PER_FOOT = 0.3048
# The patterns match lowercase text. Repetitions are bounded, to limit backtracking.
NUMBER = r"([+-]?\d{1,9}(?:\.\d{1,20})?)"
SPACES = r"[ \t]{0,8}"
TIMECODE = re.compile(r"(?m)^[ \t]{0,8}(\d{1,3}):(\d\d):(\d\d)[,.](\d{1,4})[ \t]{0,8}-->")
DATE = re.compile(r"(20\d\d)[-./](\d\d?)[-./](\d\d?)[ t_](\d\d?)[:-](\d\d)[:-](\d\d)(?:[.,:](\d{3}))?")
UNCLOSED_FIELD = re.compile(r"(?m)\[[^\[\]\n]*$")
# A hemisphere letter precedes the number or follows it. In "47.2 e:15.3", it belongs to the next number.
COORDINATE = rf"{SPACES}(?:([nsew]):?{SPACES})?{NUMBER}(?![\d.]*°\d)°?(?: ?([nsew])(?![\w:./]| [\d+-]))?{SPACES}"
# Degrees, minutes and optional seconds. U+FFFD is a degree sign from a file that is not UTF-8.
MINUTE_MARKS = "'\u2032\u2019"
SEXAGESIMAL = re.compile(
    rf"(\d{{1,3}}) ?(?:[°º\ufffd]|deg) ?([0-5]?\d(?:\.\d{{1,12}})?) ?[{MINUTE_MARKS}]"
    rf"(?: ?(\d\d?(?:\.\d{{1,12}})?) ?(?:[\"\u2033\u201d]|[{MINUTE_MARKS}]{{2}})?)?"
)
MISPLACED_SIGN = re.compile(r"-?(\d{1,3})\.-(?=\d)")  # Autel writes -117.9605 as -117.-9605
# The width and height of an image region, such as the autofocus box: "Af Rect(X:0, Y:0, W:0, H:0)".
REGION_SIZE = re.compile(rf"w(?<![a-z_.]w)[:= ]{SPACES}\d{{1,5}}[,; ]{SPACES}h[:= ]{SPACES}\d{{1,5}}(?![\d.]| ?m| ?ft)")
ALTITUDE_OR_SATELLITES = r"(?:,[ \t]{0,8}[+-]?\d{1,9}(\.\d{1,20})?[ \t]{0,8}(m)?)?"
COORDINATE_PAIR = rf"([ \t]?)\({COORDINATE},{COORDINATE}{ALTITUDE_OR_SATELLITES}{SPACES}[,)]"
ANGLE_TRIPLE = (
    rf"{SPACES}\({SPACES}{NUMBER}[^,\d]{{0,3}},{SPACES}{NUMBER}[^,\d]{{0,3}},{SPACES}{NUMBER}[^,)\d]{{0,3}}\)"
)

GroupConverter = Callable[..., Sequence[str | float]]  # converts a match's groups into numbers or numeric strings


class CuePositions(NamedTuple):
    lat_lon_deg: np.ndarray  # (cue, 2)
    assumed_first_axis: str | None  # "latitude" or "longitude", if only the dialect determines their order


class SubtitleCues:
    """`at_s` is the start time of each cue. The methods return one row per cue, with NaN for a missing value."""

    def __init__(self, text: str) -> None:
        # A field at the point of truncation may have lost digits.
        self._text = _normalize_numbers(UNCLOSED_FIELD.sub("", text.lower().replace("\xa0", " ")))
        # SIYI's gimbal yaw is measured from the aircraft's heading, which its subtitles lack.
        self.has_relative_gimbal_yaw = "stream->framecnt" in self._text
        timecodes = self._find_matches(TIMECODE, lambda *groups: groups, column_count=4)
        self._cue_offsets = timecodes[:, 0]
        self.at_s = timecodes[:, 1:] @ (3600, 60, 1, 1e-3)
        self.first_date = next(filter(None, (_parse_date(match.groups()) for match in DATE.finditer(self._text))), None)
        if not len(self.at_s) and self.first_date:
            self._cue_offsets, self.at_s = self._find_matches(DATE, self._convert_date, column_count=1).T

    def parse_field(self, *names: str) -> np.ndarray:
        """Return the number that follows the first of `names` present in each cue. Feet are converted to metres."""
        return self._parse_named_values(names, rf"{NUMBER}{SPACES}(ft)?", _convert_length)

    def parse_heights_m(self) -> np.ndarray:
        """Return the height above takeoff. `H` also names other values, so one with a unit takes precedence."""
        heights_m = self.parse_field("rel_alt", "reh")
        heights_m = self._parse_named_values(
            ["h"], rf"{NUMBER}{SPACES}(?:(ft)|m(?![a-z/]))", _convert_length, heights_m
        )
        heights_m = self._parse_named_values(["barometer", "hb"], rf"{NUMBER}{SPACES}(ft)?", _convert_length, heights_m)
        outside_brackets = rf"{NUMBER}()(?![\d.]| ?m/|[^()\n]{{0,80}}\))"
        return self._parse_named_values(["h"], outside_brackets, _convert_length, heights_m)

    def _parse_named_values(
        self, names: Sequence[str], value_pattern: str, convert: GroupConverter, known_values: np.ndarray | None = None
    ) -> np.ndarray:
        """Return the value of the first of `names` in each cue, except where `known_values` already has one."""
        values: np.ndarray = np.full(len(self.at_s), np.nan) if known_values is None else known_values
        for name in names:
            if not np.isnan(values).any():
                break
            # The name precedes the lookbehind, because a pattern that starts with a literal is many times faster.
            pattern = rf"{name}(?<![a-z_./]{name})(?:{SPACES}[:=(]{SPACES}| ){value_pattern}"
            values = np.where(np.isnan(values), self._match_per_cue(pattern, convert, column_count=1)[:, 0], values)
        return values

    def parse_angles_rad(self, letter: str, prefix: str, title: str) -> np.ndarray:
        """Return roll, pitch and yaw from `LETTER.PRY (...)`, `PREFIX_yaw: ...` or `[TITLE: Yaw: ...]`."""
        triple_deg = self._match_per_cue(
            rf"{letter}\.pry{ANGLE_TRIPLE}", lambda pitch, roll, yaw: [roll, pitch, yaw], column_count=3
        )
        prefixed_deg = np.column_stack([self.parse_field(f"{prefix}_{axis}") for axis in ("roll", "pitch", "yaw")])
        axes_pattern = ",?".join(f"{SPACES}{axis}{SPACES}:{SPACES}{NUMBER}" for axis in ("yaw", "pitch", "roll"))
        titled_deg = self._match_per_cue(
            f"{title}{SPACES}:{axes_pattern}", lambda yaw, pitch, roll: [roll, pitch, yaw], column_count=3
        )
        return cast(
            np.ndarray, np.radians(np.fmin(np.fmin(triple_deg, prefixed_deg), titled_deg))
        )  # `fmin` ignores NaN

    def parse_positions(self) -> CuePositions:
        """Use named fields, or else `GPS (a, b)`.

        The order of a pair follows from hemisphere letters, or else from values beyond 90, or else from the dialect.
        """
        lat_deg = self._parse_named_values(["latitude", "lat"], COORDINATE, _convert_coordinate)
        lon_names = "longitude", "longtitude", "lon", "lng"  # some firmware misspells it
        lon_deg = self._parse_named_values(lon_names, COORDINATE, _convert_coordinate)
        named_deg = np.column_stack([lat_deg, lon_deg])
        pairs = self._match_per_cue(f"(?:gps|rtk){COORDINATE_PAIR}", _convert_coordinate_pair, column_count=4)
        first_deg, second_deg, lat_first_flags, hemisphere_flags = pairs.T
        first_lon_count = _count_certain_longitudes(first_deg)
        second_lon_count = _count_certain_longitudes(second_deg)
        is_range_ambiguous = first_lon_count == second_lon_count
        is_lat_first = np.where(
            is_range_ambiguous | (hemisphere_flags > 0), lat_first_flags > 0, second_lon_count > first_lon_count
        )
        paired_deg = np.where(is_lat_first[:, None], pairs[:, [0, 1]], pairs[:, [1, 0]])
        assumed_first_axis = None
        if is_range_ambiguous and (hemisphere_flags == 0).any():
            assumed_first_axis = "latitude" if is_lat_first.any() else "longitude"
        return CuePositions(np.where(np.isnan(named_deg), paired_deg, named_deg), assumed_first_axis)

    def _convert_date(self, *groups: str) -> list[float]:
        """Return the seconds since `first_date`."""
        date = _parse_date(groups)
        return [(date - self.first_date).total_seconds() if date and self.first_date else np.nan]

    def _find_matches(self, pattern: re.Pattern[str], convert: GroupConverter, column_count: int) -> np.ndarray:
        """Return one row per match: its offset in the text, then the `column_count` results of `convert`."""
        rows = ((match.start(), *convert(*match.groups())) for match in pattern.finditer(self._text))
        return np.fromiter(map(float, chain.from_iterable(rows)), float).reshape(-1, 1 + column_count)

    def _match_per_cue(self, pattern: str, convert: GroupConverter, column_count: int) -> np.ndarray:
        """Return the converted first match in each cue."""
        matches = self._find_matches(re.compile(pattern), convert, column_count)
        values = np.full((len(self.at_s) + 1, column_count), np.nan)  # row 0 is the text before the first cue
        cue_numbers = np.searchsorted(self._cue_offsets, matches[:, 0], "right")
        is_first_in_cue = np.diff(cue_numbers, prepend=-1) > 0
        values[cue_numbers[is_first_in_cue]] = matches[is_first_in_cue, 1:]
        return values[1:]


def _normalize_numbers(text: str) -> str:
    """Write all coordinates as decimal degrees, and remove the sizes of image regions."""
    if any(mark in text for mark in MINUTE_MARKS):
        text = SEXAGESIMAL.sub(_format_decimal_degrees, text)
    if ".-" in text:
        text = MISPLACED_SIGN.sub(r"-\1.", text)
    return REGION_SIZE.sub("", text)


def _format_decimal_degrees(match: re.Match[str]) -> str:
    degrees, minutes, seconds = (float(group or 0) for group in match.groups())
    return f"{degrees + minutes / 60 + seconds / 3600:.12f}"


def _convert_coordinate(prefix: str | None, number: str, suffix: str | None) -> list[float]:
    return [_apply_hemisphere(float(number), prefix or suffix)]


def _count_certain_longitudes(values_deg: np.ndarray) -> int:
    return int(((np.abs(values_deg) > 90) & (np.abs(values_deg) <= 180)).sum())


def _convert_length(number: str, feet_suffix: str | None) -> list[float]:
    return [float(number) * METRES_PER_FOOT if feet_suffix else float(number)]


def _convert_coordinate_pair(
    leading_space: str,
    first_prefix: str | None,
    first_number: str,
    first_suffix: str | None,
    second_prefix: str | None,
    second_number: str,
    second_suffix: str | None,
    *altitude_markers: str | None,
) -> list[float]:
    """Return both signed coordinates, whether the latitude is first, and whether a hemisphere letter shows it.

    The dialects without letters are `GPS (longitude, latitude, satellites)` and `GPS(latitude, longitude, altitude)`.
    An altitude is recognized by its decimals or its unit, which are the `altitude_markers`.
    """
    first_hemisphere = first_prefix or first_suffix
    is_altitude_dialect = any(altitude_markers) and not leading_space
    is_lat_first = first_hemisphere in "ns" if first_hemisphere else is_altitude_dialect
    first_deg = _apply_hemisphere(float(first_number), first_hemisphere)
    second_deg = _apply_hemisphere(float(second_number), second_prefix or second_suffix)
    return [first_deg, second_deg, is_lat_first, bool(first_hemisphere)]


def _apply_hemisphere(degrees: float, hemisphere: str | None) -> float:
    return -abs(degrees) if hemisphere in ("s", "w") else degrees


def _parse_date(groups: tuple[str, ...]) -> datetime | None:
    year, month, day, hour, minute, second, millisecond = (int(group or 0) for group in groups)
    try:
        return datetime(year, month, day, hour, minute, second, millisecond * 1000)
    except ValueError:
        return None
