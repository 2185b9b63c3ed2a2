"""Cross-validation of grader configs on images that they were not trained on."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from models.evaluation.history import TrainingHistory
from models.evaluation.image_dataset import GraderScores, LabelledImages, Predictions
from models.fit.grader_config import GraderConfig
from models.train.grader_export import convert_grader
from models.train.grader_run import GraderTrainingRun, TrainingEnvironment
from models.train.grader_trainer import train_grader
from models.train.networks import create_timm_network
from models.train.serialization import load_float_grader

INT8_ROW = "int8"


@dataclass(frozen=True)
class GraderCrossValidation:
    scores: dict[str, GraderScores]  # by row name
    histories: list[TrainingHistory]  # of the last config, per fold
    last_run: GraderTrainingRun | None  # the last fold's, with its trained networks; None if there are no folds


def cross_validate_graders(
    environment: TrainingEnvironment,
    configs: Mapping[str, GraderConfig],
    samples: LabelledImages,
    held_out_masks: Sequence[np.ndarray],
    score_int8: bool = False,
) -> GraderCrossValidation:
    """Train each config once per mask without its images, and score the pooled predictions on the held-out images.

    With `score_int8`, the last config is also converted for LiteRT, and scored as INT8_ROW.
    """
    _download_pretrained_weights(configs)
    predictions: defaultdict[str, list[Predictions]] = defaultdict(list)
    network_bytes = {}
    histories = []
    run = None
    for fold, mask in enumerate(held_out_masks, 1):
        stage_name = f"Fold {fold} of {len(held_out_masks)}" if len(held_out_masks) > 1 else "Validation"
        held_out = samples.select_subset(mask)
        run = GraderTrainingRun(environment, samples.select_subset(~mask), stage_name, held_out)
        for name, config in configs.items():
            model = train_grader(run, config)
            predictions[name].append(Predictions.from_grader(load_float_grader(model), held_out.patches))
            network_bytes[name] = model.info["float_bytes"]
        histories.append(model.info["history"])
        if score_int8:
            environment.log(f"{stage_name}: converting to int8")
            content, grader = convert_grader(model, "litert")
            predictions[INT8_ROW].append(Predictions.from_grader(grader, held_out.patches))
            network_bytes[INT8_ROW] = len(content)

    *_, last_config = configs.values()
    scores: dict[str, GraderScores] = {}
    for name, folds in predictions.items():
        scores[name] = {
            **Predictions.from_folds(folds).compute_scores(samples.concatenate_folds(held_out_masks), samples.labels),
            "network_bytes": network_bytes[name],
            "pretrained": configs.get(name, last_config).uses_pretrained_weights,
        }
    return GraderCrossValidation(scores, histories, run)


def score_graders(
    run: GraderTrainingRun, configs: Mapping[str, GraderConfig], samples: LabelledImages
) -> dict[str, GraderScores]:
    """Score the networks of `run` on `samples`, by row name."""
    scores: dict[str, GraderScores] = {}
    for name, config in configs.items():
        model = train_grader(run, config)
        scores[name] = {
            **Predictions.from_grader(load_float_grader(model), samples.patches).compute_scores(
                samples, samples.labels
            ),
            "network_bytes": model.info["float_bytes"],
            "pretrained": config.uses_pretrained_weights,
        }
    return scores


def _download_pretrained_weights(configs: Mapping[str, GraderConfig]) -> None:
    """Fail early if any weights are unavailable, instead of after the other networks have trained."""
    members = [member for config in configs.values() for member in config.member_configs]
    for timm_name in {member.architecture_spec.timm_name for member in members if member.uses_pretrained_weights}:
        assert timm_name is not None
        create_timm_network(timm_name, pretrained=True)
