"""Runs every preflight check, in order."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from edge.common.errors import InputError
from edge.config.rig import Rig
from edge.job.directory import JobDirectory
from edge.job.validation import validate_blanket_job, validate_rig_for_flight
from edge.perception.pipeline import Perception
from edge.preflight.aircraft import check_tank, check_wind, select_wind
from edge.preflight.autopilot import check_autopilot
from edge.preflight.camera import capture_camera_sample, check_camera
from edge.preflight.computer import check_disk, check_timing
from edge.preflight.envelope import check_track_visibility, report_margin
from edge.preflight.ground_session import GroundSession
from edge.preflight.job import check_job
from edge.preflight.mission import check_mission_field, check_mission_route, derive_flight_conditions
from edge.preflight.model import NO_MODEL_RESULT, check_model_scores, report_decision_span
from edge.preflight.result import FAIL, NOT_TESTED, PASS, CheckResult
from edge.runtime.aircraft_state import AircraftState
from edge.runtime.link import acquire_link_lock, create_session
from firmware_bridge.mission import MissionCommand
from firmware_bridge.session import Session
from models.errors import ModelError

MOUNT_NOT_TESTED = CheckResult(
    "mount", NOT_TESTED, "This check needs a flight. Fly one lane with --dry-run, then pass its record as --record."
)


@dataclass(frozen=True)
class PreflightOptions:
    load_perception: Callable[[], Perception] | None  # None for a blanket job without a model
    record_directory: Path
    job_directory: JobDirectory | None
    wind: tuple[float, float] | None  # speed in m/s, and the direction that it blows from in degrees
    has_red_card: bool
    mount_results: Iterable[CheckResult] | None  # computed from a flight record, which needs the ground tools


def run_preflight(rig: Rig, options: PreflightOptions) -> Iterator[CheckResult]:
    """Yield each result as soon as it is known. The valve is never opened."""
    job = options.job_directory.job if options.job_directory else None
    uses_camera = options.load_perception is not None
    if not uses_camera:
        validate_blanket_job(job)
    session = create_session(rig, dry_run=True)
    ground_session = GroundSession(rig, session)
    with acquire_link_lock(session):
        yield _check_rig(rig, uses_camera)
        if uses_camera:
            camera_sample = capture_camera_sample(rig)
            yield from check_camera(rig, camera_sample, options.has_red_card)
            yield from options.mount_results or [MOUNT_NOT_TESTED]
        yield from check_autopilot(rig, ground_session)
        session.transport.close()
    yield check_disk(rig, options.record_directory)

    aircraft_state = AircraftState()
    status = ground_session.tracker.status
    wind = select_wind(rig, aircraft_state, options.wind, [status.wind] if status.is_wind_known else [])
    yield check_wind(rig, wind)
    if rig.tank:
        yield check_tank(rig.tank, aircraft_state)

    is_camera_gated = job is None or job.spray != "everywhere"
    mission_items = _get_mission_items(rig, session)
    if job and "AUTO" in rig.spray.modes:
        yield check_mission_field(rig, job, mission_items)
        yield check_mission_route(rig, job, mission_items, status)
    conditions = derive_flight_conditions(
        rig, mission_items, session.parameter_check.default_speed_m_s, wind.velocity if wind else 0j
    )
    if wind is None:
        yield CheckResult("margin", NOT_TESTED, "It depends on the wind.")
        if uses_camera:
            yield CheckResult("camera view", NOT_TESTED, "It depends on the wind.")
    else:
        yield report_margin(rig, conditions)
        if is_camera_gated:
            yield check_track_visibility(rig, conditions)

    if options.load_perception is None:
        yield NO_MODEL_RESULT
        yield from check_job(rig, options.job_directory, (), status.origin)
        return
    try:
        perception = options.load_perception()
    except ModelError as error:
        yield CheckResult("models", FAIL, str(error))
        return
    grader_text = ", and a grader that passes its self-test" if perception.grader else ""
    yield CheckResult("models", PASS, f"A {perception.model.profile} model{grader_text}.")
    if is_camera_gated:
        yield check_model_scores(perception.model)
        yield report_decision_span(perception.model, conditions.speed_m_s, rig.camera.fps)
    yield from check_job(rig, options.job_directory, perception.grade_labels, status.origin)
    frame_ages_s = camera_sample.frame_ages_s or [rig.camera.latency_s]
    yield from check_timing(rig, perception, float(np.median(frame_ages_s)))


def _check_rig(rig: Rig, uses_camera: bool) -> CheckResult:
    try:
        validate_rig_for_flight(rig, uses_camera=uses_camera)
    except InputError as error:
        return CheckResult("rig", FAIL, str(error))
    return CheckResult("rig", PASS, "It has every setting that a flight requires, and no placeholders.")


def _get_mission_items(rig: Rig, session: Session) -> list[MissionCommand]:
    """Return the downloaded mission without home, or nothing if the rig does not spray in AUTO."""
    if "AUTO" not in rig.spray.modes:
        return []
    has_home_item = rig.valve.driver != "px4_actuator"  # ArduPilot stores home as item 0; PX4 does not.
    return session.parameter_check.mission_items[1:] if has_home_item else session.parameter_check.mission_items
