"""An application record's details, products, conditions and passes as text, in the job's units."""

from ground.jobs.record_schema import ApplicationRecord, ConditionsSummary, RateDescription
from ground.jobs.units import METRIC, Units
from ground.jobs.volume_totals import BASES
from ground.reports.formatting import UNKNOWN_TEXT, TextTable, format_in_unit, format_timestamp

TARGET_LABELS = {"crop": "the crop, by camera", "everywhere": "all allowed ground"}
MAX_LISTED_PASSES = 500  # the nearest; passes.csv has all


def format_utc_time(iso_time: str | None) -> str:
    return f"{format_timestamp(iso_time)} UTC" if iso_time else "at an unknown time"


def _format_local_time(iso_time: str | None) -> str:
    return f"{format_timestamp(iso_time)} {iso_time[19:]}" if iso_time else UNKNOWN_TEXT


def format_details(record: ApplicationRecord, units: Units) -> dict[str, str | None]:
    """A value is None if the job does not state it. It is left blank, to be filled in by hand."""
    total = record["total"]
    rate = record["rate"]
    field_area = units.area.format_value(record["field_m2"], 4)
    allowed_area = units.area.format_value(record["allowed_m2"], 4)
    details = {
        "Product": record["product"],
        "Authorisation no.": record["authorisation"],
        "Mix": _format_mix(record, units),
        "Type of use": record["type_of_use"],
        "Target pest": record["target_pest"],
        "Operator": _join_parts(record["operator"], record["operator_address"]),
        "Certificate no.": record["certificate"],
        "Aircraft": record["aircraft"],
        "Customer": _join_parts(record["customer"], record["customer_address"]),
        "Crop code": record["crop_code"],
        "Growth stage": record["growth_stage"],
        "Place": record["place"],
        "Parcel": record["parcel_id"],
        "Coordinates": f"lat {record['latitude_deg']:.6f}, lon {record['longitude_deg']:.6f}",
        "Began": _format_local_time(total["start_local"]),
        "Ended": _format_local_time(total["end_local"]),
        "Field": f"{field_area}, of which {allowed_area} may be sprayed",
        "Target": TARGET_LABELS[record["spray"]] if record["spray"] else None,
        "Rate": _format_rate(rate, units) if rate else None,
        "Label's maximum": units.rate.format_value(rate["max_l_ha"]) if rate else None,
        "Re-entry interval": _format_interval(record["reentry_interval_h"], "h", total["reentry_from_local"]),
        "Pre-harvest interval": _format_interval(
            record["preharvest_interval_days"], "days", total["harvest_from_local"]
        ),
    }
    buffers = [
        f"{area['name']} {units.length.format_value(area['downwind_buffer_m'])}" for area in record["sensitive_areas"]
    ]
    optional_details = {
        "Pilot qualified on": record["pilot_qualified_on"],
        "Noncertified applicators": record["noncertified_applicators"],
        "Downwind buffers": _join_parts(*buffers),
    }
    return details | {label: value for label, value in optional_details.items() if value}


def _join_parts(*parts: str | None) -> str | None:
    return ", ".join(filter(None, parts)) or None


def _format_mix(record: ApplicationRecord, units: Units) -> str | None:
    products = record["products"] or []
    amounts = [
        f"{product['per_l'] * units.volume.metric_size:.4g} {product['unit']} of "
        f"{product['name'] if len(products) > 1 else 'product'}"
        for product in products
        if product["per_l"]
    ]
    return f"{', '.join(amounts)} in a {'litre' if units is METRIC else 'gallon'}" if amounts else None


def _format_interval(length: float | None, unit: str, end_time: str | None) -> str | None:
    length_text = None if length is None else f"{length:g} {unit}"
    return _join_parts(length_text, f"until {_format_local_time(end_time)}" if end_time else None)


def _format_rate(rate: RateDescription, units: Units) -> str:
    if rate["prescription"]:
        return f"by prescription, {rate['prescription']}"
    base_rate = units.rate.format_value(rate["l_ha"] or 0)
    if not rate["by_grade"]:
        return base_rate
    grade_rates = ", ".join(f"{label} {units.rate.convert(l_ha):.4g}" for label, l_ha in rate["by_grade"].items())
    return f"by grade: {grade_rates}, otherwise {base_rate}"


def build_products_table(record: ApplicationRecord, units: Units) -> TextTable:
    """It has no rows unless the amount of some product is known."""
    header = ["Product", "Authorisation no.", f"Per {units.area.symbol}", *(basis.title() for basis in BASES)]
    amounts = record["total"]["product_amounts"]
    rows = []
    for amount in amounts:
        quantities = [amount["per_ha"] if units is METRIC else amount["per_ac"], *(amount[basis] for basis in BASES)]
        cells = [UNKNOWN_TEXT if value is None else f"{value:,g} {amount['unit']}" for value in quantities]
        rows.append([amount["name"], amount["authorisation"] or "", *cells])
    return TextTable(header, rows if any(amount["commanded"] is not None for amount in amounts) else [])


def _format_wind(conditions: ConditionsSummary, units: Units) -> list[str]:
    speeds = [format_in_unit(conditions[name], units.speed, 1) for name in ("wind_m_s", "max_wind_m_s")]
    return [*speeds, "calm" if conditions["wind_from_deg"] is None else f"{conditions['wind_from_deg']}°"]


def _build_wind_header(units: Units) -> list[str]:
    return [f"Wind {units.speed.symbol}", f"Highest {units.speed.symbol}", "Wind from"]


def build_conditions_table(record: ApplicationRecord, units: Units) -> TextTable:
    header = ["Sortie", "Began, local", f"Height {units.length.symbol}", f"Speed {units.speed.symbol}"]
    rows = [
        [
            sortie["sortie"],
            _format_local_time(sortie["start_local"]),
            format_in_unit(conditions["height_m"], units.length, 1),
            format_in_unit(conditions["speed_m_s"], units.speed, 1),
            *_format_wind(conditions, units),
            conditions["wind_source"],
        ]
        for sortie in record["sorties"]
        if (conditions := sortie["conditions"])
    ]
    return TextTable([*header, *_build_wind_header(units), "According to"], rows)


def build_passes_table(record: ApplicationRecord, units: Units) -> TextTable:
    """List the passes that came within twice a downwind buffer of its sensitive area, nearest first."""
    rows_by_distance = []
    for sortie in record["sorties"]:
        for entry in sortie["passes"]:
            for area, settings in zip(entry["sensitive_areas"], sortie["flown_with"]["sensitive_areas"], strict=True):
                if area["distance_m"] > 2 * settings["downwind_buffer_m"]:
                    continue
                distance = format_in_unit(area["distance_m"], units.length, 1)
                row = [sortie["sortie"], str(entry["number"]), area["name"], distance, f"{area['bearing_deg']}°"]
                rows_by_distance.append((area["distance_m"], row + _format_wind(entry, units)))
    header = ["Sortie", "Pass", "Area", f"Distance {units.length.symbol}", "Bearing", *_build_wind_header(units)]
    return TextTable(header, [row for _, row in sorted(rows_by_distance)[:MAX_LISTED_PASSES]])
