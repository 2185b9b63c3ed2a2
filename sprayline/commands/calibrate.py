"""`sprayline calibrate`: the options and output of the camera, mount, nozzle and colour routines."""

import json
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast

from typer import Argument, Option, Typer

from edge.common.errors import InputError
from sprayline.calibration_schema import CalibrationMetrics, CalibrationSummary
from sprayline.console import print_message
from sprayline.options import JsonOption, RigOption

if TYPE_CHECKING:
    from ground.rig_setup.result import CalibrationResult

app = Typer(help="Measure the lens, mount, nozzles or colour, and write them into the rig.", no_args_is_help=True)
DryRunOption = Annotated[bool, Option("--dry-run", help="Print the result without changing the rig.")]


@app.command("camera")
def calibrate_camera(
    sources: Annotated[
        list[Path], Argument(help="Chessboard images, their directory or a video; or one ROS or OpenCV calibration.")
    ],
    config: RigOption,
    corners: Annotated[
        str | None, Option(metavar="NxM", help="The board's counts of inner corners. Default: detected.")
    ] = None,
    dry_run: DryRunOption = False,
    as_json: JsonOption = False,
) -> None:
    """Measure the lens's focal length and distortion from a chessboard."""
    from edge.config.rig_file import load_rig
    from ground.rig_setup.camera import calibrate_from_chessboard, import_camera_info
    from ground.rig_setup.camera_files import CALIBRATION_SUFFIXES

    board_size = _parse_board_size(corners) if corners else None
    rig = load_rig(config)
    if len(sources) == 1 and sources[0].suffix.lower() in CALIBRATION_SUFFIXES:
        result = import_camera_info(sources[0], rig)
    else:
        result = calibrate_from_chessboard(sources, board_size, rig.camera)
    _save_and_print_result(result, config, "camera", dry_run, as_json)


@app.command("mount")
def calibrate_mount(
    video: Annotated[Path, Argument(help="A flight's video, or a flight record from `fly`.")],
    config: RigOption,
    log: Annotated[Path | None, Option(help="The autopilot's log of the video's flight.")] = None,
    first_frame_at: Annotated[
        float | None, Option(metavar="BOOT_S", help="The first frame's timestamp, in seconds since boot.")
    ] = None,
    fixed_camera: Annotated[
        bool, Option("--fixed-camera", help="Ignore the log's gimbal, because the camera is fixed to the airframe.")
    ] = False,
    dry_run: DryRunOption = False,
    as_json: JsonOption = False,
) -> None:
    """Measure the camera's angles and latency from a flight that includes a turn."""
    from edge.config.rig_file import load_rig
    from edge.recording.reader import FlightRecord, is_flight_record
    from ground.footage.loader import FootageSources
    from ground.rig_setup.mount import calibrate_mount_from_record, calibrate_mount_from_video

    rig = load_rig(config)
    if is_flight_record(video):
        if log or first_frame_at is not None:
            raise InputError("A flight record contains its own log and timing. Omit --log and --first-frame-at.")
        result = calibrate_mount_from_record(FlightRecord(video), rig.camera)
    elif log is None or log.suffix.lower() in (".srt", ".ass"):
        raise InputError("A video needs a log with the aircraft's attitude. Pass the autopilot's log as --log.")
    else:
        result = calibrate_mount_from_video(
            FootageSources([video], log, first_frame_at, fixed_camera=fixed_camera), rig
        )
    _save_and_print_result(result, config, "mount", dry_run, as_json)


@app.command("nozzle")
def calibrate_nozzle(
    config: RigOption,
    catch: Annotated[Path | None, Option(metavar="TABLE", help="A catch test, which gives the flow.")] = None,
    edges: Annotated[
        Path | None, Option(metavar="TABLE", help="Edges of the wetted ground at two speeds, which give the delays.")
    ] = None,
    density: Annotated[float, Option(metavar="KG_L", help="The liquid's density, if the catch was weighed.")] = 1.0,
    dry_run: DryRunOption = False,
    as_json: JsonOption = False,
) -> None:
    """Measure each nozzle's flow, and its open and close delays."""
    from edge.config.rig_file import load_rig
    from ground.rig_setup.nozzle import calibrate_from_tables

    if not (catch or edges):
        raise InputError("No measurements were passed. Pass --catch, --edges or both; see docs/guides/calibration.md.")
    if not 0.5 <= density <= 2:
        raise InputError(f"--density is {density}. Pass kilograms per litre, from 0.5 to 2.")
    result = calibrate_from_tables(catch, edges, density, load_rig(config))
    _save_and_print_result(result, config, "nozzle", dry_run, as_json)


@app.command("colour")
def calibrate_colour(
    config: RigOption,
    sources: Annotated[
        list[Path] | None, Argument(help="Images or a video of the card. Default: the rig's camera.")
    ] = None,
    dry_run: DryRunOption = False,
    as_json: JsonOption = False,
) -> None:
    """Measure the white balance from a grey card in the centre of the image."""
    from edge.config.rig_file import load_rig
    from ground.rig_setup.colour import calibrate_from_grey_card
    from ground.rig_setup.images import capture_live_image, read_target_images

    rig = load_rig(config)
    images = read_target_images(sources) if sources else [capture_live_image(rig)]
    _save_and_print_result(calibrate_from_grey_card(images, rig.camera), config, "colour", dry_run, as_json)


def _parse_board_size(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"([3-9]|[1-3]\d)x([3-9]|[1-3]\d)", text.lower())
    if not match:
        raise InputError(f"--corners is {text}. Pass the inner corner counts, each from 3 to 39, such as 9x6.")
    return int(match[1]), int(match[2])


def _format_key_path(key_path: tuple[str | int, ...]) -> str:
    return "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in key_path).removeprefix(".")


def _save_and_print_result(
    result: "CalibrationResult", rig_path: Path, routine_name: str, dry_run: bool, as_json: bool
) -> None:
    from ground.rig_setup.result import save_calibration
    from ground.rig_setup.yaml_editor import format_yaml_value

    image_path = save_calibration(result, rig_path, routine_name, dry_run)
    for warning in result.warnings:
        print_message(f"Warning: {warning}")
    settings = {_format_key_path(key_path): value for key_path, value in result.changes.items() if value is not None}
    if as_json:
        summary: CalibrationSummary = {
            **cast(CalibrationMetrics, result.metrics),
            "settings": settings,
            "warnings": result.warnings,
            "picture": str(image_path) if image_path else None,
        }
        print(json.dumps(summary, indent=1))
        return
    for message in result.messages:
        print(message)
    for key, value in settings.items():
        print(f"  {key}: {format_yaml_value(value)}")
    print("Nothing was written." if dry_run else f"Written to {rig_path}. Diagnostic image: {image_path}")
