"""Reading of a prescription, in L/ha, from a vector file, a GeoTIFF or an ISOXML export."""

import math
from pathlib import Path
from typing import Any

from ground.geo.feature import Feature, extract_polygons
from ground.geo.geotiff import GEOTIFF_SUFFIXES
from ground.geo.geotiff_rates import read_geotiff_prescription
from ground.geo.grade_rates import parse_decimal
from ground.geo.isoxml_rates import read_isoxml_prescription
from ground.geo.map_files import MapError, format_names, translate_map_errors
from ground.geo.outlines import build_valid_area
from ground.geo.rate_map import Prescription
from ground.geo.rate_units import get_l_ha_factor, is_unit_column, resolve_unit, select_rate_column
from ground.geo.sidecar_units import read_sidecar_units
from ground.geo.taskdata import find_taskdata
from ground.geo.vector_reader import read_features, report_assumed_datum
from models.callbacks import LogCallback


def read_prescription(
    path: Path | str, column: str | None = None, unit: str | None = None, log: LogCallback | None = None
) -> Prescription:
    """`column` names the vector attribute, the GeoTIFF band, or the ISOXML task or product that holds the rates."""
    path = Path(path)
    with translate_map_errors(path):
        if path.suffix.lower() in GEOTIFF_SUFFIXES:
            return read_geotiff_prescription(path, column, unit)
        taskdata = find_taskdata(path)
        if taskdata:
            return read_isoxml_prescription(taskdata, column, unit)
        return _read_vector_prescription(path, column, unit, log)


def _read_vector_prescription(
    path: Path, column: str | None, unit: str | None, log: LogCallback | None
) -> Prescription:
    features = read_features(path)
    report_assumed_datum(path, features, log)
    column = select_rate_column(_list_numeric_columns(features), column, noun="column")
    zones = [feature for feature in features if not _is_blank(feature.properties.get(column))]
    layers = [zone.layer for zone in zones]
    if len(set(layers)) > 1:
        raise MapError(f"has rates in several layers: {format_names(layers)}. Export only one of them.")
    unit_labels = _collect_unit_labels(zones) + read_sidecar_units(path, layers[0], column)
    resolved_unit = resolve_unit(column, unit_labels, unit)

    areas = []
    rates_l_ha = []
    for number, zone in enumerate(zones, 1):
        name = zone.name or f"#{number}"
        value = zone.properties[column]
        rate = _parse_number(value)
        if rate is None:
            raise MapError(f"gives zone {name!r} the rate {str(value)[:40]!r}. Write it as a plain number, like 1.5.")
        polygons = extract_polygons(zone.geometry)
        if not polygons:
            raise MapError(f"gives a rate to {name!r}, which is a point or a line. Export the zones as polygons.")
        for polygon in polygons:
            areas.append(build_valid_area(polygon, name))
            rates_l_ha.append(rate * get_l_ha_factor(resolved_unit.unit))

    # The description is stored in job.json, and is covered by the job's hash.
    description = f"column {column!r} of {len(zones)} zones, {resolved_unit.description}"
    if len(zones) < len(features):
        description += f"; shapes with no rate left out: {len(features) - len(zones)}"
    return Prescription.from_zones(description, areas, rates_l_ha)


def _list_numeric_columns(features: list[Feature]) -> list[str]:
    """List the attributes that are a number in at least one feature."""
    keys = [
        key for feature in features for key, value in feature.properties.items() if _parse_number(value) is not None
    ]
    return list(dict.fromkeys(keys))


def _collect_unit_labels(features: list[Feature]) -> list[str]:
    all_keys = {key for feature in features for key in feature.properties}
    unit_keys = [key for key in all_keys if is_unit_column(key)]
    labels = (feature.properties.get(key) for feature in features for key in unit_keys)
    return sorted({str(label) for label in labels if not _is_blank(label)})


def _is_blank(value: Any) -> bool:
    return value is None or (isinstance(value, float) and math.isnan(value)) or str(value).strip() == ""


def _parse_number(value: Any) -> float | None:
    """Return None for a boolean, NaN, or text that is not a plain number."""
    if isinstance(value, str):
        return parse_decimal(value.strip())
    if type(value) in (int, float) and not math.isnan(value):
        return float(value)
    return None
