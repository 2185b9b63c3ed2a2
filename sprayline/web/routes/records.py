"""Reports, application records, importing a job, the support bundle, and shutting down."""

import shutil
from typing import Any

from fastapi import APIRouter, HTTPException
from fastapi.responses import StreamingResponse
from pydantic import BaseModel

from sprayline.web.archive import stream_zip
from sprayline.web.context import ConsoleDependency
from sprayline.web.routes.status import build_status
from sprayline.web.support_bundle import collect_support_files

router = APIRouter(tags=["records"])


class PathRequest(BaseModel):
    path: str


@router.get("/system")
def get_system(console: ConsoleDependency) -> dict[str, Any]:
    """Return the free space, and whether the computer can be shut down."""
    usage = shutil.disk_usage(console.data.root / "records")
    can_shut_down = console.settings.shutdown_path is not None
    return {"free_bytes": usage.free, "total_bytes": usage.total, "can_shut_down": can_shut_down}


@router.post("/flight-reports", status_code=202)
def write_flight_report(request: PathRequest, console: ConsoleDependency) -> dict[str, Any]:
    """Write the report of the flight record at `path`, as a task. Its result is the report's directory."""
    record_path = console.data.resolve_existing_path(request.path)
    directory = f"results/{record_path.stem}-report"
    return console.tasks.start_task(
        "Writing the report",
        "sprayline.web.work.records:write_flight_report",
        record_path=record_path,
        output_directory=console.data.resolve_path(directory),
        result=directory,
    )


@router.post("/application-records", status_code=202)
def write_application_record(request: PathRequest, console: ConsoleDependency) -> dict[str, Any]:
    """Write the application record and the maps of the job at `path`, as a task. Its result is their directory."""
    job_path = console.data.resolve_existing_path(request.path)
    directory = f"results/{job_path.name}-record"
    return console.tasks.start_task(
        "Writing the application record",
        "sprayline.web.work.records:write_application_record",
        job_path=job_path,
        output_directory=console.data.resolve_path(directory),
        result=directory,
    )


@router.post("/job-imports", status_code=202)
def import_job(request: PathRequest, console: ConsoleDependency) -> dict[str, Any]:
    """Unpack the uploaded ZIP archive of a job at `path` into `jobs/`, as a task."""
    archive_path = console.data.resolve_existing_path(request.path)
    console.record_action(f"Started to import the job {archive_path.name}")
    target = "sprayline.web.work.job_import:import_job"
    return console.tasks.start_task("Importing the job", target, archive_path=archive_path, root=console.data.root)


@router.get("/support-bundle")
def download_support_bundle(console: ConsoleDependency) -> StreamingResponse:
    """Return a ZIP archive of versions, settings, status and logs, without passwords or keys."""
    headers = {"Content-Disposition": 'attachment; filename="sprayline-support.zip"'}
    members = collect_support_files(console, build_status(console))
    return StreamingResponse(stream_zip(members), headers=headers, media_type="application/zip")


@router.post("/shutdown", status_code=202)
def shut_down_computer(console: ConsoleDependency) -> None:
    """Power the onboard computer off."""
    if console.settings.shutdown_path is None:
        raise HTTPException(409, "Only the console that is installed on an aircraft can shut its computer down.")
    console.settings.shutdown_path.touch()
    console.record_action("Shut the computer down")
