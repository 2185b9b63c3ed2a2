"""Evaluation and export of a segmenter."""

import re
from dataclasses import replace
from pathlib import Path

from typing_extensions import TypedDict

from edge.common.errors import InputError
from edge.common.output_files import staged_output_file, validate_output_file
from ground.datasets.segmentation import load_scoring_masks
from ground.training.feedback import UserFeedback
from ground.training.options import EvaluateOptions, ExportOptions
from ground.training.overlap import reject_training_overlap, warn_of_training_overlap
from ground.training.results import FLOAT_RUNTIME, ExportResult
from models.bundle import ModelBundle, open_bundle, write_bundle
from models.evaluation.fingerprints import count_training_images
from models.evaluation.mask_dataset import SegmentationScores, score_segmenter
from models.grading.grader import NETWORK_MEMBERS
from models.segmentation.colour_table import COLOUR_TABLE_ARRAY
from models.segmentation.segmenter import KIND, TRAINED_KIND, Segmenter, load_segmenter, open_segmenter
from models.segmentation.stress import DEFAULT_STRESS_THRESHOLDS, StressThresholds

DEFAULT_BACKEND = "litert"
MAX_GSD_RATIO = 1.3  # between the training and scoring images, without a warning


class SegmenterEvaluation(SegmentationScores):
    architecture: str
    target: int
    file_bytes: int
    images_trained_on: int
    backend: str  # an int8 backend, FLOAT_RUNTIME or "table"


class SegmenterExportSummary(TypedDict):
    iou: dict[str, float]  # for "float" and each backend
    on: str  # "held-out pictures" or "training patches"
    images: int
    network_bytes: dict[str, int]


def open_any_segmenter(bundle: ModelBundle) -> Segmenter:
    """Run a colour table or an int8 network directly, and an unexported network in torch."""
    if bundle.kind == KIND:
        return open_segmenter(bundle)
    from models.train.segmenter_trainer import load_float_segmenter

    return load_float_segmenter(bundle)


def load_any_segmenter(model_path: Path, backend: str | None) -> Segmenter:
    """Load a segmenter's file. `backend` applies only to an int8 network."""
    with open_bundle(model_path, KIND, TRAINED_KIND) as bundle:
        if bundle.kind == TRAINED_KIND:
            return open_any_segmenter(bundle)
        return load_segmenter(model_path, backend or DEFAULT_BACKEND)


def parse_stress_thresholds(text: str) -> StressThresholds:
    """Parse --levels: two ratios or percentages."""
    parts = re.split(r"\s*[,;\s]\s*", text.strip())
    try:
        mild, severe = (float(part[:-1]) / 100 if part.endswith("%") else float(part) for part in parts)
        return StressThresholds(mild, severe)
    except ValueError as error:
        raise InputError(f"--levels is {text}. Pass two increasing ratios from 0 to 1, such as 0.05,0.165.") from error


def evaluate_segmenter(options: EvaluateOptions, feedback: UserFeedback) -> SegmenterEvaluation:
    segmenter = load_any_segmenter(options.model_path, options.backend)
    with open_bundle(options.model_path, KIND, TRAINED_KIND) as bundle:
        target = bundle.info["target"] if options.target is None else options.target
        dataset = load_scoring_masks(options.dataset_directory, target, feedback.log)
        overlap_count = count_training_images(bundle, (sample.image for sample in dataset.samples))
        architecture = bundle.info["architecture"]
    warn_of_training_overlap(overlap_count, len(dataset.samples), feedback.log)
    dataset_gsd_m = dataset.metadata.get("gsd_m")
    if segmenter.gsd_m and dataset_gsd_m and not 1 / MAX_GSD_RATIO < segmenter.gsd_m / dataset_gsd_m < MAX_GSD_RATIO:
        feedback.log(
            f"Warning: the model was trained at a GSD of {segmenter.gsd_m:.2g} m, "
            f"and these images have {dataset_gsd_m:.2g} m."
        )
    return {
        **score_segmenter(segmenter, dataset.samples),
        "architecture": architecture,
        "target": dataset.metadata["target"],
        "file_bytes": options.model_path.stat().st_size,
        "images_trained_on": overlap_count,
        "backend": _get_runtime_name(bundle, options.backend),
    }


def run_segmenter_export(options: ExportOptions, feedback: UserFeedback) -> ExportResult[SegmenterExportSummary]:
    validate_output_file(options.output_path, options.overwrite)
    thresholds = StressThresholds(*DEFAULT_STRESS_THRESHOLDS)
    if options.stress_thresholds is not None:
        thresholds = parse_stress_thresholds(options.stress_thresholds)
    with open_bundle(options.model_path, KIND, TRAINED_KIND) as trained:
        if trained.kind == KIND:
            raise InputError(
                f"Model {options.model_path} needs no export. Pass it directly to `predict` or `evaluate`."
            )
        held_out = []
        if options.dataset_directory:
            held_out = load_scoring_masks(options.dataset_directory, trained.info["target"], feedback.log).samples
            overlap_count = count_training_images(trained, (sample.image for sample in held_out))
            reject_training_overlap(overlap_count, options.dataset_directory)
        from models.train.segmenter_export import export_segmenter

        exported = export_segmenter(trained, held_out, options.tile_px, feedback.log)
    info = exported.info | {"stress_levels": [thresholds.mild, thresholds.severe]}
    with staged_output_file(options.output_path, options.overwrite) as staged_path:
        write_bundle(staged_path, replace(exported, info=info))
    network_bytes = {backend: len(exported.members[member]) for backend, member in NETWORK_MEMBERS.items()}
    summary: SegmenterExportSummary = exported.info["scores"] | {"network_bytes": network_bytes}
    return ExportResult(summary, exported.info["float_bytes"])


def _get_runtime_name(bundle: ModelBundle, backend: str | None) -> str:
    if bundle.kind == TRAINED_KIND:
        return FLOAT_RUNTIME
    return "table" if bundle.has_array(COLOUR_TABLE_ARRAY) else backend or DEFAULT_BACKEND
