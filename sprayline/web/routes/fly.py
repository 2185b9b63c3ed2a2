"""The stop, the live picture and the map."""

import asyncio
import json
import time
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, Literal

import shapely
from fastapi import APIRouter, HTTPException, Query, Response

from edge.common.errors import InputError
from edge.common.output_files import find_unused_path, write_atomic
from edge.core.events import WETTING_STATES, SwathSegment
from edge.job.directory import JobDirectory
from edge.job.journal_reader import JournalReader
from edge.runtime.live_state import to_segment_row
from sprayline.web.camera_view import ViewName, encode_snapshot
from sprayline.web.context import Console, ConsoleDependency

FRAME_TIMEOUT_S = 0.5
FRAME_POLL_INTERVAL_S = 0.02
MAX_SEGMENTS_PER_RESPONSE = 4000
SNAPSHOT_DIRECTORY = "uploads/snapshots"

router = APIRouter(tags=["fly"])


@router.post("/stop")
async def stop_spraying(console: ConsoleDependency) -> dict[str, bool]:
    """Close every valve until the stop is released. `is_stored` is false if it would not survive a reboot."""
    was_stopped = console.aircraft.is_stopped
    console.aircraft.request_stop()
    console.prime_hold.release_hold()
    return {"is_stored": await asyncio.to_thread(_store_stop, console, was_stopped)}


def _store_stop(console: Console, was_stopped: bool) -> bool:
    with suppress(OSError):
        console.aircraft.state.store_stop()
        if not was_stopped:
            console.record_action("Stopped spraying")
    return console.aircraft.state.is_stop_stored()


@router.delete("/stop", status_code=204)
def release_stop(console: ConsoleDependency) -> None:
    """Release the stop."""
    console.record_action("Released the stop")
    console.aircraft.release_stop()


@router.get("/frame")
async def get_frame(console: ConsoleDependency, view: ViewName = "spray", after: int = 0) -> Response:
    """Return the newest picture other than frame `after` as a JPEG, or 204 if none comes within 0.5 s."""
    deadline_s = time.monotonic() + FRAME_TIMEOUT_S
    while time.monotonic() < deadline_s:
        frame = await asyncio.to_thread(console.camera_view.encode_view, view)
        if frame and frame.frame_index != after:
            headers = {
                "X-Frame-Index": str(frame.frame_index),
                "X-Frame-Age-S": f"{time.monotonic() - frame.exposed_s:.3f}",
                "X-Sharpness": f"{frame.sharpness:.1f}",
            }
            return Response(frame.jpeg, headers=headers, media_type="image/jpeg")
        await asyncio.sleep(FRAME_POLL_INTERVAL_S)
    return Response(status_code=204)


@router.post("/snapshots", status_code=201)
def save_snapshot(console: ConsoleDependency) -> dict[str, Any]:
    """Save the camera's present frame, with its scale, for teaching."""
    frame = console.camera_view.read_frame()
    if frame is None:
        raise InputError("There is no picture from the camera. Check that `fly` is running with a model.")
    png, gsd_m = encode_snapshot(frame)
    directory = console.data.resolve_path(SNAPSHOT_DIRECTORY)
    directory.mkdir(exist_ok=True)
    console.data.validate_free_space(directory, len(png))
    path = find_unused_path(directory, "frame-", ".png")
    height_m = frame.status.core.pose.height_m if gsd_m else None
    metadata = {"path": console.data.to_relative_path(path), "gsd_m": gsd_m, "height_m": height_m}
    write_atomic(path.with_suffix(".json"), json.dumps(metadata))
    write_atomic(path, png)
    return metadata


@router.get("/field")
def get_field(console: ConsoleDependency) -> dict[str, Any]:
    """Return the polygons of the aircraft's job, in metres east and north of its origin."""
    setup = console.aircraft.read_setup()
    if not (setup and setup.job_path):
        return {"field": [], "excluded": [], "origin_deg": None}
    job = JobDirectory(setup.job_path).job
    field, allowed = shapely.from_wkt([job.field_wkt, job.allowed_wkt])
    return {"field": _list_polygons(field), "excluded": _list_polygons(field - allowed), "origin_deg": job.origin_deg}


def _list_polygons(geometry: shapely.Geometry) -> list[list[Any]]:
    return [
        [shapely.get_coordinates(ring).round(2).tolist() for ring in shapely.get_rings(polygon)]
        for polygon in shapely.get_parts(geometry)
    ]


@router.get("/coverage")
async def get_coverage(console: ConsoleDependency, start: Annotated[int, Query(ge=0)] = 0) -> dict[str, Any]:
    """Return the strips sprayed since the job was loaded, from index `start`. Pass `next` as the next `start`."""
    console.aircraft.refresh_connection()
    memory = console.aircraft.memory
    if memory is None:
        return {"strips": [], "next": 0}
    rows, next_index = memory.live_state.read_segments(start, MAX_SEGMENTS_PER_RESPONSE)
    return {"strips": rows.astype(float).round(2).tolist(), "next": next_index}


@router.get("/coverage/earlier")
def get_earlier_coverage(console: ConsoleDependency) -> Response:
    """Return the strips that the job's journals held when they were first requested after it was loaded."""
    setup = console.aircraft.read_setup()
    content = _encode_journal_strips(setup.job_path, setup.load_id) if setup and setup.job_path else '{"strips": []}'
    return Response(content, media_type="application/json")


@lru_cache(maxsize=1)
def _encode_journal_strips(job_path: Path, _load_id: str) -> str:
    directory = JobDirectory(job_path)
    rows = (
        "[{:.2f},{:.2f},{:.2f},{:.2f},{:.2f}]".format(*to_segment_row(event))
        for path in directory.list_journals()
        for event in JournalReader(path, directory)
        if isinstance(event, SwathSegment) and event.state in WETTING_STATES
    )
    return f'{{"strips": [{",".join(rows)}]}}'


@router.post("/demo/{action}", status_code=204)
def send_pilot_action(action: Literal["take-off", "land"], console: ConsoleDependency) -> None:
    """Act as the pilot of the simulated aircraft. Without --demo, this is 404."""
    if console.demo is None:
        raise HTTPException(404, "Only the demo has a simulated pilot.")
    console.demo.send_pilot_action(action)
