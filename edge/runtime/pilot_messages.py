"""The text and severity with which the pilot is told each reason.

QGroundControl speaks NOTICE and above, and Mission Planner shows WARNING and above on its HUD. INFO only reaches their
message lists, so it is used for whatever happens in every ordinary flight.
"""

from dataclasses import dataclass
from enum import Enum

from edge.core.reasons import Reason
from firmware_bridge.framing import mavlink

INFO: int = mavlink.MAV_SEVERITY_INFO
NOTICE: int = mavlink.MAV_SEVERITY_NOTICE
WARNING: int = mavlink.MAV_SEVERITY_WARNING
CRITICAL: int = mavlink.MAV_SEVERITY_CRITICAL


class StandbyReason(str, Enum):
    """Why no core is running."""

    JOB_RELOADING = "job reloading"
    JOB_MISSING = "job missing"
    JOB_INVALID = "job invalid"


@dataclass(frozen=True)
class ReportingPolicy:
    severity: int
    persistent_severity: int  # once the reason has lasted longer than a turn does
    delay_s: float = 0  # the reason is not reported until nothing has opened for this long


ALARM = ReportingPolicy(CRITICAL, CRITICAL)
FAULT = ReportingPolicy(WARNING, WARNING)
CONFIRMATION = ReportingPolicy(NOTICE, NOTICE)
ROUTINE = ReportingPolicy(INFO, INFO)
TRANSIENT = ReportingPolicy(INFO, WARNING, delay_s=2)  # normal in a turn, but a fault along a lane
EXCLUDED_GROUND = ReportingPolicy(INFO, NOTICE, delay_s=2)  # if it lasts, the job may be the wrong one, or finished
CROP_GAP = ReportingPolicy(INFO, INFO, delay_s=5)


@dataclass(frozen=True)
class PilotMessage:
    text: str
    policy: ReportingPolicy


PILOT_MESSAGES: dict[str, PilotMessage] = {
    Reason.CROP: PilotMessage("over the target", CONFIRMATION),
    Reason.NOT_CROP: PilotMessage("no crop below", CROP_GAP),
    Reason.BOUNDARY: PilotMessage("outside this job's spray area", EXCLUDED_GROUND),
    Reason.DOWNWIND_BUFFER: PilotMessage("sensitive area is downwind", EXCLUDED_GROUND),
    Reason.ALREADY_SPRAYED: PilotMessage("already sprayed in this job", EXCLUDED_GROUND),
    Reason.NOT_PRESCRIBED: PilotMessage("rate is zero here", EXCLUDED_GROUND),
    Reason.UNKNOWN_GROUND: PilotMessage("unknown ground, unlike the scouting", TRANSIENT),
    Reason.GROUND_NOT_SEEN: PilotMessage("camera has not seen this ground", TRANSIENT),
    Reason.RATE_UNACHIEVABLE: PilotMessage("wrong speed for the rate", TRANSIENT),
    Reason.PUMP_STARTING: PilotMessage("pump starting", TRANSIENT),
    Reason.HAZARD: PilotMessage("possible person, animal or vehicle", CROP_GAP),
    Reason.TARGET_TOO_SMALL: PilotMessage("target is under the minimum size", CROP_GAP),
    Reason.VALVE_DID_NOT_CLOSE: PilotMessage("valve did not close", ALARM),
    Reason.VALVE_DID_NOT_OPEN: PilotMessage("valve did not open", ALARM),
    Reason.NO_FLOW: PilotMessage("no flow, check tank and pump", ALARM),
    Reason.FLOW_MISMATCH: PilotMessage("flow mismatch, leak or blockage", ALARM),
    Reason.OPERATOR_STOP: PilotMessage("stopped from the console", FAULT),
    Reason.PREFLIGHT_NOT_PASSED: PilotMessage("preflight not passed", FAULT),
    Reason.NO_HEARTBEAT: PilotMessage("no heartbeat from the autopilot", FAULT),
    Reason.TANK_LEVEL_UNKNOWN: PilotMessage("tank level unknown, enter it", FAULT),
    Reason.TANK_EMPTY: PilotMessage("tank empty, land and refill", FAULT),
    Reason.DISARMED: PilotMessage("disarmed", ROUTINE),
    Reason.FAILSAFE: PilotMessage("failsafe", FAULT),
    Reason.FLIGHT_MODE: PilotMessage("not in a spraying flight mode", CONFIRMATION),
    Reason.POSE_TOO_OLD: PilotMessage("position data is late", FAULT),
    Reason.FAR_FROM_FIELD: PilotMessage("far from the field, wrong job?", FAULT),
    Reason.MISSION_ITEM: PilotMessage("not on a spray leg", ROUTINE),
    Reason.TAKING_OFF_OR_LANDING: PilotMessage("taking off or landing", ROUTINE),
    Reason.RADIO_LOST: PilotMessage("radio lost", FAULT),
    Reason.SWITCH_OFF: PilotMessage("switch off", CONFIRMATION),
    Reason.SWITCH_NOT_CYCLED: PilotMessage("switch not cycled, flip off then on", FAULT),
    Reason.NO_GPS_FIX: PilotMessage("no GPS fix", FAULT),
    Reason.EKF_UNHEALTHY: PilotMessage("EKF unhealthy", FAULT),
    Reason.POSITION_JUMPED: PilotMessage("position jumped", FAULT),
    Reason.HEIGHT_UNKNOWN: PilotMessage("height unknown", FAULT),
    Reason.HEIGHT: PilotMessage("too high or too low", TRANSIENT),
    Reason.SPEED: PilotMessage("too slow or too fast", TRANSIENT),
    Reason.TILT: PilotMessage("tilted too far", TRANSIENT),
    Reason.FLYING_SIDEWAYS: PilotMessage("flying sideways", TRANSIENT),
    Reason.WIND_UNKNOWN: PilotMessage("wind unknown or expired, enter it", FAULT),
    Reason.WIND: PilotMessage("wind over the limit", FAULT),
    Reason.FRAME_TOO_OLD: PilotMessage("no picture from the camera", FAULT),
    Reason.PERCEPTION_LATE: PilotMessage("crop detection is too slow", FAULT),
    Reason.PERCEPTION_STOPPED: PilotMessage("crop detection has stopped", FAULT),
    Reason.AUTOPILOT_NOT_ANSWERING: PilotMessage("autopilot not answering", FAULT),
    Reason.OUTPUT_NOT_REPORTED: PilotMessage("valve state not reported", FAULT),
    Reason.SECTION_STILL_OPEN: PilotMessage("a section is slow to close", FAULT),
    Reason.PUMP_NOT_FOLLOWING: PilotMessage("pump not responding", FAULT),
    Reason.FLOW_NOT_REPORTED: PilotMessage("no data from the flow meter", FAULT),
    Reason.NO_LUA_WATCHDOG: PilotMessage("no Lua watchdog script running", FAULT),
    Reason.RECORD_NOT_WRITTEN: PilotMessage("cannot record, disk full or slow", FAULT),
    Reason.COVERAGE_NOT_LOADED: PilotMessage("loading the job's sprayed area", TRANSIENT),
    StandbyReason.JOB_RELOADING: PilotMessage("job changed, reloading it", FAULT),
    StandbyReason.JOB_MISSING: PilotMessage("job files are missing", FAULT),
    StandbyReason.JOB_INVALID: PilotMessage("job cannot be used, see the log", FAULT),
}


def get_pilot_text(reason: str) -> str:
    """Return what follows `Spray on: `, `Spray off: ` or `Spray ALARM: ` for `reason`."""
    return PILOT_MESSAGES[reason].text
