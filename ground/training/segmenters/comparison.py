"""Comparison of segmenters: a table of architectures, or one network's sweep over patch sizes and resolutions."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
from typing_extensions import TypedDict

from edge.common.errors import InputError
from edge.common.output_files import staged_output_file
from ground.datasets.segmentation import SegmentationDataset, load_training_masks
from ground.datasets.splits import select_held_out_masks
from ground.training.feedback import UserFeedback
from ground.training.options import CompareOptions
from ground.training.segmenters.evaluation import open_any_segmenter
from ground.training.segmenters.training import SegmenterTrainer, open_segmenter_trainer
from models.bundle import ModelBundle, open_bundle, write_bundle
from models.errors import ModelError
from models.evaluation.mask_dataset import SegmentationSample, SegmentationScores, score_folds
from models.fit.checkpoint_store import CheckpointStore
from models.fit.segmenter_config import MAX_PATCH_PX, MIN_PATCH_PX, NETWORKS, PIXEL_CLASSIFIERS, SegmenterConfig
from models.fit.segmenter_run import RUN_DIGEST_KEY, SegmenterTrainingRun

FLIGHT_ARCHITECTURE = "unet-light"  # the table scores it in int8 too
MAX_DOWNSAMPLING_FACTOR = 16


class SweepScores(SegmentationScores):
    coarser: int  # the downsampling factor
    patch_px: int


class SweepSummary(TypedDict):
    architecture: str
    study: list[SweepScores]


class _TrainedFold(NamedTuple):
    model: ModelBundle
    held_out: list[SegmentationSample]


def compare_segmenters(options: CompareOptions, feedback: UserFeedback) -> dict[str, SegmentationScores] | None:
    """Return the scores by row name. Under torchrun, every process but the first returns None."""
    architectures = list(dict.fromkeys(options.architectures or [*NETWORKS, *PIXEL_CLASSIFIERS]))
    patch_px = MIN_PATCH_PX if options.size_px is None else options.size_px
    configs = [SegmenterConfig(name, patch_px, options.epochs, options.seed) for name in architectures]
    validator = _CrossValidator.from_options(options, feedback)
    scores = {}
    with open_segmenter_trainer(architectures, options.device, feedback.log) as trainer:
        for config in configs:
            folds = validator.train_folds(trainer, config)
            scores[config.architecture] = _score_models(folds)
            if config.architecture == FLIGHT_ARCHITECTURE:
                feedback.log(f"{FLIGHT_ARCHITECTURE}: converting to int8")
                scores[f"{FLIGHT_ARCHITECTURE} int8"] = _score_models(map(_quantize_fold, folds))
    return scores if trainer.is_main_process else None


def sweep_segmenter(options: CompareOptions, feedback: UserFeedback) -> SweepSummary | None:
    """Score every combination of --patches and --coarser. Under torchrun, only the first process has a result."""
    architecture, *other_architectures = dict.fromkeys(options.architectures or ["unet"])
    if other_architectures or (options.patch_sizes and (options.size_px or architecture in PIXEL_CLASSIFIERS)):
        raise InputError("--patches and --coarser apply to one network. Pass at most one --arch, and not --size too.")
    if options.patch_sizes:
        patch_sizes_px = _parse_integers("--patches", options.patch_sizes, MAX_PATCH_PX)
    else:
        patch_sizes_px = [MIN_PATCH_PX if options.size_px is None else options.size_px]
    configs = [SegmenterConfig(architecture, patch_px, options.epochs, options.seed) for patch_px in patch_sizes_px]
    factors = _parse_integers("--coarser", options.downsampling_factors or "1", MAX_DOWNSAMPLING_FACTOR)
    validator = _CrossValidator.from_options(options, feedback)
    results: list[SweepScores] = []
    with open_segmenter_trainer([architecture], options.device, feedback.log) as trainer:
        for factor, config in product(factors, configs):
            scores = _score_models(validator.train_folds(trainer, config, factor))
            results.append({"coarser": factor, "patch_px": config.patch_px, **scores})
    return SweepSummary(architecture=architecture, study=results) if trainer.is_main_process else None


@dataclass(frozen=True)
class _CrossValidator:
    dataset: SegmentationDataset
    held_out_masks: Sequence[np.ndarray]
    cache_directory: Path | None
    cached_paths: dict[str, Path]  # by the digest of the training run

    @classmethod
    def from_options(cls, options: CompareOptions, feedback: UserFeedback) -> "_CrossValidator":
        dataset = load_training_masks(options.dataset_directory, options.target, feedback.log)
        masks = select_held_out_masks(
            dataset.classes, dataset.groups, dataset.is_held_out, options.fold_count, options.seed
        )
        cached_paths = _index_cached_models(options.cache_directory) if options.cache_directory else {}
        return cls(dataset, masks, options.cache_directory, cached_paths)

    def train_folds(
        self, trainer: SegmenterTrainer, config: SegmenterConfig, downsampling_factor: int = 1
    ) -> list[_TrainedFold]:
        metadata = dict(self.dataset.metadata)
        if "gsd_m" in metadata:
            metadata["gsd_m"] *= downsampling_factor
        stage_name = config.architecture
        if not config.is_pixel_classifier:
            stage_name += f" at {config.patch_px} px"
        if downsampling_factor > 1:
            stage_name += f", {downsampling_factor}x coarser"
        folds = []
        for mask in self.held_out_masks:
            training = [sample.downsample_by(downsampling_factor) for sample in self.dataset.select_samples(~mask)]
            held_out = [sample.downsample_by(downsampling_factor) for sample in self.dataset.select_samples(mask)]
            model = self._load_or_train_model(trainer, SegmenterTrainingRun(config, training, metadata), stage_name)
            folds.append(_TrainedFold(model, held_out))
        return folds

    def _load_or_train_model(
        self, trainer: SegmenterTrainer, run: SegmenterTrainingRun, stage_name: str
    ) -> ModelBundle:
        if self.cache_directory is None:
            return trainer.fit_model(run, stage_name, checkpoints=None)
        if run.digest in self.cached_paths:
            trainer.log(f"{stage_name}: reusing {self.cached_paths[run.digest]}")
            with open_bundle(self.cached_paths[run.digest]) as bundle:
                open_any_segmenter(bundle)  # within the block, so that corruption is reported with the path
                return bundle
        path = self.cache_directory / f"{run.config.architecture}-{run.digest[:8]}.model"
        checkpoints = CheckpointStore(path)
        model = trainer.fit_model(run, stage_name, checkpoints)
        if trainer.is_main_process:
            with staged_output_file(path, overwrite=True) as staged_path:
                write_bundle(staged_path, model)
            checkpoints.remove_checkpoints()
        return model


def _index_cached_models(directory: Path) -> dict[str, Path]:
    """Key the unexported segmenters in `directory` by run digest. Other files are ignored."""
    directory.mkdir(parents=True, exist_ok=True)
    paths = {}
    for path in sorted(directory.iterdir()):
        with suppress(ModelError), open_bundle(path) as bundle:
            if RUN_DIGEST_KEY in bundle.info and "tiling" not in bundle.info:
                paths[bundle.info[RUN_DIGEST_KEY]] = path
    return paths


def _quantize_fold(fold: _TrainedFold) -> _TrainedFold:
    from models.train.segmenter_export import quantize_segmenter, select_tiling

    return fold._replace(model=quantize_segmenter(fold.model, "litert", select_tiling(fold.model)))


def _score_models(folds: Iterable[_TrainedFold]) -> SegmentationScores:
    return score_folds((open_any_segmenter(fold.model), fold.held_out) for fold in folds)


def _parse_integers(flag: str, text: str, maximum: int) -> list[int]:
    """Parse a list of integers from 1 to `maximum`, and return the distinct ones in ascending order."""
    parts = re.split(r"[,;\s]+", text.strip(",; "))
    if not all(re.fullmatch(r"[0-9]{1,4}", part) and 1 <= int(part) <= maximum for part in parts):
        raise InputError(f"{flag} is {text}. Pass comma-separated integers from 1 to {maximum}.")
    return sorted(set(map(int, parts)))
