"""The summary of a map file that `sprayline inspect` prints."""

from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Literal

import shapely
from shapely.geometry.base import BaseGeometry
from typing_extensions import TypedDict

from edge.common.errors import InputError
from firmware_bridge.framing import mavlink
from ground.geo.boundary import read_boundary
from ground.geo.feature import compute_area_ha, scale_to_metres, split_geometry
from ground.geo.geotiff import GEOTIFF_SUFFIXES, open_geotiff
from ground.geo.geotiff_rates import compute_footprint, get_band_indices, is_georeferenced
from ground.geo.isoxml_rates import list_process_variables
from ground.geo.map_files import translate_map_errors
from ground.geo.mission_files import is_waypoints_file, read_plan, read_waypoints
from ground.geo.plan_documents import is_plan_file
from ground.geo.prescription import read_prescription
from ground.geo.taskdata import find_taskdata
from ground.geo.vector_reader import read_features, validate_coordinates

FORMAT_BY_SUFFIX = {
    ".geojson": "GeoJSON",
    ".json": "GeoJSON",
    ".kml": "KML",
    ".kmz": "KMZ",
    ".gpkg": "GeoPackage",
    ".poly": "Mission Planner polygon",
    ".txt": "Mission Planner polygon",
    ".fen": "ArduPilot fence",
    ".fence": "ArduPilot fence",
    ".zip": "map files",
    "": "map files",
}
MAX_LIST_LENGTH = 50


class MapPosition(TypedDict):
    lat: float
    lon: float


class MapFileSummary(TypedDict, total=False):
    kind: str
    first_position: MapPosition
    # Vector files
    shapes: int
    geometries: dict[str, int]
    names: list[str]
    areas_ha: list[float]
    columns: list[str]
    rates: list[str]  # ISOXML only
    # Rasters
    width: int
    height: int
    type: str
    bands: list[str]
    epsg: int | None
    pixel_m: float
    # Missions
    items: int
    waypoints: int
    length_m: int
    height_range_m: list[float]
    # The file as a boundary, or the reason why it is not one
    area_ha: float
    holes: int
    exclusions: int
    notes: list[str]
    not_a_boundary: str
    # The file as a prescription, or the reason why it is not one
    prescription: str
    rate_range_l_ha: list[float]
    prescribed_ha: float
    not_a_prescription: str


def summarize_map_file(path: Path | str) -> MapFileSummary:
    """Summarize a raster, mission or vector file, and its suitability as a boundary and as a prescription."""
    path = Path(path)
    suffix = path.suffix.lower()
    with translate_map_errors(path):
        if suffix in GEOTIFF_SUFFIXES:
            return _summarize_raster(path) | _try_summarize(_summarize_prescription, path, "not_a_prescription")
        if is_plan_file(path) or is_waypoints_file(path):
            return _summarize_mission(path) | _try_summarize(_summarize_boundary, path, "not_a_boundary")
        taskdata = find_taskdata(path)
        if taskdata:
            rates = [str(variable) for variable in list_process_variables(taskdata)]
            summary = MapFileSummary(kind="ISOXML", rates=rates)
            summary |= _try_summarize(_summarize_features, path, "not_a_boundary")
        else:
            summary = MapFileSummary(kind=FORMAT_BY_SUFFIX.get(suffix, "shapefile"))
            summary |= _summarize_features(path)
        summary |= _try_summarize(_summarize_boundary, path, "not_a_boundary")
        summary |= _try_summarize(_summarize_prescription, path, "not_a_prescription")
        return summary


def _try_summarize(
    summarize: Callable[[Path], MapFileSummary],
    path: Path,
    error_key: Literal["not_a_boundary", "not_a_prescription"],
) -> MapFileSummary:
    """Return `summarize(path)`, or a summary with only its error message under `error_key`."""
    try:
        with translate_map_errors(path):
            return summarize(path)
    except InputError as error:
        summary = MapFileSummary()
        summary[error_key] = "It" + str(error).removeprefix(str(path))
        return summary


def _compute_centroid(geometry: BaseGeometry) -> MapPosition:
    centroid = geometry.centroid
    return MapPosition(lat=round(centroid.y, 7), lon=round(centroid.x, 7))


def _summarize_features(path: Path) -> MapFileSummary:
    features = read_features(path)
    names = dict.fromkeys(feature.name for feature in features if feature.name)
    columns = dict.fromkeys(key for feature in features for key in feature.properties)
    return MapFileSummary(
        first_position=_compute_centroid(features[0].geometry),
        shapes=len(features),
        geometries=dict(Counter(part.geom_type for feature in features for part in split_geometry(feature.geometry))),
        names=list(names)[:MAX_LIST_LENGTH],
        areas_ha=[round(compute_area_ha(feature.geometry), 4) for feature in features[:MAX_LIST_LENGTH]],
        columns=list(columns)[:MAX_LIST_LENGTH],
    )


def _summarize_boundary(path: Path) -> MapFileSummary:
    boundary = read_boundary(path)
    summary = MapFileSummary(
        first_position=_compute_centroid(boundary.field),
        area_ha=round(compute_area_ha(boundary.field), 4),
        holes=int(shapely.get_num_interior_rings(split_geometry(boundary.field)).sum()),
        exclusions=len(boundary.exclusions),
    )
    if boundary.notes:
        summary["notes"] = boundary.notes
    return summary


def _summarize_prescription(path: Path) -> MapFileSummary:
    notes: list[str] = []
    prescription = read_prescription(path, log=notes.append)
    summary = MapFileSummary(
        first_position=_compute_centroid(prescription.outline),
        prescription=prescription.description,
        rate_range_l_ha=[round(rate, 4) for rate in prescription.range_l_ha],
        prescribed_ha=round(compute_area_ha(prescription.outline), 4),
    )
    if notes:
        summary["notes"] = notes
    return summary


def _summarize_raster(path: Path) -> MapFileSummary:
    with open_geotiff(path) as dataset:
        summary = MapFileSummary(
            kind="TIFF",
            width=dataset.width,
            height=dataset.height,
            type=dataset.dtypes[0],
            bands=list(get_band_indices(dataset)),
        )
        if not is_georeferenced(dataset):
            return summary
        footprint = compute_footprint(dataset)
        pixel_size_m = (compute_area_ha(footprint) * 1e4 / dataset.width / dataset.height) ** 0.5
        return summary | MapFileSummary(
            kind="GeoTIFF",
            epsg=dataset.crs.to_epsg(),
            pixel_m=round(pixel_size_m, 4),
            area_ha=round(compute_area_ha(footprint), 4),
            first_position=_compute_centroid(footprint),
        )


def _summarize_mission(path: Path) -> MapFileSummary:
    """`first_position` is the first waypoint. The boundary summary replaces it if the mission contains an area."""
    is_plan = is_plan_file(path)
    items = read_plan(path) if is_plan else read_waypoints(path)
    waypoints = [item for item in items if item.command < mavlink.MAV_CMD_NAV_LAST and (item.lat_deg or item.lon_deg)]
    summary = MapFileSummary(
        kind="QGroundControl plan" if is_plan else "waypoints", items=len(items), waypoints=len(waypoints)
    )
    if not waypoints:
        return summary
    # The first waypoint is repeated because a LineString needs two points.
    route = shapely.LineString([(item.lon_deg, item.lat_deg) for item in [waypoints[0], *waypoints]])
    validate_coordinates(shapely.get_coordinates(route))
    heights_m = [item.height_m for item in waypoints]
    return summary | MapFileSummary(
        length_m=round(scale_to_metres(route).length),
        height_range_m=[min(heights_m), max(heights_m)],
        first_position=_compute_centroid(shapely.get_point(route, 0)),
    )
