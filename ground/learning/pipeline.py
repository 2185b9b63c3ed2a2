"""The steps of `learn`: fit a model, reject it if it cannot separate the classes, and save it."""

from collections.abc import Callable
from pathlib import Path
from typing import cast

from typing_extensions import NotRequired, TypedDict

from edge.common.errors import InputError
from edge.common.output_files import staged_output_file, validate_output_file
from ground.learning.discovery import PREVIEW_SUFFIX
from ground.learning.options import LearnOptions
from ground.learning.sources import (
    LearnResult,
    build_preset,
    fit_from_directory,
    fit_from_map_areas,
    fit_from_time_ranges,
)
from models.evaluation.confusion import BinaryConfusionMatrix
from models.spray.frame_classifier import FrameClassifier
from models.spray.quality import MIN_BALANCED_ACCURACY, get_balanced_accuracy
from models.spray.serialization import SprayClassifier, save_classifier

NO_HELD_OUT_SCORE_WARNING = (
    "Warning: the model has no held-out balanced accuracy, because a class lies in only one third of the ground. "
    "Label both classes in several parts of it."
)
SEEDLING_HINT = " For targets under 8 cm, pass --min-size 0.03, which gives smaller cells."
REMEDIES_BY_PROFILE = {
    "field": "Check that the labels match the images and that --gsd is right, or label more ground of both classes.",
    "paper": "Check the labels, provide more footage of both classes, or use --profile field, which also uses colour.",
}


class LearnSummary(TypedDict):
    """The output of `learn --json`. The scores are on held-out data; spray is the positive class."""

    profile: str
    frames_left_out: int
    accuracy: float | None
    balanced_accuracy: float | None
    true_positive: int
    false_positive: int
    false_negative: int
    true_negative: int
    unknown: NotRequired[float]  # the fraction of held-out cells that are out of distribution
    training_balanced_accuracy: NotRequired[float | None]  # only if `balanced_accuracy` is None


def learn_classifier(
    options: LearnOptions, output_path: Path, overwrite: bool, progress: Callable[[int, int], None]
) -> LearnResult:
    """Fit a model and save it at `output_path`, beside its preview. Nothing is written if the model is rejected."""
    validate_output_file(output_path, overwrite)
    validate_output_file(get_preview_path(output_path), overwrite=True)
    result = build_preset(options) if options.preset else _fit_classifier(options, progress)
    with (
        staged_output_file(get_preview_path(output_path), overwrite=True) as staged_preview_path,
        staged_output_file(output_path, overwrite) as staged_path,
    ):
        save_classifier(staged_path, result.model)
        if not isinstance(result.model, FrameClassifier):
            result.preview.write(staged_preview_path, result.model)
    return result


def get_preview_path(model_path: Path) -> Path:
    return model_path.with_name(model_path.name.removesuffix(".model") + PREVIEW_SUFFIX)


def _fit_classifier(options: LearnOptions, progress: Callable[[int, int], None]) -> LearnResult:
    if options.area_paths:
        result = fit_from_map_areas(options, progress)
    elif options.times_path:
        result = fit_from_time_ranges(options, options.times_path)
    else:
        result = fit_from_directory(options)
    validate_model_quality(result.model)
    if get_balanced_accuracy(result.model) is None:
        result.messages.append(NO_HELD_OUT_SCORE_WARNING)
    return result


def validate_model_quality(model: SprayClassifier) -> None:
    """If both classes could not be held out, the model must at least separate them on its training ground."""
    accuracy = get_balanced_accuracy(model)
    data_name = "held-out data"
    if accuracy is None:
        accuracy = model.scores.get("training_balanced_accuracy") or 0.0
        data_name = "its training data"
    if accuracy < MIN_BALANCED_ACCURACY:
        raise InputError(
            f"The model cannot separate spray from non-spray, and was not saved: its balanced accuracy on {data_name} "
            f"is {accuracy:.3f}, and the minimum is {MIN_BALANCED_ACCURACY:g} (chance is 0.5). "
            + REMEDIES_BY_PROFILE[model.profile]
            + (SEEDLING_HINT if not isinstance(model, FrameClassifier) and model.spot else "")
        )


def build_learn_summary(result: LearnResult) -> LearnSummary:
    scores = result.model.scores or BinaryConfusionMatrix().to_dict()  # a preset has none
    summary = {"profile": result.model.profile, "frames_left_out": result.excluded_frame_count, **scores}
    return cast(LearnSummary, summary)
