"""Converts a record's UTC times to the field's local time."""

from datetime import datetime, timedelta
from zoneinfo import ZoneInfo


def format_local_time(utc_time: str | None, time_zone: str | None, delay_h: float = 0) -> str | None:
    """Return `utc_time` plus `delay_h` in ISO 8601 with its offset. Without `time_zone`, this computer's is used."""
    if utc_time is None:
        return None
    time = datetime.fromisoformat(utc_time) + timedelta(hours=delay_h)
    return time.astimezone(ZoneInfo(time_zone) if time_zone else None).isoformat(timespec="seconds")
