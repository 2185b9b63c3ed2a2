"""The `bench` command, which tests whether this computer is fast enough for a rig."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from edge.common.errors import InputError
from sprayline.console import print_message, print_table
from sprayline.options import MAX_THREAD_COUNT, InferenceBackend, JsonOption

if TYPE_CHECKING:
    from edge.config.rig import Rig
    from sim.benchmarks.grader import GraderComparison
    from sim.benchmarks.live import LiveBenchmarkResult
    from sim.benchmarks.suite import BenchmarkOptions, BenchmarkSuiteResult

LATENCY_KEYS = ("p50_ms", "p99_ms", "worst_ms")
MIN_FRAME_SIDE_PX = 64
MAX_FRAME_SIDE_PX = 4096


def run_bench(
    rig_path: Annotated[
        Path | None, Option("--config", metavar="RIG", help="The rig whose timing is checked. Default: the demo's.")
    ] = None,
    frame_size: Annotated[
        str | None, Option("--size", metavar="WxH", help="The camera's frame size in pixels. Default: the rig's.")
    ] = None,
    model_path: Annotated[
        Path | None, Option("--model", help="The spray model to check. Default: one trained on the simulated farm.")
    ] = None,
    grader_path: Annotated[
        Path | None, Option("--grader", help="The grader to time. Default: the simulator's.")
    ] = None,
    backends: Annotated[
        list[InferenceBackend] | None,
        Option(
            "--backend",
            case_sensitive=False,
            help="A grader backend to time, which must load. May be repeated. Default: all that load.",
        ),
    ] = None,
    thread_counts: Annotated[
        list[int] | None,
        Option(
            "--threads",
            min=1,
            max=MAX_THREAD_COUNT,
            help="A grader thread count to time. May be repeated. Default: 1, 2 and 4, up to the number of cores.",
        ),
    ] = None,
    live_duration_s: Annotated[
        float | None,
        Option("--live", min=3, max=4000, metavar="SECONDS", help="Instead, run `fly` in the simulator, in real time."),
    ] = None,
    time_features: Annotated[bool, Option("--features", help="Instead, time the plot features.")] = False,
    time_teaching: Annotated[bool, Option("--teach", help="Instead, time and score teaching with a brush.")] = False,
    flight_directory: Annotated[
        Path | None,
        Option("--flight", help="Instead, time the loop on a directory like the demo's flight/. Requires --model."),
    ] = None,
    peer_name: Annotated[
        str | None,
        Option("--peer", metavar="MODULE:FUNCTION", help="With --flight, also time this function of a BGR frame."),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Measure this computer's latency, CPU and memory, recommend settings, and check that it is fast enough."""
    if flight_directory or peer_name:
        if not (flight_directory and model_path):
            raise InputError("Timing a flight requires its directory and a spray model. Pass --flight and --model.")
        if rig_path or grader_path or backends or thread_counts or live_duration_s or time_features or time_teaching:
            raise InputError(
                "--flight uses the flight's rig, the simulator's grader and one thread. "
                "Pass only --model, --peer, --size and --json with it."
            )
        _run_flight_benchmark(flight_directory, model_path, peer_name, frame_size, as_json)
        return
    if time_teaching:
        _run_teaching_benchmark(as_json)
        return
    if time_features:
        _run_feature_benchmark(as_json)
        return
    from sim.assets import SHIPPED_GRADER
    from sim.benchmarks.suite import BenchmarkOptions, run_benchmark_suite

    if live_duration_s and model_path:
        raise InputError("--live flies over the simulated farm, with a model trained there. Omit --model.")
    options = BenchmarkOptions(
        rig=_load_rig_at_size(rig_path, frame_size),
        grader_path=grader_path or SHIPPED_GRADER,
        model_path=model_path,
        backends=[backend.value for backend in backends or ()],
        thread_counts=thread_counts or (),
    )
    if live_duration_s:
        _run_live_benchmark(options, live_duration_s, as_json)
        return
    result = run_benchmark_suite(options, log=print_message)
    if as_json:
        print(json.dumps(result, indent=1))
        return
    _print_suite_timings(result)
    _print_recommendation(result, rig_path.name if rig_path else "the demo's rig (pass yours with --config)")


def _load_rig_at_size(rig_path: Path | None, frame_size: str | None) -> "Rig":
    from edge.config.rig_file import load_rig
    from sim.demo import DEMO_RIG

    rig = load_rig(rig_path) if rig_path else DEMO_RIG
    if frame_size is None:
        return rig
    size_px = parse_frame_size(frame_size)
    rig.camera.build_camera(*size_px)  # raises InputError if the lens was calibrated at another aspect ratio
    return rig.model_copy(update={"camera": rig.camera.model_copy(update={"size_px": size_px})})


def parse_frame_size(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d{2,4})x(\d{2,4})", text.lower())
    if not match or not all(MIN_FRAME_SIDE_PX <= int(side) <= MAX_FRAME_SIDE_PX for side in match.groups()):
        raise InputError(
            f"--size is {text}. Pass a width and height of {MIN_FRAME_SIDE_PX} to {MAX_FRAME_SIDE_PX} pixels, "
            "such as 1920x1080."
        )
    return int(match[1]), int(match[2])


def _run_flight_benchmark(
    flight_directory: Path, model_path: Path, peer_name: str | None, frame_size: str | None, as_json: bool
) -> None:
    from sim.benchmarks.loop import measure_flight_loop

    width_px = parse_frame_size(frame_size)[0] if frame_size else None
    timing = measure_flight_loop(flight_directory, model_path, peer_name, width_px)
    if as_json:
        print(json.dumps(timing, indent=1))
        return
    print(f"{timing['frames']} frames, {timing['examined']} classified, {timing['graded']} graded")
    print(f"CPU time per frame: mean {timing['mean_ms']:.2f} ms, p99 {timing['p99_ms']:.2f} ms")
    if peer_name:
        print(f"{peer_name}: mean {timing['peer_mean_ms']:.2f} ms, p50 {timing['peer_p50_ms']:.2f} ms")
        print(f"Peer mean / Sprayline mean: {timing['peer_over_ours']:.2f}")


def _run_live_benchmark(options: "BenchmarkOptions", duration_s: float, as_json: bool) -> None:
    from sim.benchmarks.backends import compare_backends
    from sim.benchmarks.live import run_live_benchmark

    comparison = compare_backends(options.grader_path, options.backends, options.thread_counts)
    fly_options = comparison["recommended"]["options"].split()
    result = run_live_benchmark(
        options.rig.camera.size_px, options.grader_path, duration_s, log=print_message, fly_options=fly_options
    )
    if as_json:
        print(json.dumps(result, indent=1))
    else:
        print_live_result(result, title=f"Live, {result['options']}")


def _run_teaching_benchmark(as_json: bool) -> None:
    from sim.benchmarks.teaching import run_teaching_benchmark

    result = run_teaching_benchmark()
    if as_json:
        print(json.dumps(result, indent=1))
        return
    print(
        f"Stroke to preview: {result['preview_p50_s']} s of CPU at the median, {result['preview_worst_s']} s at worst."
    )
    print(
        f"Balanced accuracy on another simulated farm: {result['painted_balanced_accuracy']:.3f} from "
        f"{result['strokes']} strokes, {result['full_mask_balanced_accuracy']:.3f} from the full mask."
    )


def _run_feature_benchmark(as_json: bool) -> None:
    from sim.benchmarks.features import compare_features

    timings = compare_features()
    if as_json:
        print(json.dumps(timings, indent=1))
        return
    rows = [
        (
            f"{size}, {baseline}",
            f"{timing['rival_ms']:.2f}",
            f"{timing['sprayline_ms']:.2f}",
            f"{timing['speed_up']:.2f}",
        )
        for size, timings_by_baseline in timings.items()
        for baseline, timing in timings_by_baseline.items()
    ]
    print_table([("74 features of a simulated plot", "baseline ms", "Sprayline ms", "speed-up"), *rows])


def print_live_result(result: "LiveBenchmarkResult", title: str) -> None:
    _print_latency_table(title, result["stages"])
    graded_count = sum(result["grades"].values())
    print(f"{result['frames']} frames, {result['frames_classified']} classified, {graded_count} graded")
    missed_deadlines = ", ".join(f"{count} {name.replace('_', ' ')}" for name, count in result["missed"].items())
    print(f"Deadlines: {missed_deadlines}")
    pss_mb = result["pss_mb"]
    print(f"All processes: {pss_mb[0]} MB at the start, {max(pss_mb)} at peak, {pss_mb[-1]} at the end (PSS)")
    print(f"CPU: {result['cpu_share_of_one_core']:.0%} of a core. Record: {result['record_mb']} MB")


def _print_recommendation(result: "BenchmarkSuiteResult", rig_name: str) -> None:
    comparison = result["backends"]
    rows = [
        (
            timing["backend"],
            timing["numbers"],
            timing["threads"],
            f"{timing['p50_ms']:.3f}",
            f"{timing['worst_ms']:.3f}",
        )
        for timing in comparison["settings"]
    ]
    print()
    print_table([(f"Grader, on {comparison['cores']} cores", "type", "threads", "p50 ms", "worst ms"), *rows])
    for backend, reason in comparison["unavailable"].items():
        print(f"Not timed, {backend}: {reason}")
    print(f"\nRecommended for fly, check and replay: {comparison['recommended']['options']}")
    print(f"This computer {'keeps' if result['keeps_up'] else 'DOES NOT keep'} up with {rig_name}.")
    for check_result in result["findings"]:
        print(f"  {check_result['detail']}")


def _print_suite_timings(result: "BenchmarkSuiteResult") -> None:
    width_px, height_px = result["size_px"]
    print(f"{result['machine']}; simulated flight at {width_px}x{height_px}")
    for profile, measurement in result["loop"].items():
        _print_latency_table(f"Loop, {profile} profile", measurement["stages"])
        print(
            f"Whole replay: {measurement['cpu_ms_per_frame']:.2f} ms of CPU a frame, "
            f"{measurement['cpu_share_of_one_core']:.1%} of a core, {measurement['peak_memory_mb']} MB at peak"
        )
    for pixel_format, comparison in result["paper_decision"].items():
        latencies = {"sprayline": comparison["sprayline"], "literal": comparison["literal"]}
        _print_latency_table(f"Paper's decision, {pixel_format}", latencies)
        print(f"{comparison['speed_up']:.1f}x faster; the same class on {comparison['same_class']:.1%} of frames")
    if result["grader"]:
        _print_grader_table(result["grader"])


def _print_latency_table(title: str, latencies_by_stage: Mapping[str, Mapping[str, float]]) -> None:
    rows = [
        (stage, latency["count"], *(f"{latency[key]:.3f}" for key in LATENCY_KEYS))
        for stage, latency in latencies_by_stage.items()
    ]
    print()
    print_table([(title, "runs", "p50 ms", "p99 ms", "worst ms"), *rows])


def _print_grader_table(comparison: "GraderComparison") -> None:
    speed_ups = comparison["speed_up"]
    sizes_bytes = comparison["network_bytes"]
    agreements = comparison["agreement"]
    rows = [
        (
            runtime,
            f"{median_ms:.3f}",
            f"{speed_ups[runtime]:.1f}x" if runtime in speed_ups else "",
            f"{sizes_bytes[runtime] / 1e6:.2f}" if runtime in sizes_bytes else "",
            f"{agreements[runtime]:.2%}" if runtime in agreements else "",
        )
        for runtime, median_ms in comparison["median_ms"].items()
    ]
    title = f"Grader, {comparison['width']}x at {comparison['size_px']} px"
    print()
    print_table([(title, "p50 ms", "over torch", "MB", "same grade as float"), *rows])
