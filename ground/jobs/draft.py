"""A job as the console edits it: shapes in longitude and latitude, and the settings of a job's YAML file.

Saving a draft writes the YAML and GeoJSON files that a user would, under `source/` in the job's directory, and prepares
the job from them. So `sprayline job new` can amend a job that the console created.
"""

import json
import shutil
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Any, Literal

import shapely
import yaml
from pydantic import Field, ValidationError
from shapely.errors import ShapelyError
from shapely.geometry import mapping, shape

from edge.common.config_model import ConfigModel
from edge.common.errors import InputError
from edge.config.job import BufferDistance, Job, ShortText
from ground.geo.boundary import read_boundary, read_exclusions
from ground.geo.feature import Feature
from ground.geo.geojson import write_geojson
from ground.jobs.prepare import prepare_job

SOURCE_DIRECTORY = "source"
DRAFT_FILE_NAME = "draft.json"
SPEC_FILE_NAME = "job.yaml"
MAX_EXCLUSION_COUNT = 5000
GeoJsonGeometry = dict[str, Any]


class DraftExclusion(ConfigModel):
    geometry: GeoJsonGeometry
    kind: Literal["no_fly", "overfly"] = "no_fly"
    buffer_m: BufferDistance = 0
    downwind_buffer_m: BufferDistance = 0  # above 0 for a sensitive area
    name: ShortText | None = None


class JobDraft(ConfigModel):
    boundary: GeoJsonGeometry
    boundary_buffer_m: BufferDistance = 0
    exclusions: tuple[DraftExclusion, ...] = Field(default=(), max_length=MAX_EXCLUSION_COUNT)
    prescription: str | None = None  # the name of its file, which the caller resolves
    settings: dict[Literal["name", "spray", "units", "rate", "record"], Any] = Field(default_factory=dict)


def read_field_shapes(path: Path) -> dict[str, Any]:
    """Return the boundary in a map file, its marked exclusions and its holes as GeoJSON geometries, and any notes."""
    boundary = read_boundary(path)
    polygons = shapely.get_parts(boundary.field)
    holes = [shapely.Polygon(ring) for polygon in polygons for ring in polygon.interiors]
    outline = shapely.union_all(shapely.polygons(shapely.get_exterior_ring(polygons)))
    islands = [polygon for polygon in polygons if any(hole.contains(polygon) for hole in holes)]
    exclusions = [hole.difference(shapely.union_all(islands)) for hole in holes] + boundary.exclusions
    return {"boundary": mapping(outline), "exclusions": _to_single_geometries(exclusions), "notes": boundary.notes}


def read_exclusion_shapes(path: Path) -> list[GeoJsonGeometry]:
    return _to_single_geometries(read_exclusions(path))


def _to_single_geometries(geometries: list[Any]) -> list[GeoJsonGeometry]:
    return [mapping(part) for part in shapely.get_parts(shapely.get_parts(geometries))] if geometries else []


def load_draft(job_path: Path) -> dict[str, Any] | None:
    """Return None if the job was not saved from a draft, or was amended from other files since."""
    path = job_path / SOURCE_DIRECTORY / DRAFT_FILE_NAME
    if not path.is_file():
        return None
    stored = json.loads(path.read_text())
    return dict(stored["draft"]) if stored["job"] == json.loads((job_path / "job.json").read_text()) else None


def save_draft(
    settings: dict[str, Any], job_path: Path, overwrite: bool, prescription_path: Path | None = None
) -> tuple[Job, list[str]]:
    """Create or amend the job, and return it with the notes about its files. A rejected draft changes nothing."""
    try:
        draft = JobDraft.model_validate(settings)
    except ValidationError as error:
        first_error = error.errors()[0]
        raise InputError(f"{'.'.join(map(str, first_error['loc']))}: {first_error['msg']}.") from error
    notes: list[str] = []
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        _write_source_files(draft, directory, prescription_path)
        try:
            job = prepare_job(directory / SPEC_FILE_NAME, job_path, overwrite, notes.append)
        except InputError as error:
            raise InputError(str(error).replace(f"{directory}/", "")) from error
        stored = {"draft": draft.model_dump(), "job": json.loads((job_path / "job.json").read_text())}
        (directory / DRAFT_FILE_NAME).write_text(json.dumps(stored))
        shutil.copytree(directory, job_path / SOURCE_DIRECTORY, dirs_exist_ok=True)
    return job, notes


def _write_source_files(draft: JobDraft, directory: Path, prescription_path: Path | None) -> None:
    """Exclusions with the same settings share a file."""
    _write_geometries(directory / "boundary.geojson", [draft.boundary])
    spec: dict[str, Any] = {str(key): value for key, value in draft.settings.items()}
    spec["boundary"] = {"file": "boundary.geojson", "buffer_m": draft.boundary_buffer_m}
    if prescription_path:
        rate = spec.get("rate")
        spec["rate"] = {**(rate if isinstance(rate, dict) else {}), "prescription": str(prescription_path.absolute())}
    elif isinstance(spec.get("rate"), dict):
        spec["rate"] = {key: value for key, value in spec["rate"].items() if key != "prescription"}
    groups: dict[tuple[str, float, float, str | None], list[GeoJsonGeometry]] = defaultdict(list)
    for exclusion in draft.exclusions:
        name = exclusion.name if exclusion.downwind_buffer_m else None
        groups[exclusion.kind, exclusion.buffer_m, exclusion.downwind_buffer_m, name].append(exclusion.geometry)
    for number, ((kind, buffer_m, downwind_buffer_m, name), geometries) in enumerate(groups.items(), 1):
        file_name = f"exclusions-{number}.geojson"
        _write_geometries(directory / file_name, geometries)
        entry = {"file": file_name, "buffer_m": buffer_m, "overfly": kind == "overfly"}
        if downwind_buffer_m:
            entry |= {"downwind_buffer_m": downwind_buffer_m, "name": name or f"Sensitive area {number}"}
        spec.setdefault("sensitive_areas" if downwind_buffer_m else "exclusions", []).append(entry)
    (directory / SPEC_FILE_NAME).write_text(yaml.safe_dump(spec, sort_keys=False, allow_unicode=True), "utf-8")


def _write_geometries(path: Path, geometries: list[GeoJsonGeometry]) -> None:
    try:
        features = [Feature(shape(geometry), {}) for geometry in geometries]
    except (ShapelyError, AttributeError, IndexError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"A shape for {path.stem} is not a GeoJSON geometry. Draw it again.") from error
    write_geojson(path, features)
