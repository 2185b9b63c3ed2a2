"""The `benchmark` commands, which reproduce the figures in the manual."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from sprayline.commands.bench import parse_frame_size, print_live_result
from sprayline.commands.benchmark_jobs import benchmark_drift, benchmark_job_start, benchmark_wind_buffers
from sprayline.console import print_message

if TYPE_CHECKING:
    from sim.benchmarks.jobs import JobBatchStatistics

app = Typer(
    help="Reproduce a figure of the manual. To test a computer for flight, use `sprayline bench`.", no_args_is_help=True
)

DEFAULT_INPUT_SCALES = (1, 10)
MAX_FRAME_WIDTH_PX = 4096

RoundCountOption = Annotated[int, Option("--rounds", min=1, help="The number of interleaved timing rounds.")]
CacheDirectoryOption = Annotated[
    Path | None,
    Option("--keep", metavar="DIRECTORY", help="Cache the rendered flights and their model here, for later runs."),
]


class CommandWorkload(str, Enum):
    LEARNING = "learning"
    FLIGHT = "flight"
    JOB = "job"
    OBSTACLES = "obstacles"
    TRIAL = "trial"


class BoomPresetName(str, Enum):
    WIDE = "wide"
    NARROW = "narrow"


@app.command("loop")
def benchmark_loop(
    peer_name: Annotated[
        str | None,
        Option("--peer", metavar="MODULE:FUNCTION", help="Also time this function of a BGR frame, from PYTHONPATH."),
    ] = None,
    flight_directory: Annotated[
        Path | None, Option("--flight", help="A directory like the demo's flight/. Default: nine simulated flights.")
    ] = None,
    model_path: Annotated[
        Path | None, Option("--model", help="The field model. Default: one trained on the simulated farm.")
    ] = None,
    width_px: Annotated[
        int | None,
        Option(
            "--width",
            min=64,
            max=MAX_FRAME_WIDTH_PX,
            help="Resize --flight to this even width in pixels, or select the simulated flights of this width.",
        ),
    ] = None,
    replay_count: Annotated[
        int, Option("--replays", min=0, help="The number of rounds of `sprayline replay` against decoding alone.")
    ] = 0,
    cache_directory: CacheDirectoryOption = None,
) -> None:
    """Time the field loop for each camera frame.

    Prints one line of JSON for each flight.
    """
    from sim.benchmarks import loop
    from sim.benchmarks.flights import get_or_train_farm_model

    loop.limit_to_one_thread()
    peer = loop.import_peer_function(peer_name) if peer_name else None
    with _open_cache_directory(cache_directory) as directory:
        if flight_directory:
            flights = iter([loop.load_flight_at_width(flight_directory, width_px, directory)])
        else:
            flights = loop.iter_simulated_flights(width_px, directory)
        for name, flight in flights:
            model_path = model_path or get_or_train_farm_model(directory)
            loop_timing = loop.measure_loop(flight, model_path, peer)
            replay_timing = loop.measure_replay_command(flight, model_path, replay_count) if replay_count else None
            print(json.dumps({"flight": name, **loop_timing, **(replay_timing or {})}), flush=True)


@app.command("jobs")
def benchmark_jobs(
    job_count: Annotated[int, Option("--jobs", min=1, help="The number of jobs.")] = 100,
    first_seed: Annotated[int, Option(min=0, help="The random seed of the first job.")] = 100,
    boom_preset: Annotated[
        BoomPresetName, Option("--kit", help="The boom: wide has 0.9 m between nozzles, and narrow has 0.5 m.")
    ] = BoomPresetName.WIDE,
) -> None:
    """Fly simulated jobs, and score where the liquid landed."""
    from sim.benchmarks.jobs import compute_batch_statistics, run_seeded_jobs

    outcomes = []
    for scenario, outcome in run_seeded_jobs(range(first_seed, first_seed + job_count), boom_preset.value):
        conditions = f"{scenario.speed_m_s:.1f} m/s, wind {abs(scenario.wind_m_s):.1f} m/s"
        print(f"{scenario.seed}: {conditions}, {outcome}", flush=True)
        outcomes.append(outcome)
    _print_job_statistics(compute_batch_statistics(outcomes))


app.command("wind-buffers")(benchmark_wind_buffers)
app.command("drift")(benchmark_drift)
app.command("job-start")(benchmark_job_start)


@app.command("big-field")
def benchmark_big_field(
    duration_h: Annotated[float, Option("--hours", min=0.01, max=24, help="The simulated spraying time.")] = 8,
    area_ha: Annotated[float, Option("--hectares", min=1, max=400, help="The area of the large field.")] = 100,
    vertex_count: Annotated[
        int, Option("--vertices", min=4, max=100_000, help="The number of vertices in its boundary.")
    ] = 10_000,
    round_count: RoundCountOption = 300,
    live_duration_s: Annotated[
        int, Option("--live", min=0, max=100, metavar="SECONDS", help="The time to measure `fly` for. 0 skips it.")
    ] = 30,
    frame_size: Annotated[str, Option("--size", metavar="WxH", help="The frame size for `fly`.")] = "1920x1080",
) -> None:
    """Measure how the runtime scales to a large job.

    Times the control step on small fields and a large one, sprays the large one for --hours, and then runs `fly` on
    that coverage, along an untreated lane.
    """
    from sim.assets import SHIPPED_GRADER
    from sim.benchmarks import big_field
    from sim.benchmarks.live import run_live_benchmark
    from sim.scenarios.scenario import write_job

    frame_size_px = parse_frame_size(frame_size)
    size = big_field.JobSize(area_ha, vertex_count, nozzle_count=8)
    with TemporaryDirectory() as directory:
        sizes = (*big_field.BASELINE_JOB_SIZES, size)
        for timing in big_field.compare_control_steps(sizes, round_count, Path(directory)):
            print(
                f"{timing.job_size}: median {timing.median_ms:.3f} ms, mean {timing.mean_ms:.3f} ms, "
                f"p99 {timing.p99_ms:.3f} ms",
                flush=True,
            )
        scenario = big_field.build_square_scenario(size)
        job_directory = write_job(scenario, Path(directory, "endurance"))
        for sample in big_field.run_endurance_sortie(scenario, job_directory, duration_h):
            print(
                f"After {sample.elapsed_h:.2f} h: step {sample.median_step_ms:.3f} ms, "
                f"{sample.resident_mb:.0f} MB resident, journal {sample.journal_mb:.0f} MB, "
                f"record without images {sample.record_mb:.0f} MB",
                flush=True,
            )
        if not live_duration_s:
            return
        result = run_live_benchmark(
            frame_size_px,
            SHIPPED_GRADER,
            live_duration_s,
            log=print_message,
            rig=scenario.rig,
            route=big_field.plan_untreated_route(scenario, job_directory),
            fly_options=["--job", str(job_directory.path)],
        )
    print_live_result(result, title=f"`fly` on that job, at {frame_size}")
    print(f"Seconds by reason: {json.dumps(result['seconds_by_reason'])}")


@app.command("console")
def benchmark_console(
    phase_s: Annotated[int, Option("--seconds", min=2, max=100, help="The duration of each of five phases.")] = 20,
    frame_size: Annotated[str, Option("--size", metavar="WxH", help="The frame size for `fly`.")] = "1920x1080",
) -> None:
    """Measure the console beside a spraying `fly`.

    Prints one line of JSON for each phase: idle, viewed, with slow clients, frozen and killed.
    """
    from sim.benchmarks.console import run_console_benchmark

    for result in run_console_benchmark(parse_frame_size(frame_size), phase_s, print_message):
        print(json.dumps(result))


@app.command("commands")
def benchmark_commands(
    workloads: Annotated[
        list[CommandWorkload] | None,
        Argument(metavar="[WORKLOAD]...", help="Any of learning, flight, job, obstacles and trial. Default: all."),
    ] = None,
    scales: Annotated[
        list[int] | None,
        Option("--scale", min=1, help="A multiplier of the input's size. May be repeated. Default: 1 and 10."),
    ] = None,
    cache_directory: CacheDirectoryOption = None,
) -> None:
    """Measure the CPU time and peak memory of ground commands.

    The input is simulated, and start-up is included.
    """
    from sim.benchmarks.commands import measure_workload

    print(f"{'Command':16}{'Input':28}{'CPU s':>7}{'Wall s':>8}{'Peak MB':>9}")
    with _open_cache_directory(cache_directory) as directory:
        for workload in workloads or CommandWorkload:
            for scale in scales or DEFAULT_INPUT_SCALES:
                for invocation, usage in measure_workload(workload.value, scale, directory):
                    label = f"{invocation.command:16}{invocation.input_description:28}"
                    print(f"{label}{usage.cpu_s:7.1f}{usage.wall_s:8.1f}{usage.peak_mb:9.0f}", flush=True)


@app.command("fast-flight")
def benchmark_fast_flight(
    speed_m_s: Annotated[float, Option("--speed", min=1, max=12, help="The flight speed in m/s.")] = 10,
    height_m: Annotated[float, Option("--height", min=2.5, max=15, help="The height in metres.")] = 3,
    wind: Annotated[
        tuple[float, float], Option(metavar="SPEED FROM_DEG", help="Wind speed in m/s, and where it blows from.")
    ] = (0, 0),
    cache_directory: CacheDirectoryOption = None,
) -> None:
    """Score a rendered flight with the camera tilt that `check` recommends."""
    from edge.core.wind import wind_to_vector
    from edge.preflight.envelope import FlightConditions
    from edge.runtime.aircraft_state import validate_wind
    from sim.benchmarks.fast_flight import measure_fast_flight

    validate_wind(*wind)
    conditions = FlightConditions(height_m, speed_m_s, wind_to_vector(*wind))
    with _open_cache_directory(cache_directory) as directory, TemporaryDirectory() as output_directory:
        print(json.dumps(measure_fast_flight(conditions, directory, Path(output_directory))))


@app.command("replay-memory")
def benchmark_replay_memory(
    duration_min: Annotated[int, Option("--minutes", min=1, max=600, help="The duration of the long flight.")] = 60,
    uses_dataflash: Annotated[bool, Option("--dataflash", help="Replay a .BIN log, and not a .tlog.")] = False,
    cache_directory: CacheDirectoryOption = None,
) -> None:
    """Compare the peak memory of a long replay with that of a minute's.

    Prints one line of JSON for each replay.
    """
    from sim.benchmarks.replay_memory import compare_replay_memory

    with _open_cache_directory(cache_directory) as directory:
        for result in compare_replay_memory(duration_min * 60, uses_dataflash, directory):
            print(json.dumps(result), flush=True)


@app.command("startup")
def benchmark_startup(round_count: RoundCountOption = 21) -> None:
    """Time --help against importing numpy and OpenCV."""
    from sim.benchmarks.startup import compare_startup

    print(json.dumps(compare_startup(round_count)))


@app.command("logs")
def benchmark_logs(
    log_paths: Annotated[
        list[Path] | None,
        Argument(metavar="[LOG]...", help="Telemetry or DataFlash logs. Default: a simulated log in each format."),
    ] = None,
    duration_s: Annotated[int, Option("--seconds", min=20, help="The duration of the simulated logs.")] = 3600,
    round_count: RoundCountOption = 3,
) -> None:
    """Time loading an autopilot log, against pymavlink.

    Prints one line of JSON for each log.
    """
    from sim.benchmarks.logs import compare_log_loaders, write_simulated_logs

    with TemporaryDirectory() as directory:
        for path in log_paths or write_simulated_logs(Path(directory), duration_s):
            print(json.dumps(compare_log_loaders(path, round_count)), flush=True)


@app.command("season")
def benchmark_season(
    flight_count: Annotated[int, Option("--flights", min=1, help="The number of flights.")] = 8,
    lane_count: Annotated[int, Option("--lanes", min=1, max=4, help="The number of lanes in each flight.")] = 3,
    width_px: Annotated[
        int, Option("--width", min=128, max=MAX_FRAME_WIDTH_PX, help="The width of the 16:9 video, in pixels.")
    ] = 640,
    round_count: RoundCountOption = 3,
) -> None:
    """Time `sprayline season` on two workers against one.

    The result is valid only on a computer with two idle cores.
    """
    from sim.benchmarks.season import compare_worker_counts

    comparison = compare_worker_counts(
        flight_count=flight_count,
        lane_count=lane_count,
        size_px=(width_px, width_px * 9 // 16),
        round_count=round_count,
    )
    print(json.dumps(comparison))


@app.command("grader")
def benchmark_graders(
    model_paths: Annotated[list[Path], Argument(metavar="MODEL...", help="Graders from `sprayline export`.")],
    round_count: RoundCountOption = 300,
) -> None:
    """Time graders on each installed int8 runtime.

    Prints the median CPU milliseconds as JSON.
    """
    from sim.benchmarks.grader import compare_grader_files

    print(json.dumps(compare_grader_files(model_paths, round_count), indent=1))


@app.command("segmenter-speed")
def benchmark_segmenter_speed(
    model_paths: Annotated[list[Path], Argument(metavar="MODEL...", help="Trained or exported segmenters.")],
    round_count: RoundCountOption = 9,
) -> None:
    """Time segmenters on the same images.

    This needs the train extra.
    """
    from sim.benchmarks.segmenter import compare_segmenter_speeds

    for timing in compare_segmenter_speeds(model_paths, round_count):
        print(
            f"{timing.side_px} px, {timing.model_path.name}: {timing.median_ms:.1f} ms, "
            f"{timing.speed_up:.1f} times the speed of the first model"
        )


@app.command("segmenter-memory")
def benchmark_segmenter_memory(
    model_path: Annotated[Path, Argument(metavar="MODEL", help="A segmenter from `sprayline export`.")],
    sides_px: Annotated[list[int], Argument(metavar="PIXELS...", min=256, help="The side of each square orthomosaic.")],
) -> None:
    """Measure the memory of `predict` on large mosaics."""
    from sim.benchmarks.segmenter import measure_mosaic_prediction

    for side_px in sides_px:
        usage = measure_mosaic_prediction(model_path, side_px)
        print(f"{side_px} px: {usage.peak_mb:.0f} MB, {usage.cpu_s:.0f} s of CPU", flush=True)


@contextmanager
def _open_cache_directory(requested_directory: Path | None) -> Iterator[Path]:
    """Yield `requested_directory`, or a temporary directory if it is None."""
    with TemporaryDirectory() as temporary_directory:
        yield requested_directory or Path(temporary_directory)


def _print_job_statistics(statistics: "JobBatchStatistics") -> None:
    from ground.jobs.dose_forecast import TARGET_ACCURATE_FRACTION

    print(f"Sorties ended: {json.dumps(statistics.sortie_end_counts)}")
    print(f"Drops outside: {statistics.outside_drop_count}; nearest {statistics.min_clearance_m:.2f} m")
    print(
        f"Within 10%: {statistics.accurate_fraction:.1%} of the ground; "
        f"worst job {statistics.min_accurate_fraction:.1%}; "
        f"{statistics.on_target_job_count} of {statistics.job_count} jobs reach {TARGET_ACCURATE_FRACTION:.0%}"
    )
    print(f"Dosed twice: {statistics.mean_overlap_fraction:.2%}; worst job {statistics.max_overlap_fraction:.2%}")
    print(f"Allowed ground treated: {statistics.mean_treated_fraction:.1%}")
    print(
        f"Forecast less simulated: {statistics.forecast_bias:+.1%} on average; "
        f"at most {statistics.max_forecast_error:.1%}"
    )
