"""The simple properties in an image's XMP packets, by name without the namespace prefix."""

import math
import re
from datetime import datetime
from typing import Any

# An attribute, or an element that holds text. The groups are its name and value.
PROPERTY_PATTERN = re.compile(r""":(\w{1,40})(?:\s{0,8}=\s{0,8}["']|>)\s{0,40}([^"'<>\s][^"'<>]{0,80})["'<]""")
NUMBER_PATTERN = re.compile(r"([+-]?\d{1,20}(?:\.\d{1,20})?(?:[eE][+-]?\d{1,2})?)(?:/([1-9]\d{0,19}))?")
# XMP's GPSCoordinate type: "DDD,MM,SSk" or "DDD,MM.mmk", where k is the hemisphere.
COORDINATE_PATTERN = re.compile(r"(\d+(?:\.\d+)?)(?:,(\d+(?:\.\d+)?))?(?:,(\d+(?:\.\d+)?))? ?([NSEW])")
DATE_PATTERN = re.compile(r"(\d{4})[-:](\d\d)[-:](\d\d)[T ](\d\d):(\d\d):(\d\d)(?:\.(\d{1,6}))?")
JPEG_SEGMENT_PREFIX = b"http://ns.adobe.com/"  # of both standard and extended packets
HEMISPHERE_SIGNS = {"N": 1, "E": 1, "S": -1, "W": -1}


class XmpProperties:
    """The getters return the first of `names` that has a valid value."""

    def __init__(self, image: Any) -> None:
        """Read all packets of a Pillow `image`. Editors append their own, so the first value of a name is used."""
        packets = [data for _, data in getattr(image, "applist", []) if data.startswith(JPEG_SEGMENT_PREFIX)]
        text = b"".join(packets or [bytes(image.info.get("xmp", b""))]).decode(errors="replace")
        self._values = {name: value.strip() for name, value in reversed(PROPERTY_PATTERN.findall(text))}

    def get_number(self, *names: str) -> float:
        match = self._find_match(NUMBER_PATTERN, names)
        return float(match[1]) / float(match[2] or 1) if match else math.nan

    def get_coordinate_deg(self, *names: str) -> float:
        """Accept a GPSCoordinate, or decimal degrees that are signed or have a separate hemisphere property."""
        if match := self._find_match(COORDINATE_PATTERN, names):
            degrees, minutes, seconds = (float(group or 0) for group in match.groups()[:3])
            return HEMISPHERE_SIGNS[match[4]] * (degrees + minutes / 60 + seconds / 3600)
        degrees = self.get_number(*names)
        return -abs(degrees) if self._values.get(f"{names[0]}Ref", "").startswith(("S", "W")) else degrees

    def get_date(self, *names: str) -> datetime | None:
        """Return the camera's local time, as EXIF does."""
        match = self._find_match(DATE_PATTERN, names, allow_suffix=True)
        if not match:
            return None
        year, month, day, hour, minute, second = map(int, match.groups()[:6])
        try:
            return datetime(year, month, day, hour, minute, second, int((match[7] or "").ljust(6, "0")))
        except ValueError:
            return None

    def _find_match(
        self, pattern: re.Pattern[str], names: tuple[str, ...], allow_suffix: bool = False
    ) -> re.Match[str] | None:
        match_text = pattern.match if allow_suffix else pattern.fullmatch
        return next(filter(None, (match_text(self._values.get(name, "")) for name in names)), None)
