"""Evaluation and export of a grader."""

from pathlib import Path
from typing import NamedTuple

from typing_extensions import NotRequired, TypedDict

from edge.common.errors import InputError
from edge.common.output_files import staged_output_file, validate_output_file
from ground.datasets.loading import load_scoring_images
from ground.datasets.radiometry import Radiometry
from ground.training.feedback import UserFeedback
from ground.training.graders.feature_models import evaluate_feature_grader, load_feature_grader
from ground.training.options import EvaluateOptions, ExportOptions
from ground.training.overlap import reject_training_overlap, warn_of_training_overlap
from ground.training.results import FLOAT_RUNTIME, ExportResult, ModelEvaluation
from ground.trials.pooling import validate_image_scale
from models.bundle import ModelBundle, open_bundle, write_bundle
from models.evaluation.fingerprints import count_training_images
from models.evaluation.image_dataset import Predictions
from models.grading.grader import KIND, NETWORK_MEMBERS, TRAINED_KIND, Grader, load_grader


class LoadedGrader(NamedTuple):
    grader: Grader
    bundle: ModelBundle
    runtime: str  # an int8 backend, or FLOAT_RUNTIME


class GraderExportSummary(TypedDict):
    agreement: dict[str, float]  # by backend: the fraction of images with the same grade as in float
    held_out_inputs: NotRequired[int]  # with --dataset
    accuracy: NotRequired[dict[str, float]]
    network_bytes: dict[str, int]


def load_any_grader(model_path: Path, backend: str | None) -> LoadedGrader:
    """Load an exported grader on `backend`, or a trained one in torch."""
    with open_bundle(model_path, KIND, TRAINED_KIND) as bundle:
        if bundle.kind == KIND:
            backend = backend or "litert"
            return LoadedGrader(load_grader(model_path, backend), bundle, backend)
        if backend:
            raise InputError(f"{model_path} is not int8, so only torch can run it. Export it, or remove --backend.")
        from models.train.serialization import load_float_grader

        return LoadedGrader(load_float_grader(bundle), bundle, FLOAT_RUNTIME)


def evaluate_grader(options: EvaluateOptions, feedback: UserFeedback) -> ModelEvaluation:
    if feature_grader := load_feature_grader(options.model_path, options.backend):
        return evaluate_feature_grader(feature_grader, options, feedback)
    grader, bundle, runtime = load_any_grader(options.model_path, options.backend)
    if runtime == FLOAT_RUNTIME:
        network_bytes = bundle.info["float_bytes"]
    else:
        network_bytes = len(bundle.members[NETWORK_MEMBERS[runtime]])
    samples = load_scoring_images(options.dataset_directory, grader.size_px, feedback.log)
    dataset_scale = Radiometry.from_manifest(samples.metadata)
    model_scale = Radiometry.from_manifest(grader.info)
    if dataset_scale and (model_scale or dataset_scale.false_colour):
        validate_image_scale(options.dataset_directory, dataset_scale, model_scale)
    overlap_count = count_training_images(bundle, samples.patches)
    warn_of_training_overlap(overlap_count, len(samples), feedback.log)
    return {
        **Predictions.from_grader(grader, samples.patches).compute_scores(samples, grader.labels),
        "network_bytes": network_bytes,
        "file_bytes": options.model_path.stat().st_size,
        "images_trained_on": overlap_count,
        "backend": runtime,
    }


def run_grader_export(options: ExportOptions, feedback: UserFeedback) -> ExportResult[GraderExportSummary]:
    validate_output_file(options.output_path, options.overwrite)
    with open_bundle(options.model_path, TRAINED_KIND) as trained:
        from models.train.grader_export import export_grader

        held_out = None
        if options.dataset_directory:
            size_px = load_any_grader(options.model_path, backend=None).grader.size_px
            held_out = load_scoring_images(options.dataset_directory, size_px, feedback.log)
            reject_training_overlap(count_training_images(trained, held_out.patches), options.dataset_directory)
        exported = export_grader(trained, held_out, feedback.log)
    with staged_output_file(options.output_path, options.overwrite) as staged_path:
        write_bundle(staged_path, exported)
    network_bytes = {backend: len(exported.members[member]) for backend, member in NETWORK_MEMBERS.items()}
    summary: GraderExportSummary = exported.info["scores"] | {"network_bytes": network_bytes}
    return ExportResult(summary, exported.info["float_bytes"])
