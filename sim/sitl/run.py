"""The `sitl` command's work: choose the rig, start an autopilot, and run the trials."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from calibration.geometry.geodesy import LocalFrame
from edge.common.errors import InputError
from edge.common.video import Video
from edge.config.rig import Rig, WindSettings
from edge.config.rig_file import load_rig
from edge.core.margins import POSITION_ERROR_SIGMAS
from firmware_bridge.address import parse_address
from firmware_bridge.driver import ValveDriver
from models.spray.serialization import load_classifier
from sim import demo
from sim.assets import SHIPPED_GRADER
from sim.sitl import ardupilot, fault_cases
from sim.sitl.fault_cases import SitlTrialResult
from sim.sitl.harness import SitlHarness, replace_rig_settings
from sim.sitl.server import AutopilotServer
from sim.world.autopilot.autopilot import HOME, Autopilot
from sim.world.autopilot.parameters import DEFAULT_VERSION
from sim.world.farm import LandCover
from sim.world.flight_renderer import Route, generate_lane_waypoints

FRAME_SIZE_PX = 640, 360
DEFAULT_HEIGHT_M = 5
HEIGHT_MARGIN_M = 0.5
SPRAYER_LIBRARY_DELAY_S = 0.5  # the middle of its range
SPRAYER_CAMERA_TILT_DEG = 25  # to see far enough ahead for that delay
SITE_CHANGE_DELAY_S = 3  # until the vehicle has passed the cells that were mapped from the previous site


@dataclass(frozen=True)
class RehearsalOptions:
    job_path: Path
    height_m: float | None  # None selects a height within the rig's range
    speed_m_s: float | None  # None selects the rig's cruise speed
    home_deg: tuple[float, float] | None
    max_sortie_count: int
    grader_path: Path | None = None  # None selects the shipped grader, if the job has rates by grade


@dataclass(frozen=True)
class SitlOptions:
    output_directory: Path
    ardupilot_binary: Path | None
    station_address: str | None  # of a SITL that is already running
    companion_address: str
    builtin_version: str | None
    rig_path: Path | None
    driver: ValveDriver | None
    model_path: Path | None
    profile: str
    video_path: Path | None
    lane_count: int
    repeat_count: int
    whole_job: bool
    rehearsal: RehearsalOptions | None = None


class AutopilotAddresses(NamedTuple):
    station: str
    companion: str


def run_trials(options: SitlOptions, log: Callable[[str], None]) -> Iterator[SitlTrialResult]:
    """Yield the result of each trial as it finishes."""
    if options.rehearsal:
        return _run_rehearsal(options, options.rehearsal, log)
    return _run_whole_job(options, log) if options.whole_job else _run_lanes_and_faults(options, log)


def _run_lanes_and_faults(options: SitlOptions, log: Callable[[str], None]) -> Iterator[SitlTrialResult]:
    rig = _build_rig(options)
    physical_nozzles = rig.nozzles
    if rig.valve.driver == ValveDriver.SPRAYER and not options.rig_path:
        open_delay_s = rig.nozzle.open_delay_s + SPRAYER_LIBRARY_DELAY_S
        rig = replace_rig_settings(
            rig, nozzle={"open_delay_s": open_delay_s}, camera={"tilt_deg": SPRAYER_CAMERA_TILT_DEG}
        )
    profile = load_classifier(options.model_path).profile if options.model_path else options.profile
    with ExitStack() as stack:
        addresses = _start_autopilot(options, stack, log)
        model_path = _get_or_train_model(options, profile)
        site = demo.make_farm_site(demo.TEST_FARM_SEED)
        route = Route(
            generate_lane_waypoints(site.size_m, demo.LANE_COUNT)[: 2 * options.lane_count], _select_height(rig)
        )
        harness = stack.enter_context(
            SitlHarness(rig, options.video_path or site, *addresses, options.output_directory)
        )
        harness.prepare_route(route)
        harness.start_fly(["--model", model_path])
        yield fault_cases.run_takeoff_trial(harness)
        yield fault_cases.run_lanes_trial(harness, route, site if profile == "field" else None, physical_nozzles)
        if harness.camera and profile == "field":
            harness.camera.set_site(demo.make_uniform_site(LandCover.CROP, demo.TEST_FARM_SEED))
            time.sleep(SITE_CHANGE_DELAY_S)
        if options.repeat_count:
            yield from fault_cases.run_fault_trials(harness, options.repeat_count)
        yield fault_cases.run_replay_trial(harness)


def _run_whole_job(options: SitlOptions, log: Callable[[str], None]) -> Iterator[SitlTrialResult]:
    from sim.sitl import whole_job

    if options.rig_path or options.driver or options.video_path or options.station_address:
        raise InputError(
            "--whole-job has its own rig, field and simulator. Omit --config, --driver, --video and --connect."
        )
    with ExitStack() as stack:
        addresses = _start_autopilot(options, stack, log)
        model_path = _get_or_train_model(options, "field")
        scenario = whole_job.create_scenario(FRAME_SIZE_PX)
        site = demo.make_uniform_site(LandCover.CROP, demo.TEST_FARM_SEED)
        harness = stack.enter_context(SitlHarness(scenario.rig, site, *addresses, options.output_directory))
        yield from whole_job.run_job_trials(harness, scenario, model_path)


def _run_rehearsal(
    options: SitlOptions, job_options: RehearsalOptions, log: Callable[[str], None]
) -> Iterator[SitlTrialResult]:
    if options.rig_path is None:
        raise InputError("--job is rehearsed with your rig. Pass it as --config.")
    if options.whole_job or options.driver or options.video_path or options.station_address:
        raise InputError(
            "--job starts its own simulator at the field. Omit --whole-job, --driver, --video and --connect."
        )
    rig = load_rig(options.rig_path)
    _validate_driver(rig)
    if rig.tank:  # the simulator measures no flow
        rig = replace_rig_settings(rig, tank={"meter": None})
    with ExitStack() as stack:
        if options.ardupilot_binary:  # before the planner's libraries can start a thread
            ardupilot.enter_network_namespace()
        from ground.jobs.planning.parameters import MissionParameters
        from sim.sitl import rehearsal

        parameters = MissionParameters(
            height_m=_select_height(rig) if job_options.height_m is None else job_options.height_m,
            speed_m_s=rig.spray.cruise_speed_m_s if job_options.speed_m_s is None else job_options.speed_m_s,
            home_deg=job_options.home_deg,
            avoids_downwind_buffers=True,
        )
        plan = rehearsal.plan_rehearsal(job_options.job_path, rig, parameters)
        # A GPS that reported a larger error than the rig's would widen the margins beyond the plan's.
        gps_accuracy_m = rig.spray.position_error_m / POSITION_ERROR_SIGMAS
        addresses = _start_autopilot(options, stack, log, LocalFrame(*plan.home_deg), gps_accuracy_m)
        grader_path = job_options.grader_path
        if plan.job.dose and plan.job.dose.by_grade:
            grader_path = grader_path or SHIPPED_GRADER
        uses_camera = plan.job.spray == "crop" or grader_path is not None
        model_options: list[object] = ["--model", _get_or_train_model(options, "field")] if uses_camera else []
        model_options += ["--grader", grader_path] if grader_path else []
        site = demo.make_uniform_site(LandCover.CROP, demo.TEST_FARM_SEED) if uses_camera else None
        harness = stack.enter_context(SitlHarness(rig, site, *addresses, options.output_directory))
        yield from rehearsal.run_rehearsal_trials(
            harness, job_options.job_path, plan, model_options, job_options.max_sortie_count, log
        )


def _validate_driver(rig: Rig) -> None:
    if rig.valve.driver == ValveDriver.PX4_ACTUATOR:
        raise InputError("`sitl` simulates ArduCopter, which has no px4_actuator driver. Choose another driver.")


def _get_or_train_model(options: SitlOptions, profile: str) -> Path:
    return options.model_path or demo.train_farm_models(demo.TRAINING_FARM_SEED, options.output_directory)[profile]


def _select_height(rig: Rig) -> float:
    """Return DEFAULT_HEIGHT_M if the rig can spray there, and otherwise the middle of its height range."""
    min_height_m, max_height_m = rig.spray.height_m
    if min_height_m + HEIGHT_MARGIN_M < DEFAULT_HEIGHT_M < max_height_m - HEIGHT_MARGIN_M:
        return DEFAULT_HEIGHT_M
    return (min_height_m + max_height_m) / 2


def _build_rig(options: SitlOptions) -> Rig:
    if options.rig_path:
        rig = load_rig(options.rig_path)
    else:
        rig = replace_rig_settings(demo.DEMO_RIG, camera={"size_px": FRAME_SIZE_PX}, nozzle={"relay": 1})
    if options.driver and options.rig_path:
        raise InputError("The rig in --config already sets the driver. Pass --config or --driver, not both.")
    _validate_driver(rig)
    if options.video_path:
        width_px, height_px = Video(options.video_path).size_px
        scale = min(rig.camera.size_px[0] / width_px, 1)
        rig = replace_rig_settings(rig, camera={"size_px": (round(width_px * scale), round(height_px * scale))})
    # These trials test the valve, in still air and with no liquid.
    rig = rig.model_copy(update={"tank": None, "droplets": None, "wind": WindSettings()})
    # A running SITL would need a reboot to gain a rangefinder. Its ground is level with home.
    spray_changes = {"height_from": "home"} if options.station_address else {}
    driver = options.driver or rig.valve.driver
    return replace_rig_settings(rig, nozzle={"driver": str(driver)}, spray=spray_changes, restarts={"count": 1000})


def _start_autopilot(
    options: SitlOptions,
    stack: ExitStack,
    log: Callable[[str], None],
    home: LocalFrame = HOME,
    gps_accuracy_m: float | None = None,
) -> AutopilotAddresses:
    if options.builtin_version and (options.station_address or options.ardupilot_binary):
        raise InputError("--builtin-version selects the built-in autopilot. Omit it, or --ardupilot and --connect.")
    if options.station_address:
        try:
            station_address = parse_address(options.station_address)
            companion_address = parse_address(options.companion_address)
        except ValueError as error:
            raise InputError(f"--connect and --companion: {error}.") from error
        addresses = AutopilotAddresses(str(station_address), str(companion_address))
        log(f"Autopilot: the SITL running at {options.station_address}")
    elif options.ardupilot_binary:
        directory = options.output_directory / "ardupilot"
        stack.enter_context(ardupilot.run_ardupilot(options.ardupilot_binary, directory, home, gps_accuracy_m))
        addresses = AutopilotAddresses(ardupilot.STATION_ADDRESS, ardupilot.COMPANION_ADDRESS)
        log(f"Autopilot: ArduCopter SITL, {options.ardupilot_binary}")
    else:
        version = options.builtin_version or DEFAULT_VERSION
        server = stack.enter_context(AutopilotServer(Autopilot(version=version, home=home)))
        addresses = AutopilotAddresses(server.station.address, server.companion.address)
        log(f"Autopilot: the built-in model of {version}, not ArduPilot. For ArduPilot, pass --ardupilot or --connect.")
    options.output_directory.mkdir(parents=True, exist_ok=True)
    return addresses
