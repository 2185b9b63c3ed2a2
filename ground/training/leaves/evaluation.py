"""Evaluation and export of a leaf classifier."""

from dataclasses import replace

from typing_extensions import TypedDict

from edge.common.output_files import staged_output_file, validate_output_file
from ground.training.feedback import UserFeedback
from ground.training.leaves.datasets import load_scoring_features
from ground.training.options import EvaluateOptions, ExportOptions
from ground.training.overlap import reject_training_overlap, warn_of_training_overlap
from ground.training.results import ModelEvaluation
from models.bundle import write_bundle
from models.evaluation.fingerprints import count_training_images
from models.evaluation.image_dataset import ModelScores
from models.leaves.model import HISTORY_MEMBER, load_leaf_classifier


class LeafExportSummary(TypedDict):
    file_bytes: int
    int8: bool  # always False
    flies: bool  # always False


class ScoredLeafExportSummary(ModelScores, LeafExportSummary):
    source: str  # the name of the dataset that was scored


def evaluate_leaf_classifier(options: EvaluateOptions, feedback: UserFeedback) -> tuple[str, ModelEvaluation]:
    """Return the classifier's display name and its evaluation."""
    classifier, bundle = load_leaf_classifier(options.model_path)
    dataset = load_scoring_features(options.dataset_directory, classifier, feedback)
    overlap_count = count_training_images(bundle, dataset.samples.patches)
    warn_of_training_overlap(overlap_count, len(dataset.samples), feedback.log)
    evaluation: ModelEvaluation = {
        **dataset.score_classifier(classifier),
        "file_bytes": options.model_path.stat().st_size,
        "images_trained_on": overlap_count,
        "backend": "numpy",
    }
    return classifier.config.display_name, evaluation


def run_leaf_export(
    options: ExportOptions, feedback: UserFeedback
) -> tuple[str, ScoredLeafExportSummary | LeafExportSummary]:
    """Copy a classifier that passes its self-test, with its scores and without its history. Nothing is converted.

    Return the classifier's display name and the summary.
    """
    validate_output_file(options.output_path, options.overwrite)
    classifier, bundle = load_leaf_classifier(options.model_path)
    scores = bundle.info.get("scores", {})
    if options.dataset_directory:
        dataset = load_scoring_features(options.dataset_directory, classifier, feedback)
        reject_training_overlap(count_training_images(bundle, dataset.samples.patches), options.dataset_directory)
        scores = {**dataset.score_classifier(classifier), **dataset.samples.metadata["trained_on"]}
    members = {name: content for name, content in bundle.members.items() if name != HISTORY_MEMBER}
    with staged_output_file(options.output_path, options.overwrite) as staged_path:
        write_bundle(staged_path, replace(bundle, info=bundle.info | {"scores": scores}, members=members))
    file_summary = LeafExportSummary(file_bytes=options.output_path.stat().st_size, int8=False, flies=False)
    return classifier.config.display_name, scores | file_summary
