"""The `export` command."""

import json
from pathlib import Path
from typing import Annotated, cast

from typer import Argument, Option

from ground.training.model_family import ModelFamily, read_model_family
from ground.training.options import ExportOptions
from sprayline import model_options
from sprayline.console import print_table
from sprayline.model_output import CONSOLE_FEEDBACK, format_megabytes, print_classification_scores
from sprayline.options import JsonOption, OverwriteOption


def run_export(
    model_path: Annotated[Path, Argument(metavar="MODEL", help="A model from `sprayline train`.")],
    output_path: Annotated[Path, Option("--out", help="The model file to write. It contains both int8 networks.")],
    dataset_directory: Annotated[
        Path | None, Option("--dataset", help="Images that the model was not trained on, for scoring the result.")
    ] = None,
    tile_px: Annotated[
        int | None, Option("--size", metavar="PIXELS", help="The side of an exported segmenter's input tile.")
    ] = None,
    stress_thresholds: model_options.StressThresholdsOption = None,
    overwrite: OverwriteOption = False,
    as_json: JsonOption = False,
) -> None:
    """Convert a grader or a U-Net to int8 LiteRT and ONNX for `fly`, or verify and finalise a leaf classifier."""
    options = ExportOptions(
        family=read_model_family(model_path),
        model_path=model_path,
        output_path=output_path,
        dataset_directory=dataset_directory,
        tile_px=tile_px,
        stress_thresholds=stress_thresholds,
        overwrite=overwrite,
    )
    match options.family:
        case ModelFamily.GRADER:
            _export_grader(options, as_json)
        case ModelFamily.SEGMENTER:
            _export_segmenter(options, as_json)
        case ModelFamily.LEAF_CLASSIFIER:
            _export_leaf_classifier(options, as_json)


def _export_grader(options: ExportOptions, as_json: bool) -> None:
    from ground.training.graders.evaluation import run_grader_export

    result = run_grader_export(options, CONSOLE_FEEDBACK)
    summary = result.summary
    if as_json:
        print(json.dumps(summary))
        return
    accuracy = summary.get("accuracy")
    rows = [["", "MB", "same grade as float", *(["accuracy"] if accuracy else [])]]
    for name, size_bytes in {"float": result.float_bytes, **summary["network_bytes"]}.items():
        row = [name, format_megabytes(size_bytes), f"{summary['agreement'].get(name, 1):.1%}"]
        if accuracy:
            row.append(f"{accuracy[name]:.3f}")
        rows.append(row)
    print_table(rows)
    print(f"Wrote {options.output_path}")


def _export_segmenter(options: ExportOptions, as_json: bool) -> None:
    from ground.training.segmenters.evaluation import run_segmenter_export

    result = run_segmenter_export(options, CONSOLE_FEEDBACK)
    summary = result.summary
    if as_json:
        print(json.dumps(summary))
        return
    sizes_bytes = {"float": result.float_bytes, **summary["network_bytes"]}
    rows = [(name, format_megabytes(sizes_bytes[name]), f"{iou:.3f}") for name, iou in summary["iou"].items()]
    print_table([("", "MB", f"IoU on {summary['images']} {summary['on']}"), *rows])
    print(f"Wrote {options.output_path}")


def _export_leaf_classifier(options: ExportOptions, as_json: bool) -> None:
    from ground.training.leaves.evaluation import ScoredLeafExportSummary, run_leaf_export

    name, summary = run_leaf_export(options, CONSOLE_FEEDBACK)
    if as_json:
        print(json.dumps(summary))
        return
    if options.dataset_directory:
        print_classification_scores({name: cast(ScoredLeafExportSummary, summary)})
    print(f"Wrote {options.output_path}, for `predict`. A leaf classifier is not int8, and cannot be used in flight.")
