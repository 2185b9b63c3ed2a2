"""`sprayline check`: options and printed output."""

import json
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from edge.common.errors import InputError
from sprayline.options import (
    GraderOption,
    InferenceBackend,
    InferenceBackendOption,
    JobOption,
    JsonOption,
    RecordDirectoryOption,
    RigOption,
    ThreadCountOption,
)

if TYPE_CHECKING:
    from edge.preflight.result import CheckResult


def run_check(
    config: RigOption,
    model: Annotated[Path | None, Option(help="The spray model that will fly. A blanket job needs none.")] = None,
    job: JobOption = None,
    wind: Annotated[
        tuple[float, float] | None,
        Option(
            metavar="SPEED FROM_DEG",
            help="Wind speed in m/s and the direction that it blows from, for this check only. "
            "Default: as stated with `sprayline wind`.",
        ),
    ] = None,
    out: RecordDirectoryOption = Path("records"),
    grader: GraderOption = None,
    backend: InferenceBackendOption = InferenceBackend.litert,
    threads: ThreadCountOption = 1,
    record_path: Annotated[
        Path | None, Option("--record", help="A flight record from which to check the camera's mount and colours.")
    ] = None,
    has_red_card: Annotated[
        bool, Option("--red-card", help="Check the colour channel order on a red card held at the image's centre.")
    ] = False,
    prime_s: Annotated[
        float | None,
        Option("--prime", min=0.5, max=10, metavar="SECONDS", help="Run no checks; open the valve to fill the lines."),
    ] = None,
    flush_s: Annotated[
        float | None,
        Option("--flush", min=0.5, max=60, metavar="SECONDS", help="Run no checks; open the valve to rinse the lines."),
    ] = None,
    pump_pwm: Annotated[
        int | None,
        Option(
            "--pump", min=800, max=2200, metavar="PWM", help="The pump's pulse width for --prime or --flush, in us."
        ),
    ] = None,
    speed_m_s: Annotated[
        float | None,
        Option("--speed", min=0.5, max=20, help="Run no checks; recommend the camera tilt for this speed in m/s."),
    ] = None,
    height_m: Annotated[
        float | None, Option("--height", min=1, max=120, help="The height above the crop in metres, for --speed.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Run the preflight checks: rig, camera, link, parameters, mission, wind, tank, models, disk and timing."""
    from edge.config.rig_file import load_rig
    from edge.job.directory import JobDirectory
    from edge.job.validation import validate_blanket_job
    from edge.perception.pipeline import load_perception
    from edge.preflight.envelope import FlightConditions, check_camera_tilt
    from edge.preflight.prime import prime_lines
    from edge.preflight.run import PreflightOptions, run_preflight
    from edge.runtime.aircraft_state import AircraftState, format_tank_level, validate_wind

    rig = load_rig(config)
    if wind:
        validate_wind(*wind)
    if speed_m_s is not None or height_m is not None:
        if speed_m_s is None or height_m is None:
            raise InputError("The camera tilt depends on the speed and the height. Pass both --speed and --height.")
        # The worst heading is used, so the wind's direction is irrelevant.
        conditions = FlightConditions(height_m, speed_m_s, complex(wind[0]) if wind else 0j)
        _print_results([check_camera_tilt(rig, conditions)], as_json)
        return
    open_duration_s = prime_s or flush_s
    if open_duration_s:
        confirmed_s = prime_lines(rig, open_duration_s, pump_pwm)
        print(f"The output was confirmed open for {confirmed_s:.1f} s, and is closed.")
        if rig.tank:
            print(f"Tank level: {format_tank_level(AircraftState().read_tank_level().level_l)}.")
        return
    job_directory = JobDirectory(job) if job else None
    if model is None:
        validate_blanket_job(job_directory.job if job_directory else None, has_grader=grader is not None)
    mount_results = None
    if record_path:
        from edge.recording.reader import FlightRecord
        from ground.rig_setup.mount_check import check_mount_from_record

        mount_results = check_mount_from_record(rig, FlightRecord(record_path))
    options = PreflightOptions(
        load_perception=partial(load_perception, model, grader, backend.value, threads) if model else None,
        record_directory=out,
        job_directory=job_directory,
        wind=wind,
        has_red_card=has_red_card,
        mount_results=mount_results,
    )
    _print_results(run_preflight(rig, options), as_json)


def _print_results(pending_results: Iterable["CheckResult"], as_json: bool) -> None:
    """Print each result as soon as it is known, and exit with status 1 if any failed."""
    from edge.preflight.result import FAIL

    results = []
    for result in pending_results:
        results.append(result)
        if not as_json:
            print(f"{result.status.value:12}{result.subject:24}{result.detail}", flush=True)
    if as_json:
        print(json.dumps([result.to_dict() for result in results], indent=1))
    if any(result.status is FAIL for result in results):
        raise Exit(1)
