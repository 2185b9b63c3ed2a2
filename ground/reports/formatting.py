"""Areas, doses, volumes and alarms as text and tables, for the pages and the console."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ground.jobs.coverage_status import MIN_MISSED_WIDTH_M
from ground.jobs.record_schema import AlarmDescription, AppliedMetrics
from ground.jobs.units import METRIC, Unit, Units
from ground.jobs.volume_totals import BASES

UNKNOWN_TEXT = "not known"


class TextTable(NamedTuple):
    header: Sequence[str]  # may be empty
    rows: Sequence[Sequence[str]]


def format_number(value: float | None, digits: int, unit: str = "") -> str:
    return UNKNOWN_TEXT if value is None else f"{value:,.{digits}f} {unit}".strip()


def format_in_unit(metric_value: float | None, unit: Unit, digits: int) -> str:
    """Return the number alone, for a column whose header has the unit."""
    return format_number(unit.convert(metric_value), digits)


def format_area(area_m2: float | None, units: Units = METRIC) -> str:
    if area_m2 is None:
        return UNKNOWN_TEXT
    if area_m2 >= units.area.metric_size:
        return units.area.format_value(area_m2, 2)
    return units.small_area.format_value(area_m2, 1 if 0 < area_m2 < 10 else 0)


def get_rate_digits(units: Units) -> int:
    return 1 if units is METRIC else 2


def format_percentage(fraction: float | None) -> str:
    return "n/a" if fraction is None else f"{round(100 * fraction)}%"


def format_timestamp(iso_time: str) -> str:
    """Return the date and the time to the second, without the UTC offset."""
    return iso_time[:19].replace("T", " ")


def build_applied_table(total: AppliedMetrics, product_unit: str | None, units: Units = METRIC) -> TextTable:
    """Return a row for each basis. There is a column for the product only if its amount is known."""
    has_product = total["commanded"]["product"] is not None
    header = ["", f"Area {units.area.symbol}", f"Dose {units.rate.symbol}", f"Volume {units.volume.symbol}"]
    if has_product:
        header.append(f"Product {product_unit}")
    rows = []
    for basis in BASES:
        amounts = total[basis]
        row = [basis.title(), format_in_unit(amounts["area_m2"], units.area, 4)]
        row.append(format_in_unit(amounts["dose_l_ha"], units.rate, get_rate_digits(units)))
        row.append(format_in_unit(amounts["volume_l"], units.volume, 2))
        if has_product:
            row.append(format_number(amounts["product"], 1))
        rows.append(row)
    return TextTable(header, rows)


def build_exceptions_table(total: AppliedMetrics, units: Units = METRIC) -> TextTable:
    """Return the areas that did not receive exactly one known dose."""

    def format_amount(area_m2: float, volume_l: float | None = None, volume_prefix: str = "") -> str:
        volume = f", {volume_prefix}{units.volume.format_value(volume_l, 2)}" if volume_l else ""
        return format_area(area_m2, units) + volume

    areas = {f"Missed: {reason}": format_amount(area_m2) for reason, area_m2 in total["missed_m2_by_reason"].items()}
    if not areas:
        areas["Missed"] = format_amount(0)
    margin_width = f", {units.length.format_value(total['margin_m'], 1)} or more" if total["margin_m"] else ""
    areas[f"Left as a safety margin{margin_width}"] = format_amount(total["margin_m2"])
    if total["narrow_gaps_m2"]:
        areas[f"Gaps under {units.length.format_value(MIN_MISSED_WIDTH_M)} wide"] = format_amount(
            total["narrow_gaps_m2"]
        )
    if total["small_targets_m2"]:
        areas["Left for targets too small to spray"] = format_amount(total["small_targets_m2"])
    areas["Sprayed more than once"] = format_amount(total["overlap_m2"])
    areas["Commanded, with no flow"] = format_amount(total["dry_m2"], total["dry_l"])
    areas["Uncertain"] = format_amount(total["uncertain_m2"], total["uncertain_l"], "up to ")
    if total["uncommanded_s"]:
        areas["Open against command"] = format_amount(total["uncommanded_m2"], total["uncommanded_l"], "up to ")
    if total["retracted_m2"]:
        areas["Retracted"] = format_amount(total["retracted_m2"], total["retracted_l"])
    if total["sprayed_outside_m2"]:
        areas["Outside the allowed ground"] = format_amount(total["sprayed_outside_m2"])
    return TextTable([], list(areas.items()))


def build_alarms_table(first_heading: str, labelled_alarms: Iterable[tuple[str, AlarmDescription]]) -> TextTable:
    """The label of each alarm, such as its sortie, goes in the first column."""
    rows = [
        [
            label,
            format_timestamp(alarm["utc"]) if alarm["utc"] else UNKNOWN_TEXT,
            alarm["reason"],
            alarm["source"],
            format_number(alarm["latitude_deg"], 6),
            format_number(alarm["longitude_deg"], 6),
        ]
        for label, alarm in labelled_alarms
    ]
    return TextTable([first_heading, "UTC", "Alarm", "Source", "Latitude", "Longitude"], rows)
