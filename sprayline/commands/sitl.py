"""`sprayline sitl`: fly a mission on a simulated autopilot, and inject faults."""

import json
from enum import Enum
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from edge.common.errors import InputError
from firmware_bridge.driver import ValveDriver
from sprayline.console import print_message
from sprayline.options import JsonOption, NewOutputDirectoryOption, Profile


class ArduPilotDriver(str, Enum):
    """The members of ValveDriver that ArduCopter supports."""

    SERVO_LEASE = "servo_lease"
    SERVO = "servo"
    RELAY = "relay"
    SPRAYER = "sprayer"


class BuiltinVersion(str, Enum):
    V4_6 = "4.6"
    V4_7 = "4.7"


def run_sitl(
    ardupilot: Annotated[
        Path | None, Option(envvar="ARDUPILOT_SITL", help="The arducopter SITL binary to start.")
    ] = None,
    connect: Annotated[str | None, Option(help="The address of a running SITL, such as tcp:127.0.0.1:5760.")] = None,
    companion: Annotated[
        str, Option(help="With --connect: the address of a second port of that SITL, for `fly`.")
    ] = "tcp:127.0.0.1:5762",
    builtin_version: Annotated[
        BuiltinVersion | None, Option(help="The ArduCopter release that the built-in autopilot models. Default: 4.7.")
    ] = None,
    config: Annotated[
        Path | None, Option(metavar="RIG", help="The rig to test. Its camera source and link are replaced.")
    ] = None,
    driver: Annotated[ArduPilotDriver | None, Option(help="The valve driver of the default rig.")] = None,
    model: Annotated[Path | None, Option(help="The spray model. Default: one trained on a simulated farm.")] = None,
    profile: Annotated[Profile, Option(help="The profile of the default model.")] = Profile.field,
    video: Annotated[Path | None, Option(help="A video to play in a loop instead of the simulated field.")] = None,
    lanes: Annotated[int, Option(min=1, max=4, help="The number of lanes in the accuracy trial.")] = 2,
    repeats: Annotated[
        int, Option(min=0, max=50, help="How many times each process is killed and stopped. 0 skips all faults.")
    ] = 1,
    whole_job: Annotated[bool, Option("--whole-job", help="Fly a simulated spray job with a boom instead.")] = False,
    job_path: Annotated[
        Path | None,
        Option("--job", metavar="JOB", help="Rehearse a copy of this job with the rig in --config instead."),
    ] = None,
    height_m: Annotated[
        float | None, Option("--height", metavar="METRES", help="With --job. Default: 5, if the rig can spray there.")
    ] = None,
    speed_m_s: Annotated[
        float | None, Option("--speed", metavar="M/S", help="With --job. Default: the rig's cruise speed.")
    ] = None,
    home_deg: Annotated[
        tuple[float, float] | None,
        Option("--home", metavar="LAT LON", help="With --job: the take-off position. Default: at the first lane."),
    ] = None,
    max_sortie_count: Annotated[int, Option("--sorties", min=1, help="With --job: the most sorties to fly.")] = 3,
    grader_path: Annotated[
        Path | None,
        Option("--grader", help="With --job: the nitrogen grader for rate.by_grade. Default: the simulator's."),
    ] = None,
    out: NewOutputDirectoryOption = None,
    as_json: JsonOption = False,
) -> None:
    """Fly a mission on a simulated autopilot, and inject faults. The exit status is 1 if a trial fails."""
    from edge.common.output_files import select_new_directory
    from sim.sitl.run import RehearsalOptions, SitlOptions, run_trials

    if job_path is None and (height_m, speed_m_s, home_deg, grader_path) != (None, None, None, None):
        raise InputError("--height, --speed, --home and --grader apply to a rehearsal. Pass --job, or omit them.")
    rehearsal = None
    if job_path:
        rehearsal = RehearsalOptions(job_path, height_m, speed_m_s, home_deg, max_sortie_count, grader_path)
    options = SitlOptions(
        output_directory=select_new_directory(out, "sitl"),
        ardupilot_binary=ardupilot,
        station_address=connect,
        companion_address=companion,
        builtin_version=builtin_version.value if builtin_version else None,
        rig_path=config,
        driver=ValveDriver(driver.value) if driver else None,
        model_path=model,
        profile=profile.value,
        video_path=video,
        lane_count=lanes,
        repeat_count=repeats,
        whole_job=whole_job,
        rehearsal=rehearsal,
    )
    results = []
    for result in run_trials(options, print_message if as_json else print):
        results.append(result)
        if not as_json:
            print(f"{'PASS' if result.passed else 'FAIL'}  {result.trial:38}{result.measured}", flush=True)
    if as_json:
        print(json.dumps([result.to_json() for result in results], indent=1))
    else:
        print(f"Records: {options.output_directory}")
    raise Exit(0 if all(result.passed for result in results) else 1)
