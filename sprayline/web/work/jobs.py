"""The Jobs screen's work. Points for the map are [east, north] in metres from the job's origin."""

import base64
import hashlib
import json
import math
from collections.abc import Callable
from functools import lru_cache
from itertools import groupby, pairwise
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from calibration.geometry.position import round_position, to_xy
from edge.common.errors import InputError
from edge.common.output_files import write_atomic
from edge.config.rig_file import load_rig
from edge.core.wind import wind_to_vector
from edge.job.directory import JOB_FILE_NAME, JobDirectory
from edge.job.geometry import build_no_fly_area, build_outline, list_exclusions, merge_exclusions
from edge.preflight.upload import upload_mission
from edge.runtime.aircraft_state import validate_wind
from edge.runtime.console_link import borrow_link
from ground.geo.backdrop import render_backdrop
from ground.geo.feature import extract_polygons
from ground.geo.mission_files import EMPTY_FENCE_AND_RALLY, read_waypoints
from ground.jobs.backdrop import Backdrop, save_backdrop
from ground.jobs.coverage_status import load_coverage_status
from ground.jobs.draft import load_draft, read_exclusion_shapes, read_field_shapes, save_draft
from ground.jobs.job_summary import summarize_job
from ground.jobs.mission_export import get_file_names, plan_job, write_mission_files
from ground.jobs.mission_summary import describe_flight, describe_untreated_ground, summarize_sorties, summarize_total
from ground.jobs.planning.parameters import MissionParameters
from ground.jobs.planning.sorties import Sortie

__all__ = ["read_exclusion_shapes", "read_field_shapes"]

PLAN_FILE_NAME = "plan.json"
MAX_COVERAGE_SIDE_PX = 1600
SPRAYED_BGR = (209, 121, 20)


def render_mosaic(path: Path) -> Backdrop:
    return _render_mosaic_version(path, path.stat().st_mtime_ns)


@lru_cache(maxsize=2)
def _render_mosaic_version(path: Path, _modified_ns: int) -> Backdrop:
    return render_backdrop(path)


def save_job(
    draft: dict[str, Any], job_path: Path, overwrite: bool, prescription_path: Path | None, mosaic_path: Path | None
) -> list[str]:
    backdrop = render_mosaic(mosaic_path) if mosaic_path else None
    _, notes = save_draft(draft, job_path, overwrite, prescription_path)
    if backdrop:
        save_backdrop(job_path, backdrop)
    return notes


def describe_job(job_path: Path, mission_directory: Path) -> dict[str, Any]:
    directory = JobDirectory(job_path)
    job = directory.job
    sensitive_shapes = [shapely.from_wkt(area.wkt).buffer(0.3) for area in job.sensitive_areas]
    return {
        "name": job.name,
        "spray": job.spray,
        "origin_deg": job.origin_deg,
        "summary": summarize_job(directory),
        "outline": _list_polygons(build_outline(job)),
        "no_fly": _list_polygons(build_no_fly_area(job)),
        "overfly": _list_polygons(merge_exclusions(each for each in list_exclusions(job) if each.overfly)),
        "sensitive": _list_polygons(shapely.union_all(sensitive_shapes)),
        "coverage": _render_coverage(directory) if directory.list_journals() else None,
        "draft": load_draft(job_path),
        "plan": _load_plan(directory, mission_directory),
    }


def plan_missions(
    progress: Callable[..., None],
    job_path: Path,
    rig_path: Path,
    options: dict[str, Any],
    elevation_path: Path | None,
    mission_directory: Path,
) -> dict[str, Any]:
    fields = dict(options)
    wind = fields.pop("wind")
    load_l = fields.pop("load_l")
    endurance_min = fields.pop("endurance_min")
    validate_wind(*wind or (0, 0))
    parameters = MissionParameters(
        **fields,
        wind=wind_to_vector(*wind) if wind else 0j,
        avoids_downwind_buffers=wind is not None,
        elevation_path=elevation_path,
        load_l=math.inf if load_l is None else load_l,
        endurance_s=math.inf if endurance_min is None else endurance_min * 60,
    )
    directory = JobDirectory(job_path)
    job_digest = _compute_job_digest(directory)
    progress(0, 0, "routes")
    plan = plan_job(directory, load_rig(rig_path), parameters)
    progress(0, 0, "files")
    (mission_directory / PLAN_FILE_NAME).unlink(missing_ok=True)
    write_mission_files(plan, EMPTY_FENCE_AND_RALLY, mission_directory, overwrite=True)
    sorties = [
        {
            **load._asdict(),
            **_split_route(sortie),
            "files": get_file_names(index)._asdict(),
            "has_fence": bool(fence.point_count),
        }
        for index, (sortie, load, fence) in enumerate(
            zip(plan.sorties, summarize_sorties(plan), plan.fences, strict=True)
        )
    ]
    description = {
        "job_digest": job_digest,
        "journal_bytes": _measure_journals(directory),
        "options": options,
        "home": to_xy(plan.job.origin.to_position(*plan.home_deg)) if sorties else None,
        "total": summarize_total(plan)._asdict(),
        "sorties": sorties,
        "notes": describe_untreated_ground(plan) + (describe_flight(plan) if sorties else []),
        "warnings": [
            warning.replace("pass that position as --home", "press Set take-off") for warning in plan.warnings
        ],
    }
    write_atomic(mission_directory / PLAN_FILE_NAME, json.dumps(description).encode())
    return description


def upload_sortie(
    progress: Callable[..., None],
    job_path: Path,
    rig_path: Path,
    mission_directory: Path,
    sortie_index: int,
    with_fence: bool,
    state_directory: Path,
) -> dict[str, int]:
    plan = _load_plan(JobDirectory(job_path), mission_directory)
    if plan is None or sortie_index >= len(plan["sorties"]):
        raise InputError(f"The job, as it is now, has no planned sortie {sortie_index + 1}. Plan it again.")
    file_names = get_file_names(sortie_index)
    items = read_waypoints(mission_directory / file_names.waypoints, with_home=True)
    has_fence = with_fence and plan["sorties"][sortie_index]["has_fence"]
    fence_items = read_waypoints(mission_directory / file_names.fence) if has_fence else []
    rig = load_rig(rig_path)
    with borrow_link(state_directory):
        upload_mission(rig, items, fence_items, progress)
    return {"item_count": len(items), "fence_item_count": len(fence_items)}


def _compute_job_digest(directory: JobDirectory) -> str:
    return hashlib.sha256((directory.path / JOB_FILE_NAME).read_bytes()).hexdigest()


def _measure_journals(directory: JobDirectory) -> int:
    return sum(path.stat().st_size for path in directory.list_journals())


def _load_plan(directory: JobDirectory, mission_directory: Path) -> dict[str, Any] | None:
    """Return None if the job was amended after it was planned, because the route may cross a new exclusion."""
    path = mission_directory / PLAN_FILE_NAME
    plan = json.loads(path.read_text()) if path.is_file() else None
    if plan is None or plan["job_digest"] != _compute_job_digest(directory):
        return None
    return {**plan, "is_flown_since": plan["journal_bytes"] != _measure_journals(directory)}


def _list_polygons(area: BaseGeometry) -> list[list[Any]]:
    return [
        [shapely.get_coordinates(ring).round(2).tolist() for ring in shapely.get_rings(polygon)]
        for polygon in extract_polygons(area.simplify(0.05))
    ]


def _split_route(sortie: Sortie) -> dict[str, list[list[tuple[float, float]]]]:
    lines: dict[str, list[list[tuple[float, float]]]] = {"lanes": [], "transits": []}
    for is_transit, group in groupby(pairwise(sortie.waypoints), lambda leg: leg[1].is_transit):
        legs = list(group)
        waypoints = [legs[0][0], *(end for _, end in legs)]
        lines["transits" if is_transit else "lanes"].append(
            [to_xy(round_position(each.position)) for each in waypoints]
        )
    return lines


def _render_coverage(directory: JobDirectory) -> dict[str, Any]:
    """Return the treated ground as a base64 PNG, with its west, south, east and north."""
    coverage = load_coverage_status(directory)
    grid = coverage.grid
    row_count, column_count = grid.shape
    scale = min(MAX_COVERAGE_SIDE_PX / max(grid.shape), 1)
    size_px = max(round(column_count * scale), 1), max(round(row_count * scale), 1)
    alpha = cv2.resize((coverage.passes > 0).view(np.uint8) * np.uint8(255), size_px, interpolation=cv2.INTER_AREA)
    image = np.dstack([np.full((*alpha.shape, 3), SPRAYED_BGR, np.uint8), alpha])
    south_m = grid.north_m - row_count * grid.cell_size_m
    return {
        "png": base64.b64encode(cv2.imencode(".png", image)[1].tobytes()).decode(),
        "bounds": [grid.west_m, south_m, grid.west_m + column_count * grid.cell_size_m, grid.north_m],
    }
