"""Choosing the job and the model, stating the wind and the tank, the preflight, and priming."""

from pathlib import Path
from typing import Any, Literal

from fastapi import APIRouter, HTTPException
from pydantic import BaseModel, ConfigDict

from edge.common.errors import InputError
from edge.runtime.aircraft_state import format_tank_level, parse_tank_level, validate_tank_level
from edge.runtime.live_state import FlightSetup
from sprayline.web.context import Console, ConsoleDependency

PRIME_TITLE = "Priming"

router = APIRouter(tags=["prepare"])


class RequestBody(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class SelectionRequest(RequestBody):
    job: str | None
    model: str | None


class WindRequest(RequestBody):
    speed_m_s: float
    from_deg: float


class TankRequest(RequestBody):
    level_l: float | Literal["full"]


def _get_setup(console: Console) -> FlightSetup:
    setup = console.aircraft.read_setup()
    if setup is None:
        raise HTTPException(409, "`sprayline fly` is not running on this computer. Start it first.")
    return setup


def _resolve_choice(console: Console, choice: str | None, current_path: Path | None) -> Path | None:
    """A file outside the data directory can be kept, but not chosen."""
    if choice is None:
        return None
    if current_path and console.data.root / choice == current_path:
        return current_path
    return console.data.resolve_existing_path(choice)


@router.put("/selection", status_code=204)
def select_job_and_model(selection: SelectionRequest, console: ConsoleDependency) -> None:
    """Choose the job and the model that `fly` uses, by their paths. A pair that cannot fly is rejected."""
    setup = _get_setup(console)
    job_path = _resolve_choice(console, selection.job, setup.job_path)
    model_path = _resolve_choice(console, selection.model, setup.model_path)
    candidate = setup._replace(job_path=job_path, model_path=model_path)
    console.tasks.call_function("sprayline.web.work.prepare:validate_setup", setup=candidate)
    console.aircraft.validate_disarmed()
    console.record_action(f"Selected the job {selection.job} and the model {selection.model}")
    console.aircraft.state.set_selection(job_path, model_path, setup.command_line)


@router.put("/wind", status_code=204)
def state_wind(wind: WindRequest, console: ConsoleDependency) -> None:
    """State the wind's speed and the direction that it blows from."""
    console.aircraft.state.set_wind(wind.speed_m_s, wind.from_deg)
    console.record_action(f"Stated the wind: {wind.speed_m_s:g} m/s from {wind.from_deg:g} degrees")


@router.put("/tank", status_code=204)
def state_tank_level(tank: TankRequest, console: ConsoleDependency) -> None:
    """State the litres in the tank, or that it is full."""
    level_l = parse_tank_level(str(tank.level_l))
    validate_tank_level(_get_setup(console).rig, level_l, "the level")
    console.aircraft.state.set_tank_level(level_l)
    console.record_action(f"Stated the tank level: {format_tank_level(level_l)}")


@router.post("/preflight", status_code=202)
def start_preflight(console: ConsoleDependency) -> dict[str, Any]:
    """Start the checks of `sprayline check`, as a task. `fly` pauses meanwhile."""
    setup = _get_setup(console)
    console.record_action("Started the preflight")
    target = "sprayline.web.work.prepare:run_checks"
    state_directory = console.settings.state_directory
    return console.tasks.start_task("Preflight", target, is_urgent=True, setup=setup, state_directory=state_directory)


@router.post("/prime", status_code=202)
def start_priming(console: ConsoleDependency) -> dict[str, Any]:
    """Start priming, as a task. The valve opens, and stays open, only while `PUT /api/prime` arrives every 0.7 s."""
    setup = _get_setup(console)
    if console.aircraft.is_stopped:
        raise HTTPException(409, "Spraying is stopped. Release the stop first.")
    if setup.dry_run:
        raise InputError("`fly` is in a dry run, so the valve stays closed. Start it without --dry-run to prime.")
    if any(task.title == PRIME_TITLE for task in console.tasks.list_running_tasks()):
        raise HTTPException(409, "Priming is still in progress. Wait a moment.")
    console.record_action("Started priming")
    console.prime_hold.start_hold()
    return console.tasks.start_task(
        PRIME_TITLE,
        "sprayline.web.work.prime:prime_while_held",
        is_urgent=True,
        rig=setup.rig,
        state_directory=console.settings.state_directory,
        hold_path=console.prime_hold.path,
    )


@router.put("/prime", status_code=204)
async def continue_priming(console: ConsoleDependency) -> None:
    """Confirm that the button is still held."""
    if not console.prime_hold.extend_hold():
        raise HTTPException(409, "Priming has ended. Press the button again.")


@router.delete("/prime", status_code=204)
async def end_priming(console: ConsoleDependency) -> None:
    """End priming."""
    console.prime_hold.release_hold()
