"""Listing, downloading, uploading and deleting the files of the data directory."""

import os
import shutil
import tempfile
from pathlib import Path
from typing import Any
from urllib.parse import quote

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import FileResponse, StreamingResponse

from edge.common.errors import InputError
from edge.common.output_files import sync_directory
from sprayline.web.archive import stream_zip
from sprayline.web.context import ConsoleDependency
from sprayline.web.storage import AREAS, list_files

UPLOAD_AREAS = "uploads", "models"
INLINE_TYPES = {".html": "text/html", ".png": "image/png", ".jpg": "image/jpeg", ".jpeg": "image/jpeg"}
# A stored page has no origin, so its scripts can reach neither the session nor the API.
STORED_FILE_POLICY = (
    "sandbox allow-scripts allow-modals; default-src 'none'; img-src data:; style-src 'unsafe-inline'; "
    "script-src 'unsafe-inline'; form-action 'none'; frame-ancestors 'self'"
)

router = APIRouter(tags=["files"])


@router.get("/directories/{path:path}")
def list_directory(path: str, console: ConsoleDependency) -> list[dict[str, Any]]:
    """List a directory, newest first."""
    return console.data.list_entries(path)


@router.get("/files/{path:path}")
def download_file(path: str, console: ConsoleDependency, download: bool = False) -> Response:
    """Return a file, or a directory as a ZIP archive. Pages and images are shown unless `download` is true."""
    source = console.data.resolve_existing_path(path)
    if source.is_dir():
        members = {file.relative_to(source.parent).as_posix(): file for file in list_files(source)}
        disposition = f"attachment; filename*=utf-8''{quote(source.name)}.zip"
        return StreamingResponse(stream_zip(members), 200, {"Content-Disposition": disposition}, "application/zip")
    media_type = None if download else INLINE_TYPES.get(source.suffix.lower())
    return FileResponse(
        source,
        headers={"Content-Security-Policy": STORED_FILE_POLICY},
        media_type=media_type or "application/octet-stream",
        filename=source.name,
        content_disposition_type="inline" if media_type else "attachment",
    )


@router.put("/files/{path:path}", status_code=201)
async def upload_file(
    path: str, request: Request, console: ConsoleDependency, overwrite: bool = False
) -> dict[str, str]:
    """Store the raw request body under `uploads/` or `models/`. An interrupted upload leaves nothing."""
    target = console.data.resolve_path(path)
    area, _, name = path.partition("/")
    if area not in UPLOAD_AREAS or not name:
        raise InputError(f"Upload to a file under {' or '.join(UPLOAD_AREAS)}.")
    area_path = console.data.root / area
    console.data.validate_free_space(area_path, int(request.headers.get("content-length", 0)))
    _validate_target(target, overwrite)
    console.aircraft.validate_unused(target)
    with tempfile.TemporaryDirectory(prefix=".upload-", dir=area_path) as staging_directory:
        staged_path = Path(staging_directory, target.name)
        with staged_path.open("wb") as file:
            async for chunk in request.stream():
                console.data.validate_free_space(area_path, len(chunk))
                await run_in_threadpool(file.write, chunk)
            file.flush()
            await run_in_threadpool(os.fsync, file.fileno())
        console.aircraft.validate_disarmed()
        _validate_target(target, overwrite)
        target.parent.mkdir(parents=True, exist_ok=True)
        staged_path.replace(target)
    await run_in_threadpool(sync_directory, target.parent)
    await run_in_threadpool(console.record_action, f"Uploaded {path}")
    return {"path": path}


@router.delete("/files/{path:path}", status_code=204)
def delete_file(path: str, console: ConsoleDependency) -> None:
    """Delete a file or a directory."""
    target = console.data.resolve_existing_path(path)
    if path in AREAS:
        raise InputError(f"{path} itself cannot be deleted. Delete what is in it.")
    if path.startswith("jobs/") and path.count("/") > 1:
        raise InputError("A job's files are its record of what was sprayed, so only a whole job can be deleted.")
    console.aircraft.validate_unused(target)
    if target.is_dir():
        shutil.rmtree(target)
    else:
        target.unlink()
    console.record_action(f"Deleted {path}")


def _validate_target(target: Path, overwrite: bool) -> None:
    if target.exists() and not overwrite:
        raise HTTPException(409, f"{target.name} already exists. Rename the file, or delete the stored one first.")
