"""The `compare` command."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from ground.training.model_family import DEFAULT_PAPER, FAMILY_BY_PAPER, ModelFamily, get_comparison_family
from ground.training.options import CompareOptions
from sprayline.console import print_table
from sprayline.model_options import add_fit_options
from sprayline.model_output import (
    CONSOLE_FEEDBACK,
    format_megabytes,
    print_classification_scores,
    print_segmentation_scores,
)
from sprayline.options import JsonOption


@add_fit_options
def run_compare(
    paper: Annotated[
        str | None,
        Option(
            parser=str.lower,
            metavar="NAME",
            help=f"Compare the models of this paper: {', '.join(FAMILY_BY_PAPER)}. Default: {DEFAULT_PAPER}.",
        ),
    ] = None,
    architectures: Annotated[
        list[str] | None,
        Option(
            "--arch", parser=str.lower, metavar="NAME", help="An architecture to compare. Repeatable; replaces --paper."
        ),
    ] = None,
    fold_count: Annotated[
        int | None,
        Option(
            "--folds",
            min=2,
            max=50,
            help="The number of grouped folds. "
            "Default: hold out the validation images of groups.csv, or else one fifth.",
        ),
    ] = None,
    patch_sizes: Annotated[
        str | None,
        Option("--patches", metavar="SIZES", help="Train one segmenter at each patch size, such as 64,128,256,512."),
    ] = None,
    downsampling_factors: Annotated[
        str | None,
        Option(
            "--coarser", metavar="FACTORS", help="Train one segmenter at each downsampling factor, such as 1,2,3,4."
        ),
    ] = None,
    cache_directory: Annotated[
        Path | None,
        Option("--keep", metavar="DIRECTORY", help="Save the trained segmenters here, and reuse those already saved."),
    ] = None,
    as_json: JsonOption = False,
    **fit_options: Any,
) -> None:
    """Train several models on the same grouped split, and tabulate their scores, speeds and sizes."""
    options = CompareOptions(
        family=get_comparison_family(paper, architectures or ()),
        paper=paper,
        architectures=tuple(architectures or ()),
        fold_count=fold_count,
        patch_sizes=patch_sizes,
        downsampling_factors=downsampling_factors,
        cache_directory=cache_directory,
        **fit_options,
    )
    match options.family:
        case ModelFamily.GRADER:
            _compare_graders(options, as_json)
        case ModelFamily.SEGMENTER if patch_sizes or downsampling_factors:
            _sweep_segmenter(options, as_json)
        case ModelFamily.SEGMENTER:
            _compare_segmenters(options, as_json)
        case ModelFamily.LEAF_CLASSIFIER:
            _compare_leaf_classifiers(options, as_json)


def _compare_graders(options: CompareOptions, as_json: bool) -> None:
    from ground.training.graders.training import compare_graders

    rows = compare_graders(options, CONSOLE_FEEDBACK)
    if rows is None:
        return
    if as_json:
        print(json.dumps(rows))
        return
    sizes = {name: format_megabytes(scores["network_bytes"]) for name, scores in rows.items()}
    pretrained = {name: "yes" if scores["pretrained"] else "no" for name, scores in rows.items()}
    print_classification_scores(rows, {"MB": sizes, "pretrained": pretrained})


def _compare_segmenters(options: CompareOptions, as_json: bool) -> None:
    from ground.training.segmenters.comparison import compare_segmenters

    rows = compare_segmenters(options, CONSOLE_FEEDBACK)
    if rows is None:
        return
    if as_json:
        print(json.dumps(rows))
        return
    print_segmentation_scores(rows)


def _sweep_segmenter(options: CompareOptions, as_json: bool) -> None:
    from ground.training.segmenters.comparison import sweep_segmenter

    summary = sweep_segmenter(options, CONSOLE_FEEDBACK)
    if summary is None:
        return
    if as_json:
        print(json.dumps(summary))
        return
    column_headings = dict.fromkeys(f"{scores['patch_px']} px" for scores in summary["study"])
    cells_by_factor: dict[int, list[str]] = {}
    for scores in summary["study"]:
        cells_by_factor.setdefault(scores["coarser"], []).append(f"{scores['iou']:.3f}")
    rows = [(f"{factor}x coarser", *cells) for factor, cells in cells_by_factor.items()]
    print_table([(f"IoU of {summary['architecture']}", *column_headings), *rows])


def _compare_leaf_classifiers(options: CompareOptions, as_json: bool) -> None:
    from ground.training.leaves.training import compare_leaf_classifiers

    rows = compare_leaf_classifiers(options, CONSOLE_FEEDBACK)
    if as_json:
        print(json.dumps(rows))
        return
    sizes = {name: f"{scores['network_bytes'] / 1e3:.0f}" for name, scores in rows.items()}
    unknown_counts = {name: str(scores["unknown"]) for name, scores in rows.items()}
    print_classification_scores(rows, {"kB": sizes, "unknown": unknown_counts})
