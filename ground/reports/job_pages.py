"""Writes a job's HTML report, and its application record as a page to print and sign."""

from pathlib import Path

from ground.jobs.as_applied import AsAppliedMap
from ground.jobs.record_schema import ApplicationRecord, SortieEntry
from ground.jobs.units import UNITS_BY_SYSTEM, Units
from ground.jobs.volume_totals import BASES
from ground.reports.formatting import (
    TextTable,
    build_alarms_table,
    build_applied_table,
    build_exceptions_table,
    format_area,
    format_in_unit,
    format_number,
    format_percentage,
    format_timestamp,
    get_rate_digits,
)
from ground.reports.job_tables import (
    build_conditions_table,
    build_passes_table,
    build_products_table,
    format_details,
    format_utc_time,
)
from ground.reports.layered_map import LayeredMap
from ground.reports.layers import build_dose_layers, build_field_layers, build_outcome_layers, build_sprayed_layer
from ground.reports.rendering import write_page


def write_job_report(path: Path, record: ApplicationRecord, applied: AsAppliedMap) -> None:
    total = record["total"]
    names = ", ".join(filter(None, (record["product"], record["place"], record["customer"])))
    period = f"Began {format_utc_time(total['start_utc'])}, ended {format_utc_time(total['end_utc'])}."
    layers = [
        build_sprayed_layer(applied),
        *build_dose_layers(applied),
        *build_outcome_layers(applied),
        *build_field_layers(applied.job),
    ]
    write_page(
        path,
        "job_report.html",
        description=f"{names}. {period}" if names else period,
        headlines=_build_headlines(record),
        map=LayeredMap(layers, applied.bounds_m),
        **_build_shared_context(record),
    )


def write_printable_record(path: Path, record: ApplicationRecord, applied: AsAppliedMap) -> None:
    sprayed_layer = build_sprayed_layer(applied)
    overlays = [
        layer for layer in (*build_outcome_layers(applied), *build_field_layers(applied.job)) if layer.is_visible
    ]
    write_page(
        path,
        "application_record.html",
        map=LayeredMap([sprayed_layer, *overlays], applied.bounds_m),
        swatches={**sprayed_layer.swatches, **{layer.label.lower(): layer.overlay_colour for layer in overlays}},
        **_build_shared_context(record),
    )


def _build_shared_context(record: ApplicationRecord) -> dict[str, object]:
    units = UNITS_BY_SYSTEM[record["units"]]
    has_product = any(sortie["flown_with"]["product_per_l"] for sortie in record["sorties"])
    return {
        "record": record,
        "details": format_details(record, units),
        "applied_table": build_applied_table(record["total"], record["product_unit"], units),
        "exceptions_table": build_exceptions_table(record["total"], units),
        "products_table": build_products_table(record, units),
        "sorties_table": _build_sorties_table(record, has_product, units),
        "sorties_footnote": _format_sorties_footnote(record["sorties"], has_product),
        "conditions_table": build_conditions_table(record, units),
        "passes_table": build_passes_table(record, units),
        "alarms_table": build_alarms_table("Sortie", ((alarm["sortie"], alarm) for alarm in record["alarms"])),
    }


def _build_headlines(record: ApplicationRecord) -> dict[str, str]:
    total = record["total"]
    units = UNITS_BY_SYSTEM[record["units"]]

    def format_dose(dose_l_ha: float | None) -> str:
        return format_number(units.rate.convert(dose_l_ha), get_rate_digits(units), units.rate.symbol)

    headlines = {
        "treated": format_area(total["commanded"]["area_m2"], units),
        "commanded": format_dose(total["commanded"]["dose_l_ha"]),
    }
    if total["measured"]["dose_l_ha"] is not None:
        headlines["measured"] = format_dose(total["measured"]["dose_l_ha"])
    if total["uncommanded_m2"]:
        headlines["open against command"] = format_area(total["uncommanded_m2"], units)
    headlines["missed"] = format_area(total["missed_m2"], units)
    headlines["overlapped"] = format_area(total["overlap_m2"], units)
    headlines["saved against blanket spraying"] = format_percentage(record["saving"]["share"])
    return headlines


def _build_sorties_table(record: ApplicationRecord, has_product: bool, units: Units) -> TextTable:
    header = ["Sortie", "Began UTC", "Ended", f"Area {units.area.symbol}", f"Dose {units.rate.symbol}"]
    if has_product:
        header.append(f"Product {record['product_unit'] or ''}".strip())
    header += [f"{basis.title()} {units.volume.symbol}" for basis in BASES]
    rows = []
    for sortie in record["sorties"]:
        commanded = sortie["commanded"]
        row = [_format_sortie_label(sortie), *_format_sortie_period(sortie)]
        row.append(format_in_unit(commanded["area_m2"], units.area, 4))
        dose = format_in_unit(commanded["dose_l_ha"], units.rate, get_rate_digits(units))
        row.append(dose if commanded["area_m2"] else "")
        if has_product:
            unit = None if record["product_unit"] else sortie["flown_with"]["product_unit"]
            row.append(format_number(commanded["product"], 1, unit or ""))
        rows.append(row + [format_in_unit(sortie[basis]["volume_l"], units.volume, 2) for basis in BASES])
    return TextTable(header, rows)


def _format_sortie_label(sortie: SortieEntry) -> str:
    label = sortie["sortie"]
    if not sortie["whole"]:
        label += " *"
    if not sortie["as_job_now_stands"]:
        label += " †"
    return label


def _format_sortie_period(sortie: SortieEntry) -> tuple[str, str]:
    """Return the date and time of the start, and the time of the end."""
    if sortie["start_utc"] and sortie["end_utc"]:
        return format_timestamp(sortie["start_utc"]), format_timestamp(sortie["end_utc"]).partition(" ")[2]
    return ("unknown", "unknown") if sortie["sprayed"] else ("", "")


def _format_sorties_footnote(sorties: list[SortieEntry], has_product: bool) -> str:
    sentences = ["Area, dose and product are as commanded." if has_product else "Area and dose are as commanded."]
    if not all(sortie["whole"] for sortie in sorties):
        sentences.append("* Its journal is truncated.")
    if not all(sortie["as_job_now_stands"] for sortie in sorties):
        sentences.append("† The job has been amended since.")
    return " ".join(sentences)
