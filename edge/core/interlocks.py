"""Every reason to keep the valve closed, in one table.

Each rule states what must be true to spray, never what forbids it: a comparison with NaN is false, and a report that
never came is infinitely old, so missing input closes the valve. The first rule that fails is the decision's reason.
"""

import math
from collections.abc import Callable

from edge.core.impact_point import compute_cos_crab_angle
from edge.core.margins import MAX_CLOCK_SKEW_S, SECTION_CLOSE_TIMEOUT_S
from edge.core.reasons import Reason
from edge.core.state import ControllerState

Rule = Callable[[ControllerState], bool]

ALARMS = Reason.VALVE_DID_NOT_CLOSE, Reason.VALVE_DID_NOT_OPEN, Reason.NO_FLOW, Reason.FLOW_MISMATCH

STATUS_TIMEOUT_S = 2.5  # for reports that come once or twice a second
RC_TIMEOUT_S = 1.0
FLOW_METER_TIMEOUT_S = 1.0
RESPONSE_TIMEOUT_S = 0.5
RECORD_TIMEOUT_S = 1.5
POSITION_JUMP_HOLDOFF_S = 3.0  # long enough for new views to replace the misplaced ones
WIND_HOLDOFF_S = 3.0
MAX_DISTANCE_FROM_FIELD_M = 3000.0
MIN_COS_CRAB_ANGLE = 0.7  # 45 degrees


def _is_fresh(state: ControllerState, at_s: float, timeout_s: float) -> bool:
    return -MAX_CLOCK_SKEW_S <= state.now_s - at_s <= timeout_s


def _require_health(check: str, timeout_s: float = STATUS_TIMEOUT_S) -> Rule:
    """Return the rule that `check` has passed within `timeout_s`."""
    return lambda state: -MAX_CLOCK_SKEW_S <= state.now_s - state.vehicle.passed_s_by_check[check] <= timeout_s


is_link_responsive = _require_health("uplink", RESPONSE_TIMEOUT_S)


def _is_pose_fresh(state: ControllerState) -> bool:
    timeout_s = state.limits.max_pose_age_s
    return _is_fresh(state, state.poses.measured_s, timeout_s) and _is_fresh(state, state.poses.newest_s, timeout_s)


def _is_height_in_range(state: ControllerState) -> bool:
    min_m, max_m = state.limits.height_m
    return min_m <= state.pose.height_m <= max_m


def _is_speed_in_range(state: ControllerState) -> bool:
    min_m_s, max_m_s = state.limits.speed_m_s
    north_m_s, east_m_s, _ = state.pose.velocity_m_s
    return min_m_s <= math.hypot(north_m_s, east_m_s) <= max_m_s


def _is_between_waypoints(state: ControllerState) -> bool:
    """A mission takes off, returns and lands without leaving AUTO."""
    vehicle = state.vehicle
    if vehicle.heartbeat.mode != "AUTO":
        return True
    item = vehicle.current_item
    return _is_fresh(state, item.at_s, STATUS_TIMEOUT_S) and vehicle.is_waypoint_by_seq.get(item.seq, False)


def _is_near_field(state: ControllerState) -> bool:
    if state.geofence is None:
        return True
    position = complex(state.pose.north_m, state.pose.east_m)
    return state.geofence.compute_distance_outside_bbox_m(position) <= MAX_DISTANCE_FROM_FIELD_M


def _has_rc_link(state: ControllerState) -> bool:
    return _is_fresh(state, state.vehicle.rc_received_s, RC_TIMEOUT_S) and _is_fresh(
        state, state.vehicle.passed_s_by_check["radio"], STATUS_TIMEOUT_S
    )


def _is_boom_across_track(state: ControllerState) -> bool:
    return len(state.outputs.sections) < 2 or compute_cos_crab_angle(state.pose) >= MIN_COS_CRAB_ANGLE


def _is_frame_fresh(state: ControllerState) -> bool:
    return not state.uses_perception or _is_fresh(state, state.perception.latest_frame_s, state.limits.max_frame_age_s)


def _is_perception_running(state: ControllerState) -> bool:
    return not state.uses_perception or _is_fresh(
        state, state.vehicle.passed_s_by_check["perception"], state.limits.max_frame_age_s
    )


def _is_perception_on_time(state: ControllerState) -> bool:
    return state.now_s - state.perception.oldest_pending_s <= state.limits.max_frame_age_s


def _are_outputs_reported(state: ControllerState) -> bool:
    for monitor in (state.outputs.valve, *state.outputs.sections):
        if not _is_fresh(state, monitor.output.at_s, RESPONSE_TIMEOUT_S):
            return False
    return True


def _are_sections_closing(state: ControllerState) -> bool:
    """A section has no lease of its own, so the master valve closes for it within the margin's run-out."""
    for section in state.outputs.sections:
        if section.output.is_open and not state.now_s - section.last_commanded_open_s <= SECTION_CLOSE_TIMEOUT_S:
            return False
    return True


def _is_pump_following(state: ControllerState) -> bool:
    pump = state.outputs.pump
    return pump is None or _is_fresh(state, pump.last_match_s, RESPONSE_TIMEOUT_S)


def _is_flow_reported(state: ControllerState) -> bool:
    return not state.tank.is_metered or _is_fresh(state, state.tank.last_reading.at_s, FLOW_METER_TIMEOUT_S)


def _has_required_watchdog(state: ControllerState) -> bool:
    return not state.outputs.needs_watchdog or _is_fresh(
        state, state.vehicle.passed_s_by_check["watchdog"], RESPONSE_TIMEOUT_S
    )


INTERLOCKS: dict[str, Rule] = {
    Reason.VALVE_DID_NOT_CLOSE: lambda state: Reason.VALVE_DID_NOT_CLOSE not in state.outputs.faults,
    Reason.VALVE_DID_NOT_OPEN: lambda state: Reason.VALVE_DID_NOT_OPEN not in state.outputs.faults,
    Reason.NO_FLOW: lambda state: state.tank.fault is not Reason.NO_FLOW,
    Reason.FLOW_MISMATCH: lambda state: state.tank.fault is not Reason.FLOW_MISMATCH,
    Reason.OPERATOR_STOP: lambda state: not state.is_stop_latched,
    Reason.PREFLIGHT_NOT_PASSED: lambda state: state.is_preflight_passed,
    Reason.NO_HEARTBEAT: lambda state: _is_fresh(state, state.vehicle.heartbeat.at_s, STATUS_TIMEOUT_S),
    Reason.TANK_LEVEL_UNKNOWN: lambda state: state.tank.is_level_known,
    Reason.TANK_EMPTY: lambda state: state.tank.has_liquid,
    Reason.DISARMED: lambda state: state.vehicle.heartbeat.armed,
    Reason.FAILSAFE: lambda state: not state.vehicle.heartbeat.failsafe,
    Reason.FLIGHT_MODE: lambda state: state.vehicle.heartbeat.mode in state.limits.modes,
    Reason.POSE_TOO_OLD: _is_pose_fresh,
    Reason.FAR_FROM_FIELD: _is_near_field,
    Reason.MISSION_ITEM: _is_between_waypoints,
    Reason.TAKING_OFF_OR_LANDING: _require_health("airborne"),
    Reason.RADIO_LOST: _has_rc_link,
    Reason.SWITCH_OFF: lambda state: state.vehicle.enable_switch.is_on,
    Reason.SWITCH_NOT_CYCLED: lambda state: state.vehicle.enable_switch.was_off,
    Reason.NO_GPS_FIX: _require_health("gps"),
    Reason.EKF_UNHEALTHY: _require_health("ekf"),
    Reason.POSITION_JUMPED: lambda state: state.now_s - state.poses.jumped_s > POSITION_JUMP_HOLDOFF_S,
    Reason.HEIGHT_UNKNOWN: lambda state: _is_fresh(state, state.poses.height_measured_s, state.limits.max_pose_age_s),
    Reason.HEIGHT: _is_height_in_range,
    Reason.SPEED: _is_speed_in_range,
    Reason.TILT: lambda state: state.pose.tilt_deg <= state.limits.max_tilt_deg,
    Reason.FLYING_SIDEWAYS: _is_boom_across_track,
    Reason.WIND_UNKNOWN: lambda state: bool(state.wind_selector.candidates),
    Reason.WIND: lambda state: state.now_s - state.wind_selector.exceeded_s > WIND_HOLDOFF_S,
    Reason.FRAME_TOO_OLD: _is_frame_fresh,
    Reason.PERCEPTION_LATE: _is_perception_on_time,
    Reason.PERCEPTION_STOPPED: _is_perception_running,
    Reason.AUTOPILOT_NOT_ANSWERING: is_link_responsive,
    Reason.OUTPUT_NOT_REPORTED: _are_outputs_reported,
    Reason.SECTION_STILL_OPEN: _are_sections_closing,
    Reason.PUMP_NOT_FOLLOWING: _is_pump_following,
    Reason.FLOW_NOT_REPORTED: _is_flow_reported,
    Reason.NO_LUA_WATCHDOG: _has_required_watchdog,
    Reason.RECORD_NOT_WRITTEN: _require_health("record", RECORD_TIMEOUT_S),
    Reason.COVERAGE_NOT_LOADED: lambda state: state.coverage_progress.is_loaded,
}


def find_active_interlock(state: ControllerState) -> str | None:
    for reason, allows_spraying in INTERLOCKS.items():
        if not allows_spraying(state):
            return reason
    return None
