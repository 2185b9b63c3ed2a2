"""`sprayline scout`, and the flight options that it shares with `learn`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from edge.common.errors import InputError
from sprayline.console import print_message, print_table, show_progress
from sprayline.options import (
    CpuBackend,
    CpuBackendOption,
    GraderOption,
    OutputDirectoryOption,
    OverwriteOption,
)

if TYPE_CHECKING:
    from ground.survey.scout import SurveySummary

LogOption = Annotated[Path | None, Option(help="The flight's log. Default: an .SRT file next to the video.")]
FirstFrameAtOption = Annotated[
    float | None,
    Option(metavar="BOOT_S", help="Autopilot boot time of the first frame, in seconds. Default: estimated."),
]
FlightRigOption = Annotated[
    Path | None, Option(metavar="RIG", help="The flight's rig file. A flight record contains its own.")
]
HeightOption = Annotated[
    float | None, Option(metavar="M", help="Height above the ground in metres, instead of the log's.")
]
FixedCameraOption = Annotated[
    bool, Option("--fixed-camera", help="Ignore the log's gimbal angles: the camera is fixed to the airframe.")
]


def run_scout(
    flight: Annotated[
        list[Path],
        Argument(help="A video, its parts in order, a directory of photographs, or a flight record from `fly`."),
    ],
    out: OutputDirectoryOption,
    log: LogOption = None,
    first_frame_at: FirstFrameAtOption = None,
    config: FlightRigOption = None,
    model: Annotated[
        Path | None, Option(help="A field model from `sprayline learn`. Without it, only the mosaic is written.")
    ] = None,
    grader: GraderOption = None,
    backend: CpuBackendOption = CpuBackend.litert,
    rates: Annotated[
        str | None,
        Option(metavar="L/HA", help="Rate to prescribe: 20, or by grade as low=30,medium=20,high=10,unknown=20."),
    ] = None,
    height: HeightOption = None,
    fixed_camera: FixedCameraOption = False,
    overwrite: OverwriteOption = False,
) -> None:
    """Map a scouting flight: a mosaic, the crop and its grades, and a prescription."""
    from edge.perception.pipeline import load_perception
    from ground.footage.loader import FootageSources
    from ground.geo.grade_rates import parse_rates
    from ground.survey.flight import open_flight
    from ground.survey.scout import SurveyOptions, run_survey

    if model is None and (grader or rates is not None):
        raise InputError("--grader and --rates apply to the crop, which a model detects. Pass --model.")
    options = SurveyOptions(
        output_directory=out,
        rates=None if rates is None else parse_rates(rates),
        perception=load_perception(model, grader, backend.value) if model else None,
        overwrite=overwrite,
    )
    sources = FootageSources(flight, log, first_frame_at, height, fixed_camera)
    with show_progress("Mapping") as report_progress:
        summary = run_survey(lambda: open_flight(sources, config), options, report_progress)
    _print_summary(summary, out)


def _print_summary(summary: "SurveySummary", output_directory: Path) -> None:
    from ground.survey.scout import GEOTIFF_FILE, KMZ_FILE, PRESCRIPTION_FILE, PREVIEW_FILE, ZONES_FILE

    for assumption in summary["assumptions"]:
        print_message(assumption)
    for warning in summary["warnings"]:
        print_message(f"Warning: {warning}")
    mosaic_paths = f"{output_directory / GEOTIFF_FILE} and {output_directory / KMZ_FILE}"
    print(f"Mosaic of {summary['mosaic_ha']:.2f} ha: {mosaic_paths}")
    if "area_ha" in summary:
        _print_zone_table(summary["area_ha"], summary.get("rate_l_ha"))
        print(f"Zones: {output_directory / ZONES_FILE}")
    if "litres" in summary:
        print(f"Prescription for {summary['litres']:g} L: {output_directory / PRESCRIPTION_FILE}")
    print(f"Check the preview: {output_directory / PREVIEW_FILE}")


def _print_zone_table(area_by_zone: dict[str, float], rate_by_zone: dict[str, float] | None) -> None:
    rows = [["", "ha", "L/ha"] if rate_by_zone else ["", "ha"]]
    for name, area_ha in area_by_zone.items():
        row = [name, f"{area_ha:.3f}"]
        if rate_by_zone:
            row.append(f"{rate_by_zone.get(name, 0):g}")
        rows.append(row)
    print_table(rows)
