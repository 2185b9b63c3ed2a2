"""Builds `job.json`, the one file that the aircraft needs, from a job's YAML file and its map files."""

import base64
import shutil
from collections.abc import Callable
from itertools import chain
from pathlib import Path

import cv2
import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from calibration.geometry.geodesy import LocalFrame
from calibration.geometry.position import to_xy
from edge.common.config_loader import load_config
from edge.common.errors import InputError
from edge.common.output_files import find_unused_path, lock_directory
from edge.config.job import JOB_FORMAT_VERSION, ApplicationRate, Exclusion, Job, RateMap, SensitiveArea
from edge.core.events import SwathSegment
from edge.core.reasons import Reason
from edge.job.directory import JOB_FILE_NAME, SORTIES_DIRECTORY, JobDirectory, save_job
from edge.job.geometry import buffer_conservatively, extract_holes, merge_exclusions
from edge.job.journal_reader import ApplicationConflictError, JournalReader
from ground.geo.boundary import Boundary, read_boundary, read_exclusions
from ground.geo.feature import extract_polygons
from ground.geo.local_grid import LocalGrid, to_local_metres
from ground.geo.prescription import read_prescription
from ground.jobs.spec import FREE_TEXT_KEYS, ExclusionFile, JobSpec, PrescriptionFile, RateSpec

MAX_FIELD_WIDTH_M = 10_000
MAX_RATE_CELL_COUNT = 8e6
MIN_RATE_CELL_SIZE_M = 0.2
MAX_RATE_LEVEL_COUNT = 256  # the grey levels of a PNG
MAX_TRANSIT_DISTANCE_M = 1000  # exclusions further from the field are not stored
RATE_TOLERANCE_RATIO = 1.0001  # for a rate stored as a 32-bit float, or in other units


def prepare_job(
    spec_path: Path, output_directory: Path, overwrite: bool, log: Callable[[str], None] = lambda message: None
) -> Job:
    """Create the job in `output_directory`, or amend it if `overwrite`. `log` receives notes about the map files."""
    spec = load_config(spec_path, JobSpec, "Job", "docs/guides/job.md", FREE_TEXT_KEYS)
    _validate_output_directory(output_directory, overwrite)
    job = _build_job(spec, spec_path, log)
    output_directory.mkdir(parents=True, exist_ok=True)
    with lock_directory(output_directory):
        _validate_output_directory(output_directory, overwrite)
        _archive_current_revision(output_directory)
        _validate_same_application(output_directory, job)
        save_job(output_directory, job)
    return job


def _build_job(spec: JobSpec, spec_path: Path, log: Callable[[str], None]) -> Job:
    input_directory = spec_path.parent
    boundary = read_boundary(input_directory / spec.boundary.file, spec.boundary.name)
    for message in boundary.notes:
        log(message)
    longitude_deg, latitude_deg = shapely.get_coordinates(boundary.field.centroid)[0].round(7).tolist()
    origin = LocalFrame(latitude_deg, longitude_deg)
    field = to_local_metres(boundary.field, origin)
    width_m = 2 * np.abs(shapely.get_coordinates(field)).max()
    if width_m > MAX_FIELD_WIDTH_M:
        raise InputError(f"Boundary {spec.boundary.file} is about {width_m / 1e3:,.0f} km across. The limit is 10 km.")

    exclusions, sensitive_areas = _read_restrictions(spec, input_directory, boundary, origin, field, log)
    inner_field = buffer_conservatively(field, -spec.boundary.buffer_m)
    allowed_area = _to_multipolygon(inner_field.difference(merge_exclusions(exclusions)))
    if allowed_area.area < 1:
        raise InputError(f"Job {spec_path}: the exclusions and buffers leave nothing of the field. Check them.")
    return Job(
        version=JOB_FORMAT_VERSION,
        name=spec.name or spec_path.stem,
        origin_deg=(origin.lat_deg, origin.lon_deg),
        field_wkt=shapely.to_wkt(_to_multipolygon(field), 3),
        allowed_wkt=shapely.to_wkt(allowed_area, 3),
        spray=spec.spray,
        dose=_build_dose(spec.rate, input_directory, origin, allowed_area, log) if spec.rate else None,
        details=spec.record.build_details(),
        exclusions=tuple(exclusions),
        sensitive_areas=tuple(sensitive_areas),
        units=spec.unit_system,
    )


def _validate_output_directory(directory: Path, overwrite: bool) -> None:
    if directory.is_file() or ((directory / JOB_FILE_NAME).exists() and not overwrite):
        raise InputError(f"{directory} already exists. Choose another --out, or pass --overwrite to amend the job.")


def _archive_current_revision(directory: Path) -> None:
    """Archive the job for its journals. A `job.json` that is not a readable job is copied to a backup instead."""
    if not (directory / JOB_FILE_NAME).exists():
        return
    try:
        current = JobDirectory(directory)
    except InputError:
        shutil.copy2(directory / JOB_FILE_NAME, find_unused_path(directory, f"{JOB_FILE_NAME}.backup-"))
        return
    if (directory / SORTIES_DIRECTORY).is_dir():
        current.archive_revision()


def _validate_same_application(directory: Path, job: Job) -> None:
    """An amended job inherits the coverage, so whatever was sprayed must have been its product on its field."""
    amended = JobDirectory(directory, job)
    field = shapely.from_wkt(job.field_wkt)
    for path in amended.list_journals():
        sortie = JournalReader(path, amended, retractions=())
        strips = (entry for entry in sortie if isinstance(entry, SwathSegment) and entry.state == Reason.CROP)
        try:
            first_strip = next(strips, None)
            if first_strip is None or sortie.flown_job:
                continue
            # The revision that it was flown with is unknown, so only its strips identify the field.
            if not any(shapely.contains_xy(field, *to_xy(strip.start_m)) for strip in chain([first_strip], strips)):
                raise ApplicationConflictError(path, "on another field")
        except ApplicationConflictError as error:
            raise InputError(
                f"{directory} has already been sprayed {error.conflict}. Choose another --out for a new job."
            ) from error


def _to_multipolygon(geometry: BaseGeometry) -> shapely.MultiPolygon:
    """Round to millimetres, and discard any lines and points."""
    return shapely.MultiPolygon(extract_polygons(shapely.set_precision(geometry, 0.001)))


def _select_nearby_shapes(
    file_name: str, lon_lat_shapes: list[BaseGeometry], origin: LocalFrame, field: BaseGeometry, buffer_m: float
) -> list[BaseGeometry]:
    """Return, in metres, the shapes whose buffer is within `MAX_TRANSIT_DISTANCE_M` of `field`."""
    shapes = [to_local_metres(shape, origin) for shape in lon_lat_shapes]
    if not shapes:
        return []
    distances_m = shapely.distance(field, shapes)
    if distances_m.min() > MAX_FIELD_WIDTH_M / 2:
        raise InputError(
            f"The exclusions in {file_name} are about {distances_m.min() / 1e3:,.0f} km from the field. "
            "Check that it is the right file, and that neither has latitude and longitude swapped."
        )
    return [shapes[index] for index in np.flatnonzero(distances_m <= buffer_m + MAX_TRANSIT_DISTANCE_M)]


def _build_exclusions(source: ExclusionFile, shapes: list[BaseGeometry]) -> list[Exclusion]:
    if not source.buffer_m and any(shape.area == 0 for shape in shapes):
        raise InputError(
            f"{source.file} has lines or points to exclude, which have no area. Set buffer_m for that file."
        )
    return [
        Exclusion(wkt=shapely.to_wkt(shape, 3), buffer_m=source.buffer_m, overfly=source.overfly) for shape in shapes
    ]


def _read_restrictions(
    spec: JobSpec,
    input_directory: Path,
    boundary: Boundary,
    origin: LocalFrame,
    field: BaseGeometry,
    log: Callable[[str], None],
) -> tuple[list[Exclusion], list[SensitiveArea]]:
    """Return the exclusions, which include the field's holes and the sensitive areas, and the sensitive areas."""

    def read_shapes(file_name: str, buffer_m: float) -> list[BaseGeometry]:
        shapes = read_exclusions(input_directory / file_name, boundary.field, log)
        return _select_nearby_shapes(file_name, shapes, origin, field, buffer_m)

    shapes = _select_nearby_shapes(spec.boundary.file, boundary.exclusions, origin, field, spec.boundary.buffer_m)
    exclusions = _build_exclusions(spec.boundary, shapes + extract_holes(field))
    for source in spec.exclusions:
        exclusions += _build_exclusions(source, read_shapes(source.file, source.buffer_m))
    sensitive_areas = []
    for source in spec.sensitive_areas:
        shapes = read_shapes(source.file, max(source.buffer_m, source.downwind_buffer_m))
        if not shapes:
            raise InputError(f"No sensitive area in {source.file} is near the field. Check the file, or remove it.")
        exclusions += _build_exclusions(source, [shape for shape in shapes if shape.area or source.buffer_m])
        area = SensitiveArea(
            name=source.name or Path(source.file).stem,
            wkt=shapely.to_wkt(shapely.GeometryCollection(shapes), 3),
            downwind_buffer_m=source.downwind_buffer_m,
        )
        sensitive_areas.append(area)
    return exclusions, sensitive_areas


def _build_dose(
    rates: RateSpec,
    input_directory: Path,
    origin: LocalFrame,
    allowed_area: BaseGeometry,
    log: Callable[[str], None],
) -> ApplicationRate:
    rate_map = None
    if rates.prescription:
        rate_map = _build_rate_map(rates.prescription, rates.max_l_ha, input_directory, origin, allowed_area, log)
    return ApplicationRate(max_l_ha=rates.max_l_ha, l_ha=rates.l_ha, by_grade=rates.by_grade, prescription=rate_map)


def _build_rate_map(
    source: PrescriptionFile,
    max_l_ha: float,
    input_directory: Path,
    origin: LocalFrame,
    allowed_area: BaseGeometry,
    log: Callable[[str], None],
) -> RateMap:
    path = input_directory / source.file
    prescription = read_prescription(path, source.column, source.unit, log)
    grid = LocalGrid.from_bounds(allowed_area.bounds, MIN_RATE_CELL_SIZE_M, MAX_RATE_CELL_COUNT)
    allowed_mask = grid.rasterize_area(allowed_area.buffer(grid.cell_size_m))
    rates_l_ha = np.where(allowed_mask, np.nan_to_num(prescription.sample_rates(grid.to_lat_lon_grid(origin))), 0)
    highest_l_ha = float(rates_l_ha.max())
    if not highest_l_ha:
        raise InputError(
            f"Prescription {path} prescribes nothing inside the field. "
            "Check that both cover the same location, and that neither has latitude and longitude swapped."
        )
    if highest_l_ha > max_l_ha * RATE_TOLERANCE_RATIO:
        raise InputError(
            f"Prescription {path} prescribes up to {highest_l_ha:g} L/ha ({prescription.description}), "
            "above the label's "
            f"max_l_ha of {max_l_ha:g}. Correct the prescription, or its unit."
        )
    levels_l_ha = np.union1d(rates_l_ha, np.float32(0))
    if len(levels_l_ha) > MAX_RATE_LEVEL_COUNT:
        # Geometric levels round every rate down by about the same small fraction.
        lowest_l_ha = max(levels_l_ha[1], highest_l_ha / 100)
        levels_l_ha = np.append(0, np.geomspace(lowest_l_ha, highest_l_ha, MAX_RATE_LEVEL_COUNT - 1))
    level_indices = (np.searchsorted(levels_l_ha, rates_l_ha, "right") - 1).astype(np.uint8)
    png = cv2.imencode(".png", level_indices, [cv2.IMWRITE_PNG_COMPRESSION, 6])[1].tobytes()
    return RateMap(
        about=f"{path.name}: {prescription.description}",
        north_m=grid.north_m,
        west_m=grid.west_m,
        pitch_m=grid.cell_size_m,
        l_ha=tuple(min(round(level, 3), max_l_ha) for level in levels_l_ha.tolist()),
        png=base64.b64encode(png).decode(),
    )
