"""Training and comparison of leaf classifiers."""

import json
from dataclasses import replace

from typing_extensions import TypedDict

from edge.common.errors import InputError
from ground.datasets.splits import select_held_out_masks
from ground.training.feedback import UserFeedback
from ground.training.leaves.datasets import load_training_features
from ground.training.model_files import TrainingOutputFiles
from ground.training.options import CompareOptions, TrainOptions
from ground.training.results import FoldCount, TrainingProvenance, TrainingResult
from models.evaluation.fingerprints import pack_fingerprints
from models.evaluation.history import TrainingHistory
from models.evaluation.image_dataset import ModelScores
from models.leaves.config import (
    CNN_ARCHITECTURE,
    FEATURE_SETS,
    PAPER_ARCHITECTURES,
    LeafClassifierConfig,
    list_paper_configs,
)
from models.leaves.model import HISTORY_MEMBER


class LeafValidation(FoldCount, ModelScores):
    """The fold count, and the pooled scores of the folds."""


class LeafTrainingSummary(TypedDict):
    trained_on: TrainingProvenance
    validation: LeafValidation | FoldCount


def run_leaf_training(
    options: TrainOptions, feedback: UserFeedback
) -> TrainingResult[LeafTrainingSummary, ModelScores]:
    """Validate, train and save a leaf classifier."""
    config = LeafClassifierConfig.from_options(
        options.architecture,
        options.feature_set,
        options.seed,
        kernel=options.kernel,
        metric=options.metric,
        neighbours=options.neighbour_count,
        epochs=options.epochs,
        size=options.size_px,
        pretrained=options.pretrained,
    )
    output_files = TrainingOutputFiles(options.output_path, options.overwrite)
    dataset, is_held_out = load_training_features(options.dataset_directory, [config], feedback)
    masks = select_held_out_masks(
        dataset.samples.classes, dataset.samples.groups, is_held_out, options.fold_count, options.seed
    )
    validation: LeafValidation | FoldCount = FoldCount(folds=0)
    fold_histories: list[TrainingHistory] = []
    scores = {}
    if masks:
        scores[config.display_name], fold_histories = dataset.cross_validate(config, masks)
        validation = LeafValidation(folds=len(masks), **scores[config.display_name])

    training = dataset.select_subset(~is_held_out & dataset.is_leaf_found)
    classifier, history = training.train_classifier(config)
    samples = training.samples
    provenance = TrainingProvenance(
        source=samples.metadata["trained_on"]["source"], images=len(samples), groups=len(set(samples.groups))
    )
    summary = LeafTrainingSummary(trained_on=provenance, validation=validation)
    bundle = classifier.to_bundle(test_image=samples.patches[-1])
    bundle = replace(
        bundle,
        info={**bundle.info, **samples.metadata, **summary},
        members={**bundle.members, **pack_fingerprints(samples.patches), HISTORY_MEMBER: json.dumps(history).encode()},
    )
    return TrainingResult(summary, scores, output_files.save_model(bundle, fold_histories or [history]))


def compare_leaf_classifiers(options: CompareOptions, feedback: UserFeedback) -> dict[str, ModelScores]:
    """Return the scores by row name."""
    feature_sets = FEATURE_SETS if options.feature_set is None else (options.feature_set,)
    architectures = dict.fromkeys(options.architectures or PAPER_ARCHITECTURES)
    configs = []
    for feature_set in feature_sets:
        for architecture in architectures:
            if architecture != CNN_ARCHITECTURE:
                configs += list_paper_configs(architecture, feature_set, options.seed, options.epochs)
    cnn_options = {"size": options.size_px, "pretrained": options.pretrained}
    if CNN_ARCHITECTURE in architectures:
        configs.append(LeafClassifierConfig.from_options(CNN_ARCHITECTURE, None, options.seed, **cnn_options))
    elif any(value is not None for value in cnn_options.values()):
        raise InputError("Of the leaf classifiers, only leaf-cnn takes --size and --pretrained. Remove them.")
    dataset, is_held_out = load_training_features(options.dataset_directory, configs, feedback)
    masks = select_held_out_masks(
        dataset.samples.classes, dataset.samples.groups, is_held_out, options.fold_count, options.seed
    )
    scores = {}
    with feedback.track_progress("Comparing", "classifiers") as report_progress:
        for config in configs:
            scores[config.display_name], _ = dataset.cross_validate(config, masks)
            report_progress(len(scores), len(configs))
    return scores
