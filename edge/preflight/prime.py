"""Opens the valve on the ground for a bounded time, to prime or flush the lines. The lease applies as in flight."""

import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from edge.common.errors import InputError
from edge.config.rig import Rig
from edge.core.margins import Margins
from edge.core.rate_control import PUMP_SETTLING_TIME_CONSTANTS
from edge.preflight.autopilot import diagnose_missing_heartbeat
from edge.preflight.ground_session import TELEMETRY_SETTLING_S, GroundSession
from edge.runtime.aircraft_state import AircraftState, TankLevel
from edge.runtime.link import acquire_link_lock, create_session

BLOCKING_INTERLOCKS = ("no heartbeat", "radio lost", "switch off", "autopilot not answering", "no Lua watchdog")
CLOSE_CONFIRMATION_S = 0.5
OPENING_TIMEOUT_S = 10.0
USAGE_HINT = "Priming and flushing run only while disarmed, with the enable switch on."


def prime_lines(
    rig: Rig,
    duration_s: float,
    requested_pump_pwm: int | None,
    is_released: Callable[[], bool] = lambda: False,
    request_opening: Callable[[], bool] = lambda: True,
) -> float:
    """Open every nozzle for `duration_s`, lower the tank level, and return the confirmed open time in seconds.

    `requested_pump_pwm` may be outside the rig's flow curve, so that a catch test can extend the curve. The valve
    opens once `request_opening` returns true, and closes early once `is_released` does.
    """
    valve = rig.valve
    pump_pwm = 0
    if valve.pump:
        pump_pwm = requested_pump_pwm or valve.pump.min_pwm
        if not pump_pwm:
            raise InputError("The rig has no flow curve from which to choose the pump's PWM. Pass --pump PWM.")
        valve = replace(valve, pump=replace(valve.pump, min_pwm=pump_pwm, max_pwm=pump_pwm))
    elif requested_pump_pwm:
        raise InputError("The rig has no pump. Add a pump section to it, or omit --pump.")
    session = create_session(rig, False, valve)
    with acquire_link_lock(session):
        ground_session = GroundSession(rig, session)
        if not ground_session.wait_for_heartbeat():
            raise InputError(diagnose_missing_heartbeat(session))
        ground_session.wait_for_download(is_released)
        ground_session.run_link(
            2 * TELEMETRY_SETTLING_S, lambda: is_released() or _find_blocking_reason(ground_session) is None
        )
        if is_released():
            return 0.0
        return _run_outputs(rig, ground_session, duration_s, pump_pwm, is_released, request_opening)


def _run_outputs(
    rig: Rig,
    ground_session: GroundSession,
    duration_s: float,
    pump_pwm: int,
    is_released: Callable[[], bool],
    request_opening: Callable[[], bool],
) -> float:
    """Start the pump, open the valve and close both. Return the time for which the output was reported open."""
    open_report_times_s: list[float] = []
    blocking_reason = _find_blocking_reason(ground_session)
    was_released = False
    may_open = False

    def should_stop() -> bool:
        nonlocal blocking_reason, was_released
        if ground_session.is_output_open:
            open_report_times_s.append(time.monotonic())
        blocking_reason = blocking_reason or _find_blocking_reason(ground_session)
        was_released = was_released or is_released()
        return blocking_reason is not None or was_released

    def poll_opening() -> bool:
        nonlocal may_open
        may_open = not should_stop() and request_opening()
        return may_open or should_stop()

    if blocking_reason is None:
        # The worst case is stored first, so that a power loss leaves the level too low, never too high. The disk is
        # written only while the outputs are off, so that a slow write cannot delay a close command.
        initial_level = AircraftState().read_tank_level()
        _save_tank_level(rig, initial_level, pump_pwm, duration_s + Margins(rig).shutoff_delay_s)
        try:
            if rig.pump:
                ground_session.run_link(PUMP_SETTLING_TIME_CONSTANTS * rig.pump.delay_s, should_stop, pump_pwm=pump_pwm)
            ground_session.run_link(OPENING_TIMEOUT_S, poll_opening, pump_pwm=pump_pwm)
            was_released = was_released or not may_open
            start_s = time.monotonic()
            ground_session.run_link(duration_s, should_stop, open_valve=True, pump_pwm=pump_pwm)
            commanded_time_s = time.monotonic() - start_s
        finally:
            ground_session.run_link(CLOSE_CONFIRMATION_S)
        is_stuck_open = ground_session.is_output_open
        _save_tank_level(rig, initial_level, pump_pwm, None if is_stuck_open else commanded_time_s)
    if blocking_reason:
        raise InputError(f"The valve is closed: {blocking_reason}")
    if ground_session.is_output_open or not (open_report_times_s or was_released):
        px4_hint = " PX4 drives outputs while disarmed only with COM_PREARM_MODE 2."
        raise InputError(
            "The autopilot's output did not follow the commands. Disconnect the valve's power, "
            f"and check the autopilot's parameters.{px4_hint if rig.valve.driver == 'px4_actuator' else ''}"
        )
    return open_report_times_s[-1] - open_report_times_s[0] if open_report_times_s else 0.0


def compute_total_flow_l_min(rig: Rig, pump_pwm: int) -> float | None:
    """Return the flow of all nozzles together, or None if a nozzle has no flow curve or `pump_pwm` is above it."""
    total_flow_l_min = 0.0
    for nozzle in rig.nozzles:
        if not nozzle.flow_curve or pump_pwm > nozzle.flow_curve[-1][0]:
            return None
        pwm_values, flows_l_min = zip(*nozzle.flow_curve, strict=True)
        total_flow_l_min += float(np.interp(pump_pwm, pwm_values, flows_l_min))
    return total_flow_l_min


def _save_tank_level(rig: Rig, initial_level: TankLevel, pump_pwm: int, open_time_s: float | None) -> None:
    """Store `initial_level` minus the volume released in `open_time_s`; unknown if that time or the flow is."""
    if rig.tank is None or initial_level.level_l is None:
        return
    flow_l_min = compute_total_flow_l_min(rig, pump_pwm)
    remaining_l = None
    if flow_l_min is not None and open_time_s is not None:
        remaining_l = max(min(initial_level.level_l, rig.tank.capacity_l) - flow_l_min * open_time_s / 60, 0.0)
    AircraftState().save_remaining_level(TankLevel(initial_level.statement_id, remaining_l))


def _find_blocking_reason(ground_session: GroundSession) -> str | None:
    """Return why the valve must stay closed, with the remedy, or None if it may open."""
    if ground_session.tracker.status.is_armed:
        return f"the aircraft is armed. {USAGE_HINT}"
    if AircraftState().is_stop_stored():
        return "spraying was stopped from the console. Release the stop there."
    for cause, hint in ground_session.session.get_problems(time.monotonic()):
        return f"{cause}. {hint}"
    for reason in BLOCKING_INTERLOCKS:
        if ground_session.is_interlock_active(reason):
            return f"{reason}. {USAGE_HINT}"
    return None
