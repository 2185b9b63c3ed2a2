"""Assembly of a trained grader's model file: its weights, and the data that export and evaluation need."""

from itertools import zip_longest

import numpy as np

from models.bundle import ModelBundle, pack_arrays
from models.evaluation.fingerprints import pack_fingerprints
from models.evaluation.history import TrainingHistory
from models.features.plot_features import compute_leaf_colour
from models.fit.colour_head import fit_colour_head
from models.fit.grader_config import GraderConfig
from models.grading.grader import TRAINED_KIND
from models.grading.ood_detector import OodDetector, extract_descriptor, fit_ood_detector
from models.train.grader_run import GraderTrainingRun, apply_enhancement
from models.train.losses import ClassificationObjective
from models.train.networks import merge_networks
from models.train.serialization import pack_weights

CALIBRATION_PATCH_COUNT = 100
VERIFICATION_PATCH_COUNT = 200
MAX_LEAF_COLOUR_PATCHES = 200
OOD_AUGMENTED_PATCH_COUNT = 2000
OOD_ORIGINAL_PATCH_COUNT = 1000


def train_grader(run: GraderTrainingRun, config: GraderConfig) -> ModelBundle:
    samples = run.samples
    member_weights = run.get_member_weights(config)
    members = [run.get_trained_network(member) for member in config.member_configs]
    network = merge_networks([member.network for member in members]).cpu()
    history = _average_histories([member.history for member in members])
    top_grade_patches = samples.patches[samples.classes == len(samples.labels) - 1]
    top_grade_colour = compute_leaf_colour(top_grade_patches[:: len(top_grade_patches) // MAX_LEAF_COLOUR_PATCHES + 1])
    enhancement_step = "enhance, " if config.enhance else ""
    provenance = {
        "images": len(samples),
        "epochs": len(history),
        "seed": config.seed,
        "objective": run.get_objective(config).stored_name,
        "pretrained": config.uses_pretrained_weights,
        "teacher": config.teacher,
        "from_scratch": config.scratch_backbone,
    }
    info = samples.metadata | {
        "architecture": config.architecture,
        "recipe": config.recipe.value,
        "width": config.width,
        "size_px": config.size_px,
        "labels": samples.labels,
        "preprocessing": f"stretch to size_px, {enhancement_step}BGR, (value - 128) / 64",
        "enhance": config.enhance,
        "ensemble": {"combine": config.combine.value, "weights": member_weights} if config.is_ensemble else None,
        "best_leaf_bgr": top_grade_colour.tolist(),
        "float_bytes": sum(parameter.nbytes for parameter in network.parameters()),
        "trained_on": samples.metadata["trained_on"] | provenance,
        "history": history,
    }
    cache_key = (config.size_px, config.seed, config.enhance)
    if cache_key not in run.member_cache:
        run.member_cache[cache_key] = _pack_dataset_members(run, config)
    bundle_members = pack_weights(network) | run.member_cache[cache_key]
    if _uses_colour_head(run, config):
        bundle_members |= fit_colour_head(samples).to_members()
    return ModelBundle(TRAINED_KIND, info, bundle_members)


def _uses_colour_head(run: GraderTrainingRun, config: GraderConfig) -> bool:
    """The head reads absolute colours, so it does not suit images whose lighting is expected to differ."""
    is_lighting_variable = config.enhance or "footprint_m" in run.samples.metadata
    is_classifier = isinstance(run.get_objective(config), ClassificationObjective)
    return config.architecture_spec.use_colour_head and is_classifier and not is_lighting_variable


def _average_histories(histories: list[TrainingHistory]) -> TrainingHistory:
    """Average each metric over the members that recorded it. A member from random weights has more epochs."""
    averages = []
    for entries in zip_longest(*histories, fillvalue={}):
        names = dict.fromkeys(name for entry in entries for name in entry)
        averages.append({name: float(np.mean([entry[name] for entry in entries if name in entry])) for name in names})
    return averages


def _pack_dataset_members(run: GraderTrainingRun, config: GraderConfig) -> dict[str, bytes]:
    """Return the OOD detector, the patches on which export calibrates and verifies int8, and the fingerprints."""
    samples = run.samples
    rng = np.random.default_rng(config.seed)
    shuffled_indices = rng.permutation(len(samples))
    ood_detector = _fit_ood_detector(run, config, shuffled_indices, rng)
    calibration_patches = run.augment_samples(config, np.resize(shuffled_indices[::-1], CALIBRATION_PATCH_COUNT), rng)
    verification_indices = shuffled_indices[:VERIFICATION_PATCH_COUNT]
    export_members = pack_arrays(
        calibration_patches=apply_enhancement(calibration_patches, config),
        check_patches=samples.patches[verification_indices],
        check_classes=samples.classes[verification_indices],
    )
    return ood_detector.to_members() | export_members | pack_fingerprints(samples.patches)


def _fit_ood_detector(
    run: GraderTrainingRun, config: GraderConfig, shuffled_indices: np.ndarray, rng: np.random.Generator
) -> OodDetector:
    original_indices = shuffled_indices[:OOD_ORIGINAL_PATCH_COUNT]
    augmented_indices = np.resize(shuffled_indices, OOD_AUGMENTED_PATCH_COUNT)
    descriptors = [extract_descriptor(patch) for patch in run.samples.patches[original_indices]]
    for index in augmented_indices:  # one at a time, to bound the memory
        (patch,) = run.augment_samples(config, np.array([index]), rng)
        descriptors.append(extract_descriptor(patch))
    groups = run.samples.groups[np.append(original_indices, augmented_indices)]
    return fit_ood_detector(np.stack(descriptors), groups, rng)
