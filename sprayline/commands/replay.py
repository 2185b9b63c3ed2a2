"""`sprayline replay`: run the spray loop over a video with its log, or over a flight record."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from edge.common.errors import InputError
from sprayline.console import print_message, print_summary, show_progress
from sprayline.options import (
    GraderOption,
    InferenceBackend,
    InferenceBackendOption,
    JobOption,
    OutputDirectoryOption,
    OverwriteOption,
    ThreadCountOption,
)


def run_replay(
    footage: Annotated[
        list[Path],
        Argument(
            help="A flight's video, its parts in order, a directory of parts or images, or a record from `fly`. "
            "For a job that sprays everywhere, the flight's log is enough."
        ),
    ],
    out: OutputDirectoryOption,
    model: Annotated[
        Path | None, Option(help="A model from `sprayline learn`. Optional for a record or a blanket job.")
    ] = None,
    log: Annotated[
        Path | None, Option(help="The flight's .tlog, .BIN, .ulg or .SRT file. Default: an .SRT beside the video.")
    ] = None,
    first_frame_at: Annotated[
        float | None,
        Option(metavar="BOOT_S", help="Autopilot boot time of the first frame. Default: estimated from image motion."),
    ] = None,
    config: Annotated[Path | None, Option(metavar="RIG", help="The rig's YAML file.")] = None,
    job: JobOption = None,
    grader: GraderOption = None,
    backend: InferenceBackendOption = InferenceBackend.litert,
    threads: ThreadCountOption = 1,
    truth: Annotated[
        str | None, Option(help="Ground truth to measure accuracy against: spray, non-spray, or a CSV file of labels.")
    ] = None,
    height: Annotated[float | None, Option(metavar="M", help="Height above the ground. Overrides the log's.")] = None,
    wind: Annotated[
        tuple[float, float] | None,
        Option(
            metavar="SPEED FROM_DEG",
            help="Wind speed in m/s and where it blew from. Default: the rig's, else the log's, else calm.",
        ),
    ] = None,
    fixed_camera: Annotated[
        bool, Option("--fixed-camera", help="The camera is fixed to the airframe: ignore the log's gimbal angles.")
    ] = False,
    annotate: Annotated[bool, Option("--annotate", help="Also write annotated.mp4.")] = False,
    overwrite: OverwriteOption = False,
) -> None:
    """Run the spray loop over a recorded flight."""
    from edge.perception.pipeline import load_perception
    from edge.recording.reader import is_flight_record
    from sim.replay.blanket_replay import BlanketReplayOptions, replay_blanket_job
    from sim.replay.record_replay import replay_record
    from sim.replay.video_replay import ReplayOptions, replay_video

    first_path, *later_parts = footage
    if is_flight_record(first_path):
        video_options = log, first_frame_at, config, job, truth, height, wind
        has_video_option = any(value is not None for value in video_options) or fixed_camera or annotate
        if later_parts or has_video_option or (grader and not model):
            raise InputError(
                "A record contains its own log, timing, wind and rig. Pass one record with only --out, "
                "and optionally --model or both --model and --grader."
            )
        perception = load_perception(model, grader, backend.value, threads) if model else None
        with show_progress("Replaying") as report_progress:
            record_summary = replay_record(first_path, perception, out, overwrite, report_progress)
        print_summary(record_summary, out)
        return

    if model is None:
        if job is None:
            raise InputError("A video needs a model. Create one with `sprayline learn`, and pass it with --model.")
        if grader or truth or annotate:
            raise InputError("--grader, --truth and --annotate need a model. Pass it with --model.")
        if config is None:
            raise InputError("A job needs the nozzles' geometry. Pass the rig file with --config.")
        blanket_options = BlanketReplayOptions(log or first_path, config, job, out, overwrite, height, wind)
        with show_progress("Replaying", "s") as report_progress:
            print_summary(replay_blanket_job(blanket_options, report_progress), out)
        return
    options = ReplayOptions(
        video_path=first_path,
        model_path=model,
        output_directory=out,
        log_path=log,
        first_frame_boot_s=first_frame_at,
        rig_path=config,
        grader_path=grader,
        backend=backend.value,
        truth=truth,
        annotate=annotate,
        overwrite=overwrite,
        job_directory=job,
        later_part_paths=tuple(later_parts),
        height_m=height,
        fixed_camera=fixed_camera,
        thread_count=threads,
        wind=wind,
    )
    with show_progress("Replaying") as report_progress:
        summary, _ = replay_video(options, report_progress)
    confidence = summary["sync_confidence"]
    if confidence:
        print_message(
            f"The first frame is at boot time {summary['first_frame_boot_s']} s, with confidence {confidence}."
        )
    print_summary(summary, out)
