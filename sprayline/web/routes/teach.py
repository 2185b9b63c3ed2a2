"""Teaching a model with a brush, and rehearsing it. The browser holds the painting, and sends it with each request."""

import json
from contextlib import suppress
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query, Response
from pydantic import BaseModel, Field

from edge.common.errors import InputError
from edge.common.output_files import find_unused_path
from ground.learning.painting.document import Bounds, Painting
from sprayline.web.context import Console, ConsoleDependency
from sprayline.web.storage import list_files, validate_name

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".webp")
VIDEO_SUFFIXES = (".mp4", ".mov", ".mkv", ".avi")
LOG_SUFFIXES = (".tlog", ".bin", ".ulg", ".srt")
RECORD_SUFFIX = ".mcap"
MODEL_SUFFIX = ".model"
MAX_LISTED_FILE_COUNT = 500
MAX_SIDECAR_BYTES = 10_000

router = APIRouter(tags=["teach"])


class PreviewRequest(BaseModel):
    painting: Painting
    image_index: int = Field(ge=0)
    view: Bounds


class SaveRequest(BaseModel):
    painting: Painting
    name: str
    overwrite: bool = False


class RehearsalRequest(BaseModel):
    model: str
    flight: str  # a flight record, or a video
    rate_l_ha: float = Field(gt=0, le=10_000)
    log: str | None = None  # of a video
    first_frame_boot_s: float | None = None  # of a video; by default it is estimated


@router.get("/teach/files")
def list_teaching_files(console: ConsoleDependency) -> dict[str, list[str]]:
    """List the stored images, models, flights and logs, newest first."""

    def list_paths(areas: tuple[str, ...], suffixes: tuple[str, ...]) -> list[str]:
        paths = [path for area in areas for path in list_files(console.data.resolve_path(area))]
        paths = [path for path in paths if path.suffix.lower() in suffixes and ".mask." not in path.name]
        paths.sort(key=lambda path: -path.stat().st_mtime)
        return [console.data.to_relative_path(path) for path in paths[:MAX_LISTED_FILE_COUNT]]

    return {
        "images": list_paths(("uploads",), IMAGE_SUFFIXES),
        "models": list_paths(("models",), (MODEL_SUFFIX,)),
        "flights": list_paths(("records", "uploads"), (RECORD_SUFFIX, *VIDEO_SUFFIXES)),
        "logs": list_paths(("uploads",), LOG_SUFFIXES),
    }


@router.get("/teach/descriptions/{path:path}")
def describe_image(path: str, console: ConsoleDependency) -> dict[str, Any]:
    """Return an image's size, and its metres per pixel if its metadata or a frozen frame's JSON file has them."""
    image_path = console.data.resolve_existing_path(path)
    description: dict[str, Any] = console.tasks.call_function(
        "ground.learning.painting.images:describe_image", path=image_path
    )
    with suppress(OSError, ValueError, LookupError, TypeError):
        sidecar_path = console.data.resolve_path(console.data.to_relative_path(image_path.with_suffix(".json")))
        if description["gsd_m"] is None and sidecar_path.stat().st_size <= MAX_SIDECAR_BYTES:
            gsd_m = float(json.loads(sidecar_path.read_text())["gsd_m"])
            description["gsd_m"] = gsd_m if 0 < gsd_m <= 1 else None
    return description


@router.get("/teach/images/{path:path}")
def get_display_image(
    path: str, console: ConsoleDependency, bounds: Annotated[Bounds | None, Query()] = None
) -> Response:
    """Return an image, or its part within four `bounds` (left, top, right, bottom), as a JPEG for the screen."""
    content = console.tasks.call_function(
        "ground.learning.painting.images:encode_display_image",
        path=console.data.resolve_existing_path(path),
        bounds=bounds,
    )
    return Response(content, media_type="image/jpeg")


@router.post("/teach/preview")
def build_preview(request: PreviewRequest, console: ConsoleDependency) -> dict[str, Any]:
    """Fit a model to a painting, and return an overlay of its decisions on one image, or a hint of what to paint."""
    if request.image_index >= len(request.painting.images):
        raise InputError(f"image_index is {request.image_index}, and the painting has no such image.")
    preview: dict[str, Any] = console.tasks.call_function(
        "sprayline.web.work.teach:build_preview",
        painting=_resolve_image_paths(request.painting, console),
        image_index=request.image_index,
        view=request.view,
    )
    return preview


@router.post("/teach/models", status_code=202)
def save_model(request: SaveRequest, console: ConsoleDependency) -> dict[str, Any]:
    """Score the model of a painting on held-out strokes, and save it under `models/`, as a task."""
    relative_path = f"models/{validate_name(request.name).removesuffix(MODEL_SUFFIX)}{MODEL_SUFFIX}"
    path = console.data.resolve_path(relative_path)
    if path.exists() and not request.overwrite:
        raise HTTPException(409, f"{path.name} already exists. Choose another name.")

    def record_outcome(error: str | None) -> None:
        if error is None:
            console.record_action(f"Saved the model {path.name}")

    return console.tasks.start_call_task(
        "Scoring and saving the model",
        "sprayline.web.work.teach:save_model",
        record_outcome,
        painting=_resolve_image_paths(request.painting, console),
        path=path,
        overwrite=request.overwrite,
    )


@router.post("/teach/rehearsals")
def start_rehearsal(request: RehearsalRequest, console: ConsoleDependency) -> dict[str, Any]:
    """Start a task that replays a flight with a model. Its result has the report, the sprayed area and the litres."""
    flight_path = console.data.resolve_existing_path(request.flight)
    return console.tasks.start_task(
        "Rehearsing",
        "sprayline.web.work.rehearsal:rehearse_flight",
        flight_path=flight_path,
        model_path=console.data.resolve_existing_path(request.model),
        output_directory=find_unused_path(console.data.resolve_path("results"), "rehearsal-"),
        log_path=console.data.resolve_existing_path(request.log) if request.log else None,
        rig_path=None if flight_path.suffix.lower() == RECORD_SUFFIX else console.get_rig_path(),
        first_frame_boot_s=request.first_frame_boot_s,
        rate_l_ha=request.rate_l_ha,
    )


def _resolve_image_paths(painting: Painting, console: Console) -> Painting:
    images = tuple(
        image.model_copy(update={"path": str(console.data.resolve_existing_path(image.path))})
        for image in painting.images
    )
    return painting.model_copy(update={"images": images})
