"""`sprayline features`: cross-validation of classical classifiers on hand-crafted features."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from sprayline.commands.plots import BandsOption, WhiteOption
from sprayline.console import print_message, print_table, show_progress
from sprayline.nitrogen_options import ReflectanceScaleOption, SoilMaskOption
from sprayline.options import JsonOption, OverwriteOption

if TYPE_CHECKING:
    from ground.trials.feature_table import ClassifierComparison


def run_features(
    dataset: Annotated[Path, Argument(help="A directory of images for each class, as `sprayline plots` writes.")],
    bands: BandsOption = "",
    white: WhiteOption = None,
    reflectance_scale: ReflectanceScaleOption = None,
    soil_mask: SoilMaskOption = False,
    folds: Annotated[
        int | None,
        Option(min=2, max=100, help="Number of cross-validation folds. Default: 10, or fewer for a small dataset."),
    ] = None,
    seed: Annotated[int, Option(min=0, max=2**31, help="Random seed for the folds and the classifiers.")] = 0,
    out: Annotated[Path | None, Option(help="CSV file to write every image's features to.")] = None,
    save_models: Annotated[
        Path | None, Option(metavar="DIRECTORY", help="Save the five classifiers, for `predict` and `evaluate`.")
    ] = None,
    overwrite: OverwriteOption = False,
    as_json: JsonOption = False,
) -> None:
    """Compare five classifiers on colour, texture and index features, by grouped cross-validation."""
    from edge.common.output_files import staged_output_file, validate_output_file
    from ground.datasets.classification import open_dataset
    from ground.trials.feature_models import MODEL_FILES, save_feature_models
    from ground.trials.feature_table import build_feature_table
    from ground.trials.scale_resolution import BandOptions
    from models.features.plot_features import VEGETATION_INDICES

    if out:
        validate_output_file(out, overwrite)
    options = BandOptions(bands.split(",") if bands else [], white, reflectance_scale, allow_false_colour=True)
    with show_progress("Measuring", "images") as report_progress:
        table = build_feature_table(open_dataset(dataset, log=print_message), options, report_progress, soil_mask)
    comparison = table.compare_classifiers(folds, seed)
    if table.scale_note:
        print_message(table.scale_note)
    if save_models:
        save_feature_models(table, seed, save_models, overwrite)
        print_message(f"Wrote {', '.join(MODEL_FILES.values())} to {save_models}.")
    if scaled_indices := table.list_out_of_range_indices():
        print_message(f"Warning: the dataset's {', '.join(scaled_indices)} is scaled, and lies outside -1 to 1.")
    if out:
        with staged_output_file(out, overwrite) as staged_path:
            table.write_csv(staged_path)
    missing_indices = [name.upper() for name in VEGETATION_INDICES if name not in table.feature_names]
    if missing_indices:
        print_message(
            f"Without {', '.join(missing_indices)}: they need index layers, or near-infrared and red edge bands."
        )
    if table.merged_group_count:
        print_message(f"Merged {table.merged_group_count} groups into others that contain duplicates of their images.")
    if as_json:
        print(json.dumps(comparison))
    else:
        _print_comparison(comparison)


def _print_comparison(comparison: "ClassifierComparison") -> None:
    svm_metrics = comparison["classifiers"]["svm"]  # Every classifier has the same counts.
    print(
        f"{len(comparison['features'])} features of {svm_metrics['images']} images in {svm_metrics['groups']} groups, "
        f"{comparison['folds']} folds. Always predicting the most frequent class scores {comparison['majority']:.3f}."
    )
    rows = [["", "accuracy", "95%", "balanced", "precision", "recall", "F1"]]
    for name, metrics in comparison["classifiers"].items():
        intervals = metrics["intervals_95"]
        assert intervals is not None  # Cross-validation needs more than one group.
        lower, upper = intervals["accuracy"]
        other_metrics = (metrics["balanced_accuracy"], metrics["precision"], metrics["recall"], metrics["f1"])
        row = [name, f"{metrics['accuracy']:.3f}", f"{lower:.2f}-{upper:.2f}"]
        rows.append(row + [f"{value:.3f}" for value in other_metrics])
    print_table(rows)
