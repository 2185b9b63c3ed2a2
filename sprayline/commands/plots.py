"""`sprayline plots`, and the band and colour options that it shares with `features` and `predict`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from edge.common.errors import InputError
from sprayline import nitrogen_options, plot_options, sheet_options
from sprayline.console import print_message, print_table, show_progress
from sprayline.options import JsonOption, NewOutputDirectoryOption

if TYPE_CHECKING:
    from ground.trials.trial import TrialDatasetSummary

DEFAULT_CARD_LEVEL = 118  # 18% reflectance in sRGB.
MAX_LISTED_LINES = 20

BandsOption = Annotated[
    str, Option(metavar="NAMES", help="Names of the TIFF's bands in order, such as red,green,blue,nir,rededge.")
]
WhiteOption = Annotated[
    float | None, Option(help="Stored pixel value of white in images, such as 4095. Default: from the metadata.")
]
GreyCardOption = Annotated[
    Path | None,
    Option(metavar="FILE", help="Correct colours with a grey card: its outline on the mosaic, or an image of only it."),
]
CardLevelOption = Annotated[int, Option(min=30, max=230, help="8-bit level of the grey card after correction.")]


def run_plots(
    mosaic: Annotated[Path, Argument(help="The trial's orthomosaic, a GeoTIFF.")],
    spad: Annotated[
        Path | None, Option(metavar="SHEET", help="CSV or xlsx file with the columns plot and spad.")
    ] = None,
    nitrogen: Annotated[
        Path | None,
        Option(metavar="SHEET", help="Laboratory results with the columns plot and N (%), instead of --spad."),
    ] = None,
    sheet: sheet_options.SheetOption = None,
    column: sheet_options.ColumnOption = None,
    where: sheet_options.WhereOption = None,
    match: sheet_options.MatchOption = None,
    polygons: plot_options.PolygonsOption = None,
    id_field: plot_options.IdFieldOption = None,
    grid: plot_options.GridOption = None,
    guard: plot_options.GuardOption = None,
    alley: plot_options.AlleyOption = None,
    rotation: plot_options.RotationOption = None,
    block: plot_options.BlockOption = None,
    size: plot_options.SizeOption = None,
    centre: plot_options.CentreOption = None,
    inset: Annotated[float, Option(min=0, max=100, help="Margin to exclude inside each plot's edge, in metres.")] = 0,
    tile: Annotated[
        float | None, Option(min=0, max=1000, help="Side of each image in metres, or 0 for entire plots. Default: 2.")
    ] = None,
    layer: nitrogen_options.LayerOption = None,
    layer_scale: nitrogen_options.LayerScaleOption = None,
    soil_mask: nitrogen_options.SoilMaskOption = False,
    grades: Annotated[
        int | None, Option(min=2, max=9, help="Number of grades to cluster the plots into. Default: 3.")
    ] = None,
    limits: Annotated[
        str | None,
        Option(metavar="VALUES", help="Fixed limits between the grades, such as 38,50, instead of clustering."),
    ] = None,
    keep_outliers: Annotated[
        bool, Option("--keep-outliers", help="Keep every SPAD reading between 0 and 100, and every plot.")
    ] = False,
    crop: Annotated[str | None, Option(help="Name of the crop, stored in the dataset's metadata.")] = None,
    pool: Annotated[
        list[Path] | None,
        Option(metavar="DATASET", help="Include an earlier trial's dataset, and grade all plots together. Repeatable."),
    ] = None,
    trial: Annotated[
        str | None, Option(metavar="NAME", help="Name of this trial. Default: the mosaic's file name.")
    ] = None,
    bands: BandsOption = "",
    white: WhiteOption = None,
    reflectance_scale: nitrogen_options.ReflectanceScaleOption = None,
    grey_card: GreyCardOption = None,
    card_level: CardLevelOption = DEFAULT_CARD_LEVEL,
    out: NewOutputDirectoryOption = None,
    as_json: JsonOption = False,
) -> None:
    """Cut a trial's orthomosaic into a dataset of images, graded by SPAD or laboratory nitrogen."""
    from ground.trials.layout_options import PlotLayoutOptions
    from ground.trials.scale_resolution import BandOptions
    from ground.trials.sheet_reader import SheetOptions, parse_assignments
    from ground.trials.trial import TrialDatasetOptions, create_trial_dataset

    sheet_path = spad or nitrogen
    if not sheet_path or (spad and nitrogen):
        raise InputError("Pass the plots' measurements as either --spad or --nitrogen.")
    layout = PlotLayoutOptions(
        polygons=polygons,
        id_field=id_field if polygons else None,
        grid=grid,
        guard=guard,
        rotation_deg=rotation,
        block=block,
        size=size,
        centre=centre,
        alley=alley,
    )
    options = TrialDatasetOptions(
        mosaic_path=mosaic,
        sheet_path=sheet_path,
        measurement="spad" if spad else "nitrogen",
        sheet=SheetOptions(
            sheet_name=sheet,
            headers_by_column=parse_assignments("--column", column),
            values_by_header=parse_assignments("--where", where),
            match_mode=match.value if match else None,
        ),
        layout=layout,
        inset_m=inset,
        tile_m=tile,
        layer_options=layer or [],
        layer_scale=layer_scale,
        mask_soil=soil_mask,
        grade_count=grades,
        limits=limits,
        pooled_directories=pool or [],
        trial_name=trial,
        keep_outliers=keep_outliers,
        crop_name=crop,
        bands=BandOptions(bands.split(",") if bands else [], white, reflectance_scale),
        grey_card_path=grey_card,
        card_level=card_level,
        output_directory=out,
    )
    with show_progress("Cutting", "images") as report_progress:
        summary, notes = create_trial_dataset(options, report_progress)
    for note in notes:
        print_message(note)
    _print_warnings(summary, sheet_path)
    if as_json:
        print(json.dumps(summary))
    else:
        _print_grades(summary)


def _print_warnings(summary: "TrialDatasetSummary", spad_path: Path) -> None:
    from ground.geo.map_files import format_names
    from ground.trials.trial import NO_IMAGE, NO_NITROGEN, NO_SPAD, OUTLIER

    explanations = {
        NO_SPAD: "with no SPAD reading",
        NO_NITROGEN: "with no nitrogen value",
        OUTLIER: "as outliers",
        NO_IMAGE: "with no complete image on the mosaic and its layers",
    }
    for reason, names in summary["left_out"].items():
        if names:
            noun = "plots" if len(names) > 1 else "plot"
            print_message(f"Warning: omitted {len(names)} {noun} {explanations[reason]}: {format_names(names)}.")
    if empty_labels := [label for label, grade in summary["grades"].items() if not grade["plots"]]:
        print_message(f"Warning: no plot is within the limits of {format_names(empty_labels)}.")
    if summary["unmatched"]:
        print_message(
            f"Warning: {spad_path} names plots that are not in the layout: {format_names(summary['unmatched'])}."
        )
    if summary["dropped_lines"]:
        line_numbers = ", ".join(map(str, summary["dropped_lines"][:MAX_LISTED_LINES]))
        print_message(f"Warning: ignored outlier readings in {spad_path}, line {line_numbers}.")


def _print_grades(summary: "TrialDatasetSummary") -> None:
    from ground.trials.trial import PREVIEW_FILE

    image_heading = f"{summary['tile_m']:g} m tiles" if summary["tile_m"] else "images"
    is_spad = all("spad" in grade for grade in summary["grades"].values())
    rows: list[tuple[object, ...]] = [("", "plots", image_heading, "SPAD" if is_spad else "N %")]
    for label, grade in summary["grades"].items():
        extremes = (
            [f"{value:.1f}" for value in grade["spad"]] if is_spad else [f"{value:.2f}" for value in grade["nitrogen"]]
        )
        rows.append((label, grade["plots"], grade["pictures"], "-".join(extremes)))
    print_table(rows)
    print(f"Wrote {summary['out']}. Check the plot outlines in {Path(summary['out'], PREVIEW_FILE)}")
