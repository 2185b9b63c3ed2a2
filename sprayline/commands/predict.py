"""The `predict` command."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ground.training.model_family import ModelFamily, read_model_family
from ground.training.options import PredictOptions
from sprayline import label_options, model_options, nitrogen_options, plot_options
from sprayline.commands.plots import DEFAULT_CARD_LEVEL, GreyCardOption, WhiteOption
from sprayline.console import print_message, print_table, sanitize_text, show_progress
from sprayline.model_output import CONSOLE_FEEDBACK
from sprayline.options import JsonOption, OverwriteOption
from sprayline.zone_output import print_zones


def run_predict(
    model_path: model_options.ModelArgument,
    input_path: Annotated[Path, Argument(metavar="INPUT", help="An image, a directory of images, or an orthomosaic.")],
    output_directory: Annotated[
        Path | None, Option("--out", help="The directory for the results. Default for a mosaic: a new one in runs/.")
    ] = None,
    gsd_m: label_options.GsdOption = None,
    trust_gsd: label_options.TrustGsdOption = False,
    buffer_m: Annotated[
        float | None,
        Option("--buffer", metavar="METRES", help="The margin around a spot map's targets. Default for spot: 0.75."),
    ] = None,
    rates: Annotated[
        str | None,
        Option(
            metavar="GRADE=L_HA", help="Also write a prescription, such as 20, or low=30,medium=20,high=10,unknown=20."
        ),
    ] = None,
    unit: nitrogen_options.RateUnitOption = None,
    concentration: nitrogen_options.ConcentrationOption = None,
    boundary: nitrogen_options.BoundaryOption = None,
    layer: nitrogen_options.LayerOption = None,
    layer_scale: nitrogen_options.LayerScaleOption = None,
    reflectance_scale: nitrogen_options.ReflectanceScaleOption = None,
    grey_card: GreyCardOption = None,
    card_level: Annotated[
        int, Option(min=30, max=230, help="The level, out of 255, to which the grey card is corrected.")
    ] = DEFAULT_CARD_LEVEL,
    reference_path: Annotated[
        Path | None,
        Option(
            "--reference", metavar="FILE", help="Correct the lighting from a well-fertilised strip's outline or images."
        ),
    ] = None,
    reference_target_path: Annotated[
        Path | None,
        Option(
            "--like",
            metavar="DIRECTORY",
            help="Images whose leaf colour the --reference strip should match. Default: the grader's highest grade.",
        ),
    ] = None,
    bands: Annotated[
        str | None, Option(metavar="NAMES", help="The TIFF's bands in order, such as red,green,blue,nir.")
    ] = None,
    white: WhiteOption = None,
    stress_thresholds: model_options.StressThresholdsOption = None,
    square_m: Annotated[
        float | None,
        Option("--square", min=0.1, max=100, help="The side of a stress map's squares, in metres. Default: 2."),
    ] = None,
    polygons: plot_options.PolygonsOption = None,
    id_field: plot_options.IdFieldOption = None,
    grid: plot_options.GridOption = None,
    guard: plot_options.GuardOption = None,
    alley: plot_options.AlleyOption = None,
    rotation: plot_options.RotationOption = None,
    block: plot_options.BlockOption = None,
    size: plot_options.SizeOption = None,
    centre: plot_options.CentreOption = None,
    inset_m: Annotated[
        float | None, Option("--inset", min=0, max=100, help="The margin to exclude inside each plot, in metres.")
    ] = None,
    backend: model_options.BackendOption = None,
    overwrite: OverwriteOption = False,
    as_json: JsonOption = False,
) -> None:
    """Show what a model would spray, grade, segment or diagnose in images, or map an orthomosaic with it."""
    options = PredictOptions(
        family=read_model_family(model_path, accepts_spray_model=True),
        model_path=model_path,
        input_path=input_path,
        output_directory=output_directory,
        gsd_m=gsd_m,
        is_gsd_trusted=trust_gsd or None,
        buffer_m=buffer_m,
        rates=rates,
        rate_unit=unit,
        concentration=concentration,
        boundary_path=boundary,
        layer_options=layer or None,
        layer_scale=layer_scale,
        reflectance_scale=reflectance_scale,
        alley=alley,
        grey_card_path=grey_card,
        card_level=card_level,
        reference_path=reference_path,
        reference_target_path=reference_target_path,
        bands=bands,
        white_level=white,
        stress_thresholds=stress_thresholds,
        square_m=square_m,
        inset_m=inset_m,
        polygons_path=polygons,
        id_field=id_field,
        grid=grid,
        guard=guard,
        rotation_deg=rotation,
        block_path=block,
        grid_size=size,
        grid_centre=centre,
        backend=backend.value if backend else None,
        overwrite=overwrite,
    )
    match options.family:
        case ModelFamily.SPRAY:
            _predict_with_spray_model(options, as_json)
        case ModelFamily.GRADER:
            _predict_with_grader(options, as_json)
        case ModelFamily.SEGMENTER:
            _predict_with_segmenter(options, as_json)
        case ModelFamily.LEAF_CLASSIFIER:
            _predict_with_leaf_classifier(options, as_json)


def _predict_with_spray_model(options: PredictOptions, as_json: bool) -> None:
    from ground.learning.image_scale import ImageScale
    from ground.learning.mask_files import MaskOptions
    from ground.learning.prediction import load_cell_model, run_mask_prediction

    mask_options = MaskOptions(
        input_path=options.input_path,
        output_directory=options.output_directory,
        overwrite=options.overwrite,
        scale=ImageScale(options.gsd_m, bool(options.is_gsd_trusted)),
        rates=options.rates,
        buffer_m=options.buffer_m,
        band_names=options.band_names,
        white_level=options.white_level,
    )
    with show_progress("Classifying", "parts") as report_progress:
        summary = run_mask_prediction(load_cell_model(options.model_path), mask_options, print_message, report_progress)
    if as_json:
        print(json.dumps(summary))
    elif "pictures" in summary:
        rows = [
            (sanitize_text(image["file"]), f"{image['spray_fraction']:.1%}", f"{image['unknown_fraction']:.1%}")
            for image in summary["pictures"]
        ]
        print_table([("", "spray", "unknown"), *rows])
        print(f"Wrote a mask and an overlay of each image to {Path(summary['files'][0]).parent}")
    else:
        print(
            f"Of {summary['mosaic_ha']:.3f} ha, {summary['spray_fraction']:.1%} is to be sprayed and "
            f"{summary['unknown_fraction']:.1%} is unknown. With a buffer of {summary['buffer_m']:g} m, "
            f"{summary['zone_count']} zones cover {summary['zones_ha']:.3f} ha."
        )
        if "litres" in summary:
            print(f"At {summary['rate_l_ha']:g} L/ha they need {summary['litres']:g} L.")
        else:
            print_message("Pass --rates L_HA to also write a prescription for `sprayline job new`.")
        print(f"Wrote {', '.join(summary['files'])}")


def _predict_with_grader(options: PredictOptions, as_json: bool) -> None:
    from ground.training.graders.prediction import run_grader_prediction

    summary = run_grader_prediction(options, CONSOLE_FEEDBACK)
    if as_json:
        print(json.dumps(summary))
        return
    if summary["gains_rgb"]:
        red, green, blue = summary["gains_rgb"]
        print(f"Lighting corrected with gains of red {red:.2f}, green {green:.2f}, blue {blue:.2f}.")
    if "pictures" in summary:
        rows = [(image["file"], image["grade"], f"{image['confidence']:.2f}") for image in summary["pictures"]]
        print_table([("", "grade", "confidence"), *rows])
    else:
        print_zones(summary)
        print(f"Wrote {', '.join(summary['files'])}")


def _predict_with_segmenter(options: PredictOptions, as_json: bool) -> None:
    from ground.training.segmenters.prediction import run_segmenter_prediction

    summary = run_segmenter_prediction(options, CONSOLE_FEEDBACK)
    if as_json:
        print(json.dumps(summary))
        return
    if "pictures" in summary:
        rows = [(image["file"], f"{image['ratio']:.4f}", image["stress"]) for image in summary["pictures"]]
        print_table([("", "ratio", "stress"), *rows])
    else:
        print_zones(summary)
    if summary["files"]:
        print(f"Wrote {', '.join(summary['files'])}")


def _predict_with_leaf_classifier(options: PredictOptions, as_json: bool) -> None:
    from ground.training.leaves.prediction import DIAGNOSES_NAME, run_leaf_prediction

    summary = run_leaf_prediction(options, CONSOLE_FEEDBACK)
    if as_json:
        print(json.dumps(summary))
        return
    rows = [("", "diagnosis", "confidence", "discoloured")]
    for image in summary["pictures"]:
        if image["doubt"]:
            rows.append((image["file"], f"{image['diagnosis']} ({image['doubt']})", "-", "-"))
        else:
            confidence = f"{image['confidence']:.2f}"
            rows.append((image["file"], image["diagnosis"], confidence, f"{image['discoloured_share']:.0%}"))
    print_table(rows)
    if options.output_directory:
        print(f"Wrote {options.output_directory / DIAGNOSES_NAME}, and an annotated copy of each image.")
    else:
        print_message("Pass --out DIRECTORY to save the images with their symptoms outlined.")
