"""Converts an alarm's local time and position to UTC, latitude and longitude."""

from datetime import datetime, timezone

from calibration.geometry.geodesy import LocalFrame
from edge.core.events import Alarm
from ground.jobs.record_schema import AlarmDescription


def format_utc(unix_s: float) -> str | None:
    return datetime.fromtimestamp(round(unix_s), timezone.utc).isoformat() if 0 < unix_s < 2**35 else None


def describe_alarm(alarm: Alarm, origin: LocalFrame | None, unix_at_zero_s: float | None) -> AlarmDescription:
    description: AlarmDescription = {
        "reason": alarm.reason,
        "source": alarm.source,
        "utc": None if unix_at_zero_s is None else format_utc(unix_at_zero_s + alarm.at_s),
        "latitude_deg": None,
        "longitude_deg": None,
    }
    if origin and alarm.position_m is not None:
        latitude_deg, longitude_deg = origin.to_lat_lon_deg(alarm.position_m)
        description["latitude_deg"] = round(latitude_deg, 7)
        description["longitude_deg"] = round(longitude_deg, 7)
    return description
