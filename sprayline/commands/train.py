"""The `train` command."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from ground.training.model_family import FAMILY_BY_ARCHITECTURE, ModelFamily, get_architecture_family
from ground.training.options import TrainOptions
from models.fit.grader_config import DEFAULT_ARCHITECTURE, CombineMethod
from models.leaves.config import DISTANCE_METRICS, KERNELS
from sprayline.model_options import add_fit_options
from sprayline.model_output import (
    CONSOLE_FEEDBACK,
    print_classification_scores,
    print_confusion_matrix,
    print_segmentation_scores,
)
from sprayline.options import JsonOption, OverwriteOption

if TYPE_CHECKING:
    from ground.training.results import TrainingResult

ScoresByName = Mapping[str, Any]


@add_fit_options
def run_train(
    output_path: Annotated[Path, Option("--out", help="The model file to write. Its curves are written next to it.")],
    architecture: Annotated[
        str, Option("--arch", parser=str.lower, metavar="NAME", help=f"One of {', '.join(FAMILY_BY_ARCHITECTURE)}.")
    ] = DEFAULT_ARCHITECTURE,
    fold_count: Annotated[
        int | None,
        Option(
            "--folds",
            min=0,
            max=50,
            help="Cross-validate on this many grouped folds, a grader in int8 too. 0 skips validation. "
            "Default: hold out the validation images of groups.csv, or else one fifth.",
        ),
    ] = None,
    teacher: Annotated[
        str | None,
        Option(parser=str.lower, metavar="ARCH", help="Train this architecture first, and distil it into --arch."),
    ] = None,
    combine: Annotated[
        CombineMethod | None,
        Option(case_sensitive=False, help="How an ensemble combines its members' predictions. Default: weighted."),
    ] = None,
    kernel: Annotated[
        str | None,
        Option(
            parser=str.lower, metavar="NAME", help=f"The kernel of leaf-svm: {', '.join(KERNELS)}. Default: linear."
        ),
    ] = None,
    metric: Annotated[
        str | None,
        Option(
            parser=str.lower,
            metavar="NAME",
            help=f"The distance metric of leaf-knn: {', '.join(DISTANCE_METRICS)}. Default: cosine.",
        ),
    ] = None,
    neighbour_count: Annotated[
        int | None, Option("--neighbours", min=1, max=100, help="The k of leaf-knn. Default: 3.")
    ] = None,
    overwrite: OverwriteOption = False,
    as_json: JsonOption = False,
    **fit_options: Any,
) -> None:
    """Train a grader, a segmenter or a leaf classifier. After an interruption, the same command resumes."""
    options = TrainOptions(
        family=get_architecture_family(architecture),
        output_path=output_path,
        architecture=architecture,
        fold_count=fold_count,
        teacher=teacher,
        combine=combine,
        kernel=kernel,
        metric=metric,
        neighbour_count=neighbour_count,
        overwrite=overwrite,
        **fit_options,
    )
    result, print_scores = _train_model(options)
    if result is None:
        return
    if as_json:
        print(json.dumps(result.summary))
        return
    if result.scores:
        print(f"On {_describe_images(result.scores)}, each scored by a model that was not trained on its group:")
        print_scores(result.scores)
    if result.test_scores:
        print(f"On the test split of {_describe_images(result.test_scores)}, which was not used for validation:")
        print_scores(result.test_scores)
    curves_clause = f", and {result.curves_path}" if result.curves_path else ""
    print(f"Wrote {output_path}, trained on {result.summary['trained_on']['images']} images{curves_clause}")


def _train_model(options: TrainOptions) -> tuple["TrainingResult[Any, Any] | None", Callable[[ScoresByName], None]]:
    """Return the result, which is None in torchrun's secondary processes, and the printer of its score tables."""
    match options.family:
        case ModelFamily.GRADER:
            from ground.training.graders.training import run_grader_training

            return run_grader_training(options, CONSOLE_FEEDBACK), _print_classifier_tables
        case ModelFamily.SEGMENTER:
            from ground.training.segmenters.training import run_segmenter_training

            return run_segmenter_training(options, CONSOLE_FEEDBACK), print_segmentation_scores
        case _:
            from ground.training.leaves.training import run_leaf_training

            return run_leaf_training(options, CONSOLE_FEEDBACK), _print_classifier_tables


def _print_classifier_tables(scores_by_name: ScoresByName) -> None:
    *_, model_scores = scores_by_name.values()
    print_classification_scores(scores_by_name)
    print_confusion_matrix(model_scores)


def _describe_images(scores_by_name: ScoresByName) -> str:
    *_, model_scores = scores_by_name.values()
    return f"{model_scores['images']} images in {model_scores['groups']} groups"
