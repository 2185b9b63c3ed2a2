"""The `evaluate` command."""

import json

from ground.training.model_family import ModelFamily, read_model_family
from ground.training.options import EvaluateOptions
from sprayline import label_options, model_options
from sprayline.console import print_confusion, show_progress
from sprayline.model_output import (
    CONSOLE_FEEDBACK,
    format_megabytes,
    print_classification_scores,
    print_confusion_matrix,
    print_segmentation_scores,
)
from sprayline.options import JsonOption


def run_evaluate(
    model_path: model_options.ModelArgument,
    dataset_directory: model_options.DatasetArgument,
    backend: model_options.BackendOption = None,
    target: model_options.TargetOption = None,
    gsd_m: label_options.GsdOption = None,
    trust_gsd: label_options.TrustGsdOption = False,
    spray: label_options.SprayLabelsOption = None,
    non_spray: label_options.NonSprayLabelsOption = None,
    unsure: label_options.UnsureLabelsOption = None,
    rest_is_non_spray: label_options.RestIsNonSprayOption = False,
    as_json: JsonOption = False,
) -> None:
    """Score a model on labelled images. For a model from `train`, groups.csv may mark the ones to score."""
    options = EvaluateOptions(
        family=read_model_family(model_path, accepts_spray_model=True),
        model_path=model_path,
        dataset_directory=dataset_directory,
        backend=backend.value if backend else None,
        target=target,
        gsd_m=gsd_m,
        is_gsd_trusted=trust_gsd or None,
        spray_labels=spray or None,
        non_spray_labels=non_spray or None,
        unsure_labels=unsure or None,
        rest_is_non_spray=rest_is_non_spray or None,
    )
    match options.family:
        case ModelFamily.SPRAY:
            _evaluate_spray_model(options, as_json)
        case ModelFamily.GRADER:
            _evaluate_grader(options, as_json)
        case ModelFamily.SEGMENTER:
            _evaluate_segmenter(options, as_json)
        case ModelFamily.LEAF_CLASSIFIER:
            _evaluate_leaf_classifier(options, as_json)


def _evaluate_spray_model(options: EvaluateOptions, as_json: bool) -> None:
    from ground.learning.evaluation import evaluate_cell_model, find_evaluation_images
    from ground.learning.image_scale import ImageScale
    from ground.learning.label_map import SprayLabelMap
    from ground.learning.prediction import load_cell_model

    model = load_cell_model(options.model_path)
    scale = ImageScale(options.gsd_m, bool(options.is_gsd_trusted))
    label_map = SprayLabelMap.from_options(
        options.spray_labels or [],
        options.non_spray_labels or [],
        options.unsure_labels or [],
        bool(options.rest_is_non_spray),
    )
    images = find_evaluation_images(options.dataset_directory, label_map)
    with show_progress("Scoring", "images") as report_progress:
        evaluation = evaluate_cell_model(model, images, scale, report_progress)
    if as_json:
        print(json.dumps(evaluation))
        return
    print(f"Labelled pixels of {evaluation['images']} images:")
    print_confusion(evaluation)
    print(f"{evaluation['unknown_fraction']:.1%} are unknown to the model, and count as not sprayed.")
    if "targets" in evaluation:
        print(
            f"With a margin of {evaluation['margin_m']:g} m it sprays {evaluation['sprayed_fraction']:.1%} of the "
            f"ground, and hits {evaluation['targets_hit']} of {evaluation['targets']} targets and "
            f"{evaluation['undersized_targets_hit']} of {evaluation['undersized_targets']} under its minimum size."
        )


def _evaluate_grader(options: EvaluateOptions, as_json: bool) -> None:
    from ground.training.graders.evaluation import evaluate_grader

    evaluation = evaluate_grader(options, CONSOLE_FEEDBACK)
    if as_json:
        print(json.dumps(evaluation))
        return
    name = evaluation["backend"]
    print_classification_scores({name: evaluation}, {"MB": {name: format_megabytes(evaluation["network_bytes"])}})
    print_confusion_matrix(evaluation)


def _evaluate_segmenter(options: EvaluateOptions, as_json: bool) -> None:
    from ground.training.segmenters.evaluation import evaluate_segmenter

    evaluation = evaluate_segmenter(options, CONSOLE_FEEDBACK)
    if as_json:
        print(json.dumps(evaluation))
        return
    print_segmentation_scores({f"{evaluation['architecture']}, {evaluation['backend']}": evaluation})


def _evaluate_leaf_classifier(options: EvaluateOptions, as_json: bool) -> None:
    from ground.training.leaves.evaluation import evaluate_leaf_classifier

    name, evaluation = evaluate_leaf_classifier(options, CONSOLE_FEEDBACK)
    if as_json:
        print(json.dumps(evaluation))
        return
    print_classification_scores({name: evaluation})
    print_confusion_matrix(evaluation)
