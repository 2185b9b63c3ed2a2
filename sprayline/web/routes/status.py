"""The status that every screen shows."""

import math
from pathlib import Path
from typing import Any

from fastapi import APIRouter

from edge.core.events import HazardStatus
from edge.core.interlocks import ALARMS
from edge.core.reasons import Reason
from edge.core.wind import compute_from_deg
from edge.runtime.live_state import FlightSetup, LiveState, LiveStatus
from edge.runtime.pilot_messages import FAULT, PILOT_MESSAGES
from sprayline.web.context import Console, ConsoleDependency
from sprayline.web.reason_hints import REASON_HINTS

router = APIRouter(tags=["fly"])


@router.get("/status")
async def get_status(console: ConsoleDependency) -> dict[str, Any]:
    """Return the state of the console and the aircraft."""
    return build_status(console)


def build_status(console: Console) -> dict[str, Any]:
    aircraft = console.aircraft
    setup = aircraft.read_setup()
    memory = aircraft.memory
    mode = "aircraft" if aircraft.is_present else "laptop"
    return {
        "mode": "demo" if console.demo else mode,
        "demo_message": console.demo.message if console.demo else None,
        "lock_reason": None if setup and setup.is_link_lent else aircraft.find_lock_reason(),
        "is_stopped": aircraft.is_stopped,
        "aircraft": _describe_aircraft(console, setup, memory.live_state) if setup and memory else None,
        "tasks": [task.to_dict() for task in console.tasks.list_running_tasks()],
    }


def _describe_aircraft(console: Console, setup: FlightSetup, live_state: LiveState) -> dict[str, Any]:
    live = None if setup.standby_message else console.aircraft.read_live_status()
    rig = setup.rig
    wind = console.aircraft.state.read_wind()
    remaining_s = rig.wind.stated_valid_s - wind.age_s if wind else 0
    return {
        "job": _describe_path(console, setup.job_path),
        "job_name": setup.job_name,
        "model": _describe_path(console, setup.model_path),
        "is_dry_run": setup.dry_run,
        "nozzle_count": len(rig.nozzles),
        "tank_capacity_l": rig.tank.capacity_l if rig.tank else None,
        "wind_limit_m_s": rig.wind.limit_m_s,
        "stated_wind": {"speed_m_s": wind.speed_m_s, "from_deg": wind.from_deg, "remaining_s": round(remaining_s)}
        if wind and remaining_s > 0
        else None,
        "coverage_id": live_state.coverage_id,
        "standby": setup.standby_message,
        "has_load_error": setup.has_load_error,
        "is_link_lent": setup.is_link_lent,
        "live": _describe_live_status(live, setup, live_state) if live else None,
    }


def _describe_path(console: Console, path: Path | None) -> str | None:
    if path is None:
        return None
    return console.data.to_relative_path(path) if path.is_relative_to(console.data.root) else str(path)


def _describe_live_status(live: LiveStatus, setup: FlightSetup, live_state: LiveState) -> dict[str, Any]:
    core = live.core
    pose = core.pose
    message = PILOT_MESSAGES[live.reason]
    is_pose_fresh = core.now_s - core.pose_measured_s <= 1
    has_position = is_pose_fresh and math.isfinite(pose.north_m + pose.east_m + pose.angles_rad[2])
    nozzle_reasons = live.nozzle_reasons or (None,) * len(setup.rig.nozzles)
    return {
        "is_spraying": live.reason == Reason.CROP,
        "is_stopped": live.is_stopped,
        "reason": str(live.reason),
        "reason_text": message.text,
        "hint": live.detail or REASON_HINTS.get(live.reason, ""),
        "severity": "alarm" if live.reason in ALARMS else "fault" if message.policy is FAULT else "routine",
        "nozzles": [
            {"is_open": bool(live.section_mask >> index & 1), "reason": str(reason or live.reason)}
            for index, reason in enumerate(nozzle_reasons)
        ],
        "hazards": [
            {
                "position_m": [round(hazard.position_m.imag, 2), round(hazard.position_m.real, 2)],
                "radius_m": round(hazard.radius_m, 2),
                "is_confirmed": hazard.status == HazardStatus.CONFIRMED,
                "age_s": round(core.now_s - hazard.exposed_s, 1),
            }
            for hazard in live.hazards
        ],
        "has_heartbeat": live_state.has_heartbeat,
        "is_armed": core.is_armed,
        "is_switch_on": core.is_switch_on,
        "tank_l": _round_finite(core.tank_level_l),
        "sprayed_l": _round_finite(core.commanded_volume_l),
        "wind": {"speed_m_s": _round_finite(abs(core.wind)), "from_deg": compute_from_deg(core.wind)}
        if core.is_wind_known
        else None,
        "position_m": [round(pose.east_m, 2), round(pose.north_m, 2)] if has_position else None,
        "heading_deg": round(math.degrees(pose.angles_rad[2])) % 360 if has_position else None,
        "height_m": _round_finite(pose.height_m) if is_pose_fresh else None,
        "speed_m_s": _round_finite(math.hypot(*pose.velocity_m_s[:2])) if is_pose_fresh else None,
    }


def _round_finite(value: float) -> float | None:
    return round(value, 2) if math.isfinite(value) else None
