"""Checks of the link, and of the autopilot's parameters, mission commands and telemetry."""

import errno
import time
from collections.abc import Iterator

from edge.config.rig import Rig
from edge.preflight.ground_session import TELEMETRY_SETTLING_S, GroundSession
from edge.preflight.mission import get_waypoints
from edge.preflight.mission_heights import check_mission_heights, read_autopilot_settings
from edge.preflight.result import FAIL, PASS, CheckResult
from edge.runtime.main import NO_ENABLE_SWITCH_ERROR
from firmware_bridge.driver import ValveDriver
from firmware_bridge.session import Session

# The interlocks that must be clear on the ground, each with its cause and remedy.
GROUND_INTERLOCK_MESSAGES = {
    "autopilot not answering": "It does not respond in time. Check the wire to its RX pin, and the signing key.",
    "pose too old": "There is no recent position. Wait outdoors for a GPS fix.",
    "no GPS fix": "The GPS has no 3D fix. Wait outdoors for one.",
    "EKF unhealthy": "The EKF has no valid position. Wait, and check the ground station's messages.",
    "radio lost": "There is no RC signal. Turn the transmitter on.",
    "output not reported": "It does not report the valve's output. Use ArduCopter 4.5 or later.",
    "no Lua watchdog": "The Lua watchdog is not running. Copy sprayline_watchdog.lua to APM/scripts and reboot.",
    "pump not following": "The pump's output does not follow its commands. Check pump.servo.",
    "flow not reported": "It does not report the flow meter. Set that BATTn_MONITOR to 11, and check tank.meter.",
}


def check_autopilot(rig: Rig, ground_session: GroundSession) -> Iterator[CheckResult]:
    """Run the link for a few seconds with the valve closed, and check what the autopilot reports."""
    session = ground_session.session
    if not ground_session.wait_for_heartbeat():
        yield CheckResult("link", FAIL, diagnose_missing_heartbeat(session))
        return
    yield CheckResult("link", PASS, f"Vehicle {session.system_id} on {session.transport.address}.")
    ground_session.run_link(TELEMETRY_SETTLING_S)
    ground_session.wait_for_download()
    yield from _check_parameters_and_mission(session)
    if "AUTO" in rig.spray.modes and rig.valve.driver != ValveDriver.PX4_ACTUATOR:
        yield from _check_heights(rig, ground_session)
    yield from _check_interlocks(ground_session)
    yield _check_stream_rates(session)
    yield _check_enable_switch(rig, ground_session.tracker.status.is_switch_on)


def _check_parameters_and_mission(session: Session) -> Iterator[CheckResult]:
    subject = "parameters and mission"
    problems = session.get_problems(time.monotonic())
    for cause, hint in problems:
        yield CheckResult(subject, FAIL, f"{cause}. {hint}")
    if not problems:
        item_count = len(session.parameter_check.mission_items)
        yield CheckResult(
            subject, PASS, f"No parameter, and none of {item_count} mission items, can hold the valve open."
        )


def _check_heights(rig: Rig, ground_session: GroundSession) -> Iterator[CheckResult]:
    items = ground_session.session.parameter_check.mission_items[1:]
    if get_waypoints(items):
        yield from check_mission_heights(rig, items, read_autopilot_settings(ground_session))


def _check_interlocks(ground_session: GroundSession) -> Iterator[CheckResult]:
    active_reasons = [reason for reason in GROUND_INTERLOCK_MESSAGES if ground_session.is_interlock_active(reason)]
    for reason in active_reasons:
        yield CheckResult("autopilot", FAIL, GROUND_INTERLOCK_MESSAGES[reason])
    if not active_reasons:
        yield CheckResult(
            "autopilot", PASS, "It responds, has a position and an RC signal, and reports the valve's output."
        )


def _check_stream_rates(session: Session) -> CheckResult:
    slow_streams = session.streams.slow_streams
    if not slow_streams:
        return CheckResult("telemetry", PASS, "All messages arrive at the requested rates.")
    if slow_streams == ["DISTANCE_SENSOR"]:
        hint = "Install a rangefinder, or set spray.height_from to home."
    else:
        hint = "Raise link.baud, or stop other clients from setting message rates on this port."
    return CheckResult("telemetry", FAIL, f"Missing or slow: {', '.join(slow_streams)}. {hint}")


def _check_enable_switch(rig: Rig, is_on: bool) -> CheckResult:
    if not rig.spray.enable_channel:
        return CheckResult("enable switch", FAIL, NO_ENABLE_SWITCH_ERROR)
    return CheckResult("enable switch", PASS, f"Channel {rig.spray.enable_channel} is {'on' if is_on else 'off'}.")


def diagnose_missing_heartbeat(session: Session) -> str:
    """Return the most likely cause, and its remedy, for a session that has received no heartbeat."""
    transport = session.transport
    address = transport.address
    open_errno = transport.error.errno if transport.error and not transport.descriptors else None
    if open_errno == errno.ENOENT:
        return (
            f"There is no port {address.host_or_device}. "
            "Check the cable and link.address, and that the UART is enabled."
        )
    if open_errno in (errno.EACCES, errno.EPERM):
        return f"No permission to use {address.host_or_device}. Add this user to the dialout group and log in again."
    if transport.error and not transport.bytes_read:
        cause = transport.error.strerror or transport.error
        return f"Cannot use {address}: {cause}. Check that it exists and that no other program uses it."
    if not transport.bytes_read:
        return f"Silence on {address}. Check power and that TX goes to RX, and set SERIALn_PROTOCOL to 2."
    if session.messages_read:
        return "MAVLink messages arrive, but not from this vehicle's autopilot. Check link.system_id."
    if session.codec.signing.reject_count:
        return "Its messages are not signed with our key. Check link.signing_key_file and the autopilot's signing."
    return (
        f"Bytes arrive but are not MAVLink: the wrong baud rate. Make link.baud ({transport.baud}) match SERIALn_BAUD."
    )
