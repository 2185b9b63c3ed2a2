"""Writes the as-applied map, the untreated patches and the faults as GeoTIFF, GeoJSON, KML, shapefile and ISOXML."""

from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import shapely

from calibration.geometry.geodesy import LocalFrame
from edge.config.job import Job
from edge.core.events import UNCOMMANDED
from ground.geo.exports import TaskDetails, write_geotiff, write_isoxml, write_kml
from ground.geo.feature import Feature
from ground.geo.geojson import write_geojson
from ground.geo.shapefile_writer import SHAPEFILE_SUFFIXES, write_shapefile
from ground.jobs.as_applied import AsAppliedMap
from ground.jobs.as_applied_zones import BlockMap, build_untreated_patches
from ground.jobs.record_schema import ApplicationRecord
from ground.jobs.strip_table import has_state, merge_strips
from ground.jobs.units import US
from ground.jobs.volume_totals import BASES

GEOJSON_NAME = "as-applied.geojson"
KML_NAME = "as-applied.kml"
GEOTIFF_NAME = "as-applied.tif"
MISSED_NAME = "missed.geojson"
FAULTS_NAME = "faults.geojson"
ISOXML_NAMES = {basis: f"isoxml-{basis}.zip" for basis in BASES}
SHAPEFILE_NAMES = tuple(f"as-applied{suffix}" for suffix in SHAPEFILE_SUFFIXES)
MAP_FILE_NAMES = (
    GEOJSON_NAME,
    KML_NAME,
    GEOTIFF_NAME,
    MISSED_NAME,
    FAULTS_NAME,
    *SHAPEFILE_NAMES,
    *ISOXML_NAMES.values(),
)
# By shapefile column: the key of the record that every zone repeats.
SHAPEFILE_DETAIL_NAMES = {
    "job": "job",
    "product": "product",
    "auth_no": "authorisation",
    "parcel_id": "parcel_id",
    "crop_code": "crop_code",
    "operator": "operator",
    "customer": "customer",
}

STATE_COLOURS = {
    "confirmed": "#0a84ff",
    "commanded only": "#9ecbff",
    "dry": "#d7263d",
    "uncertain": "#ff9f0a",
    "uncommanded": "#ff2dd4",
}


def write_maps(directory: Path, applied: AsAppliedMap, job: Job, record: ApplicationRecord) -> list[str]:
    """Write the files of `MAP_FILE_NAMES` that have content. Returns a warning for each omission."""
    warnings = []
    grid = applied.grid.to_lat_lon_grid(job.origin)
    unknown = np.broadcast_to(np.float32(np.nan), grid.shape)
    bands = {f"{basis}_l_ha": applied.doses_l_ha.get(basis, unknown) for basis in BASES}
    bands |= {"passes": applied.status.passes.clip(0), "state": applied.cell_states}
    write_geotiff(directory / GEOTIFF_NAME, grid, bands)

    patches, omitted_m2 = build_untreated_patches(applied, grid)
    write_geojson(directory / MISSED_NAME, patches)
    if omitted_m2:
        warnings.append(f"{MISSED_NAME} omits its smallest patches, {omitted_m2:,.0f} m² in total.")
    write_geojson(directory / FAULTS_NAME, _build_fault_features(applied, job, record))

    blocks = BlockMap.from_applied_map(applied, grid)
    zones = blocks.build_zones()
    write_geojson(directory / GEOJSON_NAME, zones)
    _write_zones_kml(directory / KML_NAME, zones)
    _write_zones_shapefile(directory / SHAPEFILE_NAMES[0], zones, record)
    if record["total"]["start_utc"] and record["total"]["end_utc"]:
        _write_isoxml_tasks(directory, blocks, job, record)
    elif applied.doses_l_ha:
        warnings.append("No ISOXML was written, because its task needs a start time and an end time.")
    return warnings


def _build_fault_features(applied: AsAppliedMap, job: Job, record: ApplicationRecord) -> list[Feature]:
    """Return each sortie's uncommanded ground, at any distance from the field, and a point for each located alarm."""
    features = []
    for volumes, sortie in zip(applied.sorties, record["sorties"], strict=True):
        area = merge_strips(volumes.strips[has_state(volumes.strips, UNCOMMANDED)])
        if area.area:
            properties = {"kind": "uncommanded", "sortie": sortie["sortie"], "area_m2": round(area.area, 1)}
            features.append(Feature(_convert_to_lon_lat(area, job.origin), properties))
    for alarm in record["alarms"]:
        if alarm["latitude_deg"] is not None:
            point = shapely.Point(alarm["longitude_deg"], alarm["latitude_deg"])
            features.append(Feature(point, {"kind": "alarm", **alarm}))
    return features


def _convert_to_lon_lat(geometry: Any, origin: LocalFrame) -> Any:
    """`geometry` has x as metres east and y as metres north of `origin`."""
    return shapely.transform(geometry, origin.unproject_points)


def _write_isoxml_tasks(directory: Path, blocks: BlockMap, job: Job, record: ApplicationRecord) -> None:
    """Write one task for each basis whose volume is known."""
    total = record["total"]
    assert total["start_utc"] and total["end_utc"]
    field = _convert_to_lon_lat(shapely.from_wkt(job.field_wkt), job.origin)
    for basis, doses_l_ha in blocks.doses_l_ha.items():
        if total[basis]["volume_l"] is None:
            continue
        details = TaskDetails(
            datetime.fromisoformat(total["start_utc"]),
            datetime.fromisoformat(total["end_utc"]),
            task=f"{basis.title()}: {record['job']}",
            version=record["sprayline"],
            customer=record["customer"] or "",
            worker=record["operator"] or "",
            product=record["product"] or "",
            field=" ".join(filter(None, (record["parcel_id"], record["place"]))),
            licence=record["certificate"] or "",
            crop=record["crop_code"] or "",
        )
        write_isoxml(directory / ISOXML_NAMES[basis], blocks.grid, doses_l_ha, field, details)


def _write_zones_shapefile(path: Path, zones: list[Feature], record: ApplicationRecord) -> None:
    def build_column(name: str, dtype: type = float) -> np.ndarray:
        return np.array([zone.properties[name] for zone in zones], dtype)

    commanded_l_ha = build_column("commanded_l_ha")
    texts = {column: record.get(name) for column, name in SHAPEFILE_DETAIL_NAMES.items()}
    texts["start"] = record["total"]["start_local"]
    columns = {
        "state": build_column("state", object),
        "rate_l_ha": commanded_l_ha,
        "rate_gpa": (commanded_l_ha / US.rate.metric_size).round(3),
        "conf_l_ha": build_column("confirmed_l_ha"),
        "meas_l_ha": build_column("measured_l_ha"),
        "passes": build_column("passes"),
        **{column: np.full(len(zones), text, object) for column, text in texts.items()},
    }
    write_shapefile(path, [zone.geometry for zone in zones], columns)


def _write_zones_kml(path: Path, zones: list[Feature]) -> None:
    """A zone is named and coloured by its commanded dose, or by its state if it has no dose."""
    doses_l_ha = [zone.properties["commanded_l_ha"] for zone in zones]
    ramp_end_l_ha = np.percentile([dose for dose in doses_l_ha if dose] or [1], 95)
    ramp_rgb = cv2.applyColorMap(np.arange(256, dtype=np.uint8), cv2.COLORMAP_VIRIDIS).reshape(256, 3)[:, ::-1]
    colours = dict(STATE_COLOURS)
    labelled_zones = []
    for zone, dose_l_ha in zip(zones, doses_l_ha, strict=True):
        label = zone.properties["state"]
        if dose_l_ha:
            label = f"{dose_l_ha:g} L/ha commanded"
            ramp_index = int(np.interp(dose_l_ha, (0, ramp_end_l_ha), (0, 255)))
            colours[label] = f"#{ramp_rgb[ramp_index].tobytes().hex()}"
        labelled_zones.append(replace(zone, name=label, properties={**zone.properties, "shown": label}))
    write_kml(path, labelled_zones, "shown", colours)
