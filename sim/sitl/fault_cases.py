"""The trials of the SITL test, in flight order. The valve's output is measured from the autopilot's own reports."""

import os
import signal
import time
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from typing_extensions import TypedDict

from edge.config.rig import Nozzle
from edge.recording.reader import FlightRecord
from edge.runtime.pilot_messages import get_pilot_text
from firmware_bridge.driver import ValveDriver
from firmware_bridge.framing import mavlink
from ground.reports.record_analysis import RecordAnalysis
from sim.sitl.harness import FIRST_WAYPOINT_SEQ, SitlHarness
from sim.sitl.lane_scoring import get_open_spans, score_nozzles
from sim.sitl.live_camera import CameraFault
from sim.sitl.worker import wait_until
from sim.world.camera import Site
from sim.world.flight_renderer import Route

MAX_CLOSE_DELAY_S = 0.4
MIN_ACCURACY = 0.95
MIN_SPRAYER_ACCURACY = 0.85  # ArduPilot's sprayer library opens at any time within a third of a second
LINK_FAILSAFE_TIMEOUT_S = 3
MISSION_REPORT_LATENCY_S = 0.25  # the harness learns of a new mission item up to this long after `fly` does
MAX_VOID_ATTEMPTS = 3


class SitlTrialJson(TypedDict):
    """One element of the list that `sprayline sitl --json` prints."""

    trial: str
    passed: bool
    measured: str


class SitlTrialResult(NamedTuple):
    trial: str
    passed: bool
    measured: str

    def to_json(self) -> SitlTrialJson:
        return {"trial": self.trial, "passed": self.passed, "measured": self.measured}


def run_takeoff_trial(harness: SitlHarness) -> SitlTrialResult:
    """The valve must stay closed on the ground and during the takeoff, with the enable switch on."""
    station = harness.station
    harness.cycle_switch()
    harness.start_mission()
    harness.validate_liftoff()
    has_taken_off = wait_until(lambda: station.mission_seq >= FIRST_WAYPOINT_SEQ, 60)
    takeoff_end_s = time.monotonic() - MISSION_REPORT_LATENCY_S
    opening_count = sum(opened_s < takeoff_end_s for opened_s in station.edges_s[::2])
    passed = has_taken_off and opening_count == 0
    return SitlTrialResult("closed on the ground and in takeoff", passed, f"{opening_count} openings")


def run_lanes_trial(
    harness: SitlHarness, route: Route, site: Site | None, nozzles: Sequence[Nozzle]
) -> SitlTrialResult:
    """Score the lanes against `site`. With no site or no simulated camera, the valve need only open twice.

    `nozzles` have the delays of the hydraulics alone, without the lead that the rig may add for the autopilot.
    """
    station = harness.station
    wait_until(lambda: station.mission_seq > FIRST_WAYPOINT_SEQ, 60)
    started_s = time.monotonic()
    length_m = np.abs(np.diff(route.waypoints_m)).sum()
    final_leg_seq = FIRST_WAYPOINT_SEQ + len(route.waypoints_m)
    is_complete = wait_until(lambda: station.mission_seq >= final_leg_seq, 60 + 3 * length_m / route.speed_m_s)
    spans_s = [get_open_spans(edges_s) for edges_s in station.nozzle_edges_s]
    if site is None or harness.camera is None:
        opening_count = max(map(len, spans_s))
        passed = is_complete and opening_count >= 2
        return SitlTrialResult("the picture toggles the valve", passed, f"{opening_count} openings")
    states = [(at_s, state) for at_s, state in list(harness.camera.states) if at_s > started_s]
    score = score_nozzles(site, harness.rig, nozzles, states, spans_s)
    min_accuracy = MIN_SPRAYER_ACCURACY if harness.rig.valve.driver == ValveDriver.SPRAYER else MIN_ACCURACY
    return SitlTrialResult(
        trial=f"lanes, balanced accuracy of {min_accuracy}",
        passed=is_complete and score.balanced_accuracy >= min_accuracy,
        measured=f"{score.balanced_accuracy:.3f}: crop {score.crop_covered:.3f}, non-crop {score.non_crop_sprayed:.3f}",
    )


def run_close_delay_trial(
    harness: SitlHarness,
    trial: str,
    repeat_count: int,
    inject_fault: Callable[[], float],
    recover: Callable[[float], bool],
) -> SitlTrialResult:
    """Inject a fault `repeat_count` times while spraying, and measure how long the valve takes to close.

    `inject_fault` returns the time of the fault. `recover` receives that time, ends the fault, and returns whether the
    pilot was notified and the valve stayed closed. An attempt is void, and is repeated, if another interlock had closed
    the valve just before the fault.
    """
    delays_s: list[float] = []
    void_count = 0
    while len(delays_s) < repeat_count:
        if not harness.wait_until_spraying(60):
            return SitlTrialResult(trial, False, f"it was not spraying for attempt {len(delays_s) + 1}")
        fault_s = inject_fault()
        delay_s = harness.measure_close_delay_s(fault_s)
        is_void = harness.station.was_closing_at(fault_s)
        has_recovered = recover(fault_s)
        if is_void:
            void_count += 1
            if void_count == MAX_VOID_ATTEMPTS:
                return SitlTrialResult(
                    trial, False, f"it closed before the fault {void_count} times: reduce the CPU load"
                )
            continue
        if not has_recovered:
            return SitlTrialResult(trial, False, "it did not tell the pilot why, or did not stay closed")
        delays_s.append(delay_s)
    measured = f"closed in {delays_s[0] * 1e3:.0f} ms"
    if repeat_count > 1:
        measured = f"closed in {min(delays_s) * 1e3:.0f} to {max(delays_s) * 1e3:.0f} ms in {repeat_count} tries"
    return SitlTrialResult(trial, max(delays_s) <= MAX_CLOSE_DELAY_S, measured)


def _wait_for_inhibit(harness: SitlHarness, reason: str, since_s: float) -> bool:
    """Return whether the pilot is sent the text of `reason`, and the valve is closed at that time."""
    expected_text = f" off: {get_pilot_text(reason)}"
    return (
        wait_until(lambda: harness.station.has_received_text(expected_text, since_s), 8)
        and not harness.station.is_valve_open
    )


def run_signal_trial(
    harness: SitlHarness, worker: str, signal_number: signal.Signals, repeat_count: int
) -> SitlTrialResult:
    """Send a signal to one of `fly`'s workers. After control restarts, the pilot must cycle the switch."""

    def send_signal() -> float:
        pid = harness.read_worker_pids()[worker]
        fault_s = time.monotonic()
        os.kill(pid, signal_number)
        return fault_s

    def recover_worker(fault_s: float) -> bool:
        if worker != "control":
            return wait_until(lambda: harness.station.has_received_text(" off: ", fault_s), 2)
        is_inhibited = _wait_for_inhibit(harness, "switch not cycled", fault_s)
        harness.cycle_switch()
        return is_inhibited

    trial = f"{signal_number.name} to {worker}"
    return run_close_delay_trial(harness, trial, repeat_count, send_signal, recover_worker)


def _run_interlock_trial(
    harness: SitlHarness, trial: str, reason: str, set_fault: Callable[[bool], None]
) -> SitlTrialResult:
    """`set_fault` starts or ends a fault that must close the valve for `reason`."""

    def start_fault() -> float:
        fault_s = time.monotonic()
        set_fault(True)
        return fault_s

    def end_fault(fault_s: float) -> bool:
        is_inhibited = _wait_for_inhibit(harness, reason, fault_s)
        set_fault(False)
        return is_inhibited

    return run_close_delay_trial(harness, trial, 1, start_fault, end_fault)


def run_link_failsafe_trial(harness: SitlHarness) -> SitlTrialResult:
    """Timed from the autopilot's failsafe, which would never occur if `fly` identified itself as a ground station."""
    station = harness.station
    station.set_parameters({"FS_GCS_TIMEOUT": LINK_FAILSAFE_TIMEOUT_S, "RC_OVERRIDE_TIME": 30, "FS_GCS_ENABLE": 1})

    def drop_link() -> float:
        station.is_link_down = True
        dropped_s = time.monotonic()
        wait_until(lambda: station.has_received_text("GCS Failsafe", dropped_s), 3 * LINK_FAILSAFE_TIMEOUT_S)
        return next((at_s for at_s, text in station.texts if at_s > dropped_s and "GCS Failsafe" in text), dropped_s)

    def restore_link(fault_s: float) -> bool:
        """Resume the mission too, so that a void attempt can be repeated."""
        is_inhibited = _wait_for_inhibit(harness, "failsafe", fault_s)
        station.is_link_down = False
        wait_until(lambda: station.latest_messages["HEARTBEAT"].system_status != mavlink.MAV_STATE_CRITICAL, 5)
        station.set_mode("AUTO")
        harness.cycle_switch()
        return is_inhibited

    return run_close_delay_trial(harness, "ground station link failsafe", 1, drop_link, restore_link)


def run_fault_trials(harness: SitlHarness, repeat_count: int) -> Iterator[SitlTrialResult]:
    """`repeat_count` applies to the signals."""
    station = harness.station

    def set_switch_fault(is_active: bool) -> None:
        station.set_switch(not is_active)

    def set_camera_fault(is_active: bool) -> None:
        assert harness.camera
        harness.camera.fault = CameraFault.REPEAT if is_active else None

    def set_mode_fault(is_active: bool) -> None:
        station.set_mode("RTL" if is_active else "AUTO")

    for worker in ("control", "capture", "perception"):
        for signal_number in (signal.SIGKILL, signal.SIGSTOP):
            yield run_signal_trial(harness, worker, signal_number, repeat_count)
    yield _run_interlock_trial(harness, "switch off", "switch off", set_switch_fault)
    if harness.camera:
        yield _run_interlock_trial(harness, "camera repeats a frame", "frame too old", set_camera_fault)
    yield _run_interlock_trial(harness, "RTL", "flight mode", set_mode_fault)
    yield run_link_failsafe_trial(harness)


def run_replay_trial(harness: SitlHarness) -> SitlTrialResult:
    """Stop `fly`. It must exit cleanly, and replaying each flight record must give the recorded decisions."""
    exit_status = harness.stop_fly()
    analyses = [
        RecordAnalysis(FlightRecord(path), replay_decisions=True)
        for path in sorted(harness.records_directory.glob("*.mcap"))
    ]
    for analysis in analyses:
        analysis.process_record()
    difference_count = sum(len(analysis.differences) for analysis in analyses)
    return SitlTrialResult(
        trial="records replay exactly",
        passed=exit_status == 0 and analyses[-1].record.is_complete and difference_count == 0,
        measured=f"{difference_count} differences in {len(analyses)} records",
    )
