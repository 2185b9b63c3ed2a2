"""Writers of the map formats that other programs import: KML, GeoTIFF and ISOXML."""

import re
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from html import escape
from importlib.metadata import version
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import cv2
import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from ground.geo.feature import Feature, compute_area_ha, extract_polygons, split_geometry
from ground.geo.geojson import orient_rings
from ground.geo.geotiff import create_geotiff
from ground.geo.grid import Grid
from ground.geo.isoxml_rates import COUNTS_PER_L_HA, DDI_ACTUAL_VOLUME, DDI_SETPOINT_VOLUME
from ground.geo.taskdata import BOUNDARY_POLYGON_TYPE, EXTERIOR_RING_TYPE, INTERIOR_RING_TYPE

INVALID_XML_CHARACTERS = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
MISSING_VALUE_RGB = "999999"
# Limits and enumeration values of ISO 11783-10.
MAX_DESIGNATOR_LENGTH = 32
TASK_STATUS_PLANNED = 1
TASK_STATUS_COMPLETED = 4
TRANSFER_ORIGIN_OFFICE = 1
DDI_SETPOINT_MASS = 6
COUNTS_PER_KG_HA = 100  # One count is 1 mg/m2.
TIME_TYPE_EFFECTIVE = 4
TRANSFER_ORIGIN_MACHINE = 2
POINT_TYPE_OTHER = 2
GRID_TYPE_VALUES = 2


@dataclass(frozen=True)
class TaskDetails:
    """Metadata of an ISOXML task. Names are truncated to 32 characters on export. `version` is Sprayline's."""

    start: datetime
    stop: datetime
    customer: str = ""
    worker: str = ""
    product: str = ""
    field: str = ""
    task: str = ""
    crop: str = ""
    licence: str = ""
    version: str = "0"


def _add_element(parent: Element, tag: str, text: str | None = None, **attributes: object) -> Element:
    """Append a child element. Attributes whose value is an empty string are omitted."""
    element = SubElement(parent, tag, {key: str(value) for key, value in attributes.items() if value != ""})
    element.text = text
    return element


def _serialize_xml(root: Element) -> bytes:
    indent(root, "")
    body = INVALID_XML_CHARACTERS.sub(" ", tostring(root, "unicode"))
    return ('<?xml version="1.0" encoding="UTF-8"?>\n' + body).encode()


def write_kml(
    path: Path, features: Sequence[Feature], colour_by: str | None = None, colours: Mapping[Any, str] | None = None
) -> None:
    """Write placemarks coloured by the property `colour_by`.

    `colours` maps property values to '#rrggbb'. Other values use viridis, from purple (lowest) to yellow.
    """
    root = Element("kml", xmlns="http://www.opengis.net/kml/2.2")
    document = _add_element(root, "Document")
    _add_element(document, "name", path.stem)
    values = [feature.properties.get(colour_by or "") for feature in features]
    palette = _build_default_palette(values)
    for value, colour in (colours or {}).items():
        palette[value] = colour.lstrip("#")
    for rgb in dict.fromkeys(palette.values()):
        bgr = rgb[4:] + rgb[2:4] + rgb[:2]  # KML colours are aabbggrr.
        style = _add_element(document, "Style", id=f"c{rgb}")
        _add_element(_add_element(style, "LineStyle"), "color", "ff" + bgr)
        _add_element(_add_element(style, "PolyStyle"), "color", "b0" + bgr)
    for feature, value in zip(features, values, strict=True):
        _add_placemark(document, feature, style_url=f"#c{palette[value]}")
    path.write_bytes(_serialize_xml(root))


def _build_default_palette(values: list[Any]) -> dict[Any, str]:
    """Map each value to 'rrggbb': numbers by magnitude, other values by order of first appearance."""
    distinct_values = [value for value in dict.fromkeys(values) if value is not None]
    is_numeric = all(isinstance(value, int | float) for value in distinct_values)
    levels = distinct_values if is_numeric else list(range(len(distinct_values)))
    viridis_rgb = cv2.applyColorMap(np.arange(256, dtype=np.uint8), cv2.COLORMAP_VIRIDIS).reshape(256, 3)[:, ::-1]
    level_range = (min(levels, default=0), max(levels, default=0))
    indices = np.interp(levels, level_range, (0, 255)).astype(int)
    palette: dict[Any, str] = {None: MISSING_VALUE_RGB}
    for value, index in zip(distinct_values, indices, strict=True):
        palette[value] = viridis_rgb[index].tobytes().hex()
    return palette


def _add_placemark(document: Element, feature: Feature, style_url: str) -> None:
    placemark = _add_element(document, "Placemark")
    _add_element(placemark, "name", _escape_html_tags(feature.name))
    _add_element(placemark, "styleUrl", style_url)
    extended_data = _add_element(placemark, "ExtendedData")
    for key, value in feature.properties.items():
        data = _add_element(extended_data, "Data", name=key)
        _add_element(data, "value", "" if value is None else _escape_html_tags(str(value)))
    geometries = split_geometry(feature.geometry)
    parent = placemark if len(geometries) == 1 else _add_element(placemark, "MultiGeometry")
    for geometry in geometries:
        element = _add_element(parent, geometry.geom_type)
        if not isinstance(geometry, shapely.Polygon):
            _add_coordinates(element, geometry)
            continue
        for index, ring in enumerate(shapely.get_rings(orient_rings(geometry))):
            boundary = _add_element(element, "outerBoundaryIs" if index == 0 else "innerBoundaryIs")
            _add_coordinates(_add_element(boundary, "LinearRing"), ring)


def _escape_html_tags(text: str) -> str:
    """KML viewers render names and values as HTML, where a tag could fetch an image or run a script."""
    return escape(text, quote=False) if "<" in text else text


def _add_coordinates(parent: Element, geometry: BaseGeometry) -> None:
    points = shapely.get_coordinates(geometry).tolist()
    _add_element(parent, "coordinates", " ".join(f"{lon_deg:.9f},{lat_deg:.9f}" for lon_deg, lat_deg in points))


def write_geotiff(path: Path, grid: Grid, bands: Mapping[str, np.ndarray]) -> None:
    """Write one float32 band for each entry of `bands`, with its key as the description. NaN is no data."""
    with create_geotiff(
        path,
        shape=grid.shape,
        band_count=len(bands),
        dtype="float32",
        affine=grid.affine,
        nodata=np.nan,
        compress="deflate",
        zlevel=1,
        tiled=True,
        interleave="band",
    ) as dataset:
        for band_index, (name, values) in enumerate(bands.items(), 1):
            dataset.write(values.astype(np.float32, copy=False).reshape(grid.shape), band_index)
            dataset.set_band_description(band_index, name)


def write_isoxml(path: Path, grid: Grid, rates_l_ha: np.ndarray, field: BaseGeometry, details: TaskDetails) -> None:
    """Write a zip of one completed task. ISOXML has no no-data value, so a NaN rate is written as 0."""
    root = Element(
        "ISO11783_TaskData",
        ManagementSoftwareManufacturer="Sprayline",
        ManagementSoftwareVersion=details.version,
        TaskControllerManufacturer="Sprayline",
        TaskControllerVersion=details.version,
        VersionMajor="4",
        VersionMinor="3",
        DataTransferOrigin=str(TRANSFER_ORIGIN_MACHINE),
    )
    _add_element(root, "CTR", A="CTR-1", B=_format_designator(details.customer))
    _add_element(
        root, "WKR", A="WKR-1", B=_format_designator(details.worker), L=details.licence[:MAX_DESIGNATOR_LENGTH]
    )
    _add_element(root, "PDT", A="PDT-1", B=_format_designator(details.product))
    _add_element(root, "CTP", A="CTP-1", B=_format_designator(details.crop))
    _add_element(root, "VPN", A="VPN-1", B=0, C=1 / COUNTS_PER_L_HA, D=2, E="l/ha")  # The display unit.
    _add_partfield(root, field, details.field)
    _add_task(root, grid, details)
    _write_taskdata(path, root, rates_l_ha.reshape(grid.shape), COUNTS_PER_L_HA)


def write_isoxml_prescription(path: Path, grid: Grid, rates: np.ndarray, field: BaseGeometry, is_solid: bool) -> None:
    """Write a zip of one planned task. `rates` is kg/ha if `is_solid`, or else L/ha. NaN is written as 0."""
    counts_per_unit = COUNTS_PER_KG_HA if is_solid else COUNTS_PER_L_HA
    ddi = DDI_SETPOINT_MASS if is_solid else DDI_SETPOINT_VOLUME
    root = Element(
        "ISO11783_TaskData",
        ManagementSoftwareManufacturer="Sprayline",
        ManagementSoftwareVersion=version("sprayline"),
        VersionMajor="4",
        VersionMinor="3",
        DataTransferOrigin=str(TRANSFER_ORIGIN_OFFICE),
    )
    _add_element(root, "CTR", A="CTR-1", B=_format_designator(""))
    _add_element(root, "PDT", A="PDT-1", B=_format_designator(""))
    _add_element(root, "CTP", A="CTP-1", B=_format_designator(""))
    _add_element(root, "VPN", A="VPN-1", B=0, C=1 / counts_per_unit, D=2, E="kg/ha" if is_solid else "l/ha")
    _add_partfield(root, field, "")
    task = _add_element(root, "TSK", A="TSK-1", B="Prescription", C="CTR-1", E="PFD-1", G=TASK_STATUS_PLANNED)
    _add_element(_add_element(task, "TZN", A=1), "PDV", A=f"{ddi:04X}", B=0, C="PDT-1", E="VPN-1")
    _add_grid(task, grid)
    _write_taskdata(path, root, rates, counts_per_unit)


def _write_taskdata(path: Path, root: Element, rates: np.ndarray, counts_per_unit: int) -> None:
    counts = np.rint(np.nan_to_num(rates[::-1]) * np.float64(counts_per_unit))  # The southernmost row is first.
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("TASKDATA/TASKDATA.XML", _serialize_xml(root))
        archive.writestr("TASKDATA/GRD00001.BIN", counts.clip(0, 2**31 - 1).astype("<i4").tobytes())


def _format_designator(name: str) -> str:
    return name[:MAX_DESIGNATOR_LENGTH] or "Not stated"


def _add_partfield(root: Element, field: BaseGeometry, name: str) -> None:
    area_m2 = round(compute_area_ha(field) * 1e4)
    partfield = _add_element(root, "PFD", A="PFD-1", C=_format_designator(name), D=area_m2, E="CTR-1", G="CTP-1")
    for polygon in extract_polygons(field):
        polygon_element = _add_element(partfield, "PLN", A=BOUNDARY_POLYGON_TYPE)
        for index, ring in enumerate(shapely.get_rings(polygon)):
            line = _add_element(polygon_element, "LSG", A=EXTERIOR_RING_TYPE if index == 0 else INTERIOR_RING_TYPE)
            for lon_deg, lat_deg in shapely.get_coordinates(ring).tolist():
                _add_element(line, "PNT", A=POINT_TYPE_OTHER, C=f"{lat_deg:.9f}", D=f"{lon_deg:.9f}")


def _add_task(root: Element, grid: Grid, details: TaskDetails) -> None:
    name = _format_designator(details.task)
    task = _add_element(root, "TSK", A="TSK-1", B=name, C="CTR-1", E="PFD-1", F="WKR-1", G=TASK_STATUS_COMPLETED)
    treatment_zone = _add_element(task, "TZN", A=1)
    _add_element(treatment_zone, "PDV", A=f"{DDI_ACTUAL_VOLUME:04X}", B=0, C="PDT-1", E="VPN-1")
    start = details.start.isoformat(timespec="seconds")
    stop = details.stop.isoformat(timespec="seconds")
    _add_element(task, "TIM", A=start, B=stop, D=TIME_TYPE_EFFECTIVE)
    _add_element(task, "WAN", A="WKR-1")
    _add_element(task, "PAN", A="PDT-1")
    _add_grid(task, grid)


def _add_grid(task: Element, grid: Grid) -> None:
    _add_element(
        task,
        "GRD",
        A=f"{grid.south_deg:.9f}",
        B=f"{grid.west_deg:.9f}",
        C=grid.lat_step_deg,
        D=grid.lon_step_deg,
        E=grid.column_count,
        F=grid.row_count,
        G="GRD00001",  # The name of the binary file.
        H=4 * grid.row_count * grid.column_count,  # Its size in bytes.
        I=GRID_TYPE_VALUES,
        J=1,  # The treatment zone that defines the values.
    )
