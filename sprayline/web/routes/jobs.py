"""The Jobs screen: creating jobs, planning their sorties, and sending a sortie to the autopilot."""

from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Body, HTTPException, Response
from fastapi import Path as PathParameter
from pydantic import BaseModel, ConfigDict, Field

from ground.jobs.backdrop import Backdrop, load_backdrop
from sprayline.web.context import Console, ConsoleDependency
from sprayline.web.storage import validate_name

router = APIRouter(tags=["jobs"])

WORK_MODULE = "sprayline.web.work.jobs"


class MissionRequest(BaseModel):
    """The options of `job mission`, in metric units."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    height_m: float
    speed_m_s: float
    wind: tuple[float, float] | None = None  # speed in m/s, and the direction that it blows from in degrees
    heading_deg: float | None = Field(default=None, ge=0, le=360)
    overrun_m: float = Field(default=0, ge=0, le=100)
    home_deg: tuple[float, float] | None = None
    transit_height_m: float | None = None
    load_l: float | None = None
    endurance_min: float | None = None
    headland: bool | None = None
    follows_rows: bool = False
    elevation: str | None = None  # a path in the data directory


def _resolve_job(console: Console, name: str) -> Path:
    return console.data.resolve_existing_path(f"jobs/{validate_name(name)}")


def _resolve_mission_directory(console: Console, name: str) -> Path:
    return console.data.resolve_path(f"results/{validate_name(name)}-missions")


@router.get("/maps/boundary")
def read_boundary(path: str, console: ConsoleDependency) -> Any:
    """Return the field and the exclusions in the map file at `path`, as GeoJSON geometries."""
    return console.tasks.call_function(
        f"{WORK_MODULE}:read_field_shapes", path=console.data.resolve_existing_path(path)
    )


@router.get("/maps/exclusions")
def read_exclusions(path: str, console: ConsoleDependency) -> Any:
    """Return every shape in the map file at `path`, as GeoJSON geometries."""
    file_path = console.data.resolve_existing_path(path)
    return console.tasks.call_function(f"{WORK_MODULE}:read_exclusion_shapes", path=file_path)


@router.get("/maps/mosaic")
def read_mosaic(path: str, console: ConsoleDependency) -> Response:
    """Return the GeoTIFF at `path` as a north-up image, with its west, south, east and north in `X-Bounds`."""
    file_path = console.data.resolve_existing_path(path)
    return _build_backdrop_response(console.tasks.call_function(f"{WORK_MODULE}:render_mosaic", path=file_path))


@router.get("/jobs/{name}/backdrop")
def get_backdrop(name: str, console: ConsoleDependency) -> Response:
    """Return the mosaic that the job was saved with, as `/api/maps/mosaic` does, or 204 if it has none."""
    backdrop = load_backdrop(_resolve_job(console, name))
    return _build_backdrop_response(backdrop) if backdrop else Response(status_code=204)


def _build_backdrop_response(backdrop: Backdrop) -> Response:
    image, bounds_deg = backdrop
    return Response(image, media_type="image/webp", headers={"X-Bounds": ",".join(map(str, bounds_deg))})


@router.get("/jobs/{name}")
def get_job(name: str, console: ConsoleDependency) -> Any:
    """Return a job's details, progress and shapes, its draft if the console can edit it, and its latest plan."""
    return console.tasks.call_function(
        f"{WORK_MODULE}:describe_job",
        job_path=_resolve_job(console, name),
        mission_directory=_resolve_mission_directory(console, name),
    )


@router.put("/jobs/{name}")
def save_job(
    name: str, draft: Annotated[dict[str, Any], Body()], console: ConsoleDependency, overwrite: bool = False
) -> Any:
    """Create a job from drawn shapes and settings, or with `overwrite` amend it. `mosaic` sets its backdrop."""
    job_path = console.data.resolve_path(f"jobs/{validate_name(name)}")
    if job_path.exists() and not overwrite:
        raise HTTPException(409, f"A job named {name} exists. Choose another name.")
    prescription = draft.get("prescription")
    mosaic = draft.pop("mosaic", None)
    notes = console.tasks.call_function(
        f"{WORK_MODULE}:save_job",
        draft=draft,
        job_path=job_path,
        overwrite=overwrite,
        prescription_path=console.data.resolve_existing_path(str(prescription)) if prescription else None,
        mosaic_path=console.data.resolve_existing_path(str(mosaic)) if mosaic else None,
    )
    console.record_action(f"Saved the job {name}")
    return {"notes": notes}


@router.post("/jobs/{name}/missions")
def plan_missions(name: str, request: MissionRequest, console: ConsoleDependency) -> dict[str, Any]:
    """Plan the sorties over the job's untreated ground into `results/NAME-missions`, as a task."""
    return console.tasks.start_task(
        "Planning",
        f"{WORK_MODULE}:plan_missions",
        job_path=_resolve_job(console, name),
        rig_path=console.get_rig_path(),
        options=request.model_dump(exclude={"elevation"}),
        elevation_path=console.data.resolve_existing_path(request.elevation) if request.elevation else None,
        mission_directory=_resolve_mission_directory(console, name),
    )


@router.post("/jobs/{name}/missions/{number}/upload")
def upload_sortie(
    name: str, number: Annotated[int, PathParameter(ge=1)], console: ConsoleDependency, with_fence: bool = True
) -> dict[str, Any]:
    """Replace the disarmed autopilot's mission and fence with those of a planned sortie, as a task."""
    if not (console.settings.is_onboard or console.settings.is_demo or console.aircraft.is_present):
        raise HTTPException(409, "This console is not on an aircraft. Download the mission instead.")
    job_path = _resolve_job(console, name)
    description = f"sortie {number} of {name} to the autopilot"

    def record_outcome(error: str | None) -> None:
        console.record_action(f"Failed to send {description}: {error}" if error else f"Sent {description}")

    console.record_action(f"Began sending {description}")
    return console.tasks.start_task(
        f"Sending sortie {number}",
        f"{WORK_MODULE}:upload_sortie",
        is_urgent=True,
        handle_outcome=record_outcome,
        job_path=job_path,
        rig_path=console.get_rig_path(),
        mission_directory=_resolve_mission_directory(console, name),
        sortie_index=number - 1,
        with_fence=with_fence,
        state_directory=console.settings.state_directory,
    )
