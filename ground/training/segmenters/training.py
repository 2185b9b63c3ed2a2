"""Training of a segmenter."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from typing_extensions import TypedDict

from edge.common.errors import InputError
from ground.datasets.segmentation import load_training_masks
from ground.datasets.splits import select_held_out_masks
from ground.training.feedback import UserFeedback
from ground.training.model_files import TrainingOutputFiles
from ground.training.options import TrainOptions
from ground.training.results import FoldCount, TrainingProvenance, TrainingResult
from ground.training.segmenters.evaluation import open_any_segmenter
from models.bundle import ModelBundle
from models.callbacks import LogCallback
from models.evaluation.mask_dataset import SegmentationSample, SegmentationScores, score_folds
from models.fit.checkpoint_store import CheckpointStore
from models.fit.grader_config import TrainingDevice
from models.fit.segmenter_config import MIN_PATCH_PX, PIXEL_CLASSIFIERS, SegmenterConfig
from models.fit.segmenter_run import SegmenterTrainingRun

if TYPE_CHECKING:
    from models.train.distributed import DistributedContext


class SegmenterValidation(FoldCount, SegmentationScores):
    """The fold count, and the pooled scores of the folds."""


class SegmenterTrainingSummary(TypedDict):
    trained_on: TrainingProvenance
    validation: SegmenterValidation | FoldCount


@dataclass(frozen=True)
class SegmenterTrainer:
    context: "DistributedContext | None"  # None if only pixel classifiers are trained, which need no torch
    log: LogCallback

    @property
    def is_main_process(self) -> bool:
        return self.context is None or self.context.is_main_process

    def fit_model(
        self,
        run: SegmenterTrainingRun,
        stage_name: str,
        checkpoints: CheckpointStore | None,
        held_out: Sequence[SegmentationSample] = (),
    ) -> ModelBundle:
        def log_progress(message: str) -> None:
            if self.is_main_process:
                self.log(f"{stage_name}: {message}")

        if self.context is None or run.config.is_pixel_classifier:
            log_progress("fitting the colour table")
            return run.fit_pixel_classifier()
        from models.train.segmenter_trainer import train_segmenter_network

        return train_segmenter_network(run, held_out, self.context, log_progress, checkpoints)


@contextmanager
def open_segmenter_trainer(
    architectures: Sequence[str], device: TrainingDevice | None, log: LogCallback
) -> Iterator[SegmenterTrainer]:
    """Import torch and join its process group only if `architectures` includes a network."""
    if set(architectures) <= set(PIXEL_CLASSIFIERS):
        yield SegmenterTrainer(None, log)
        return
    from models.train.distributed import init_distributed

    with init_distributed(device or TrainingDevice.AUTO) as context:
        yield SegmenterTrainer(context, log)


def run_segmenter_training(
    options: TrainOptions, feedback: UserFeedback
) -> TrainingResult[SegmenterTrainingSummary, SegmentationScores] | None:
    """Validate, train and save a segmenter. Under torchrun, every process but the first returns None.

    Training is slow, so without --folds the validated model is saved instead of training another on all images.
    """
    architecture = options.architecture
    if architecture in PIXEL_CLASSIFIERS and (options.size_px or options.epochs):
        raise InputError(f"{architecture} has no patches or epochs. Remove --size and --epochs.")
    patch_px = MIN_PATCH_PX if options.size_px is None else options.size_px
    config = SegmenterConfig(architecture, patch_px, options.epochs, options.seed)
    output_files = TrainingOutputFiles(options.output_path, options.overwrite)
    dataset = load_training_masks(options.dataset_directory, options.target, feedback.log)
    masks = select_held_out_masks(dataset.classes, dataset.groups, dataset.is_held_out, options.fold_count, config.seed)
    # Creating a run validates its masks, so all are created before the first is trained.
    runs = [SegmenterTrainingRun(config, dataset.select_samples(~mask), dataset.metadata) for mask in masks]
    folds = []
    histories = []
    with open_segmenter_trainer([architecture], options.device, feedback.log) as trainer:
        for fold, (run, mask) in enumerate(zip(runs, masks, strict=True), 1):
            stage_name = f"Fold {fold} of {len(masks)}" if options.fold_count else "Training"
            held_out = dataset.select_samples(mask)
            model = trainer.fit_model(run, stage_name, output_files.checkpoints, held_out)
            folds.append((open_any_segmenter(model), held_out))
            histories.append(model.info.get("history", []))
        if options.fold_count is not None:
            run = SegmenterTrainingRun(config, dataset.select_samples(~dataset.is_held_out), dataset.metadata)
            model = trainer.fit_model(run, "Final model", output_files.checkpoints)
    if not trainer.is_main_process:
        return None

    validation: SegmenterValidation | FoldCount = FoldCount(folds=0)
    scores = {}
    if folds:
        scores[architecture] = score_folds(folds)
        validation = SegmenterValidation(folds=len(folds), **scores[architecture])
    histories = histories or [model.info.get("history", [])]
    curves_path = output_files.save_model(replace(model, info=model.info | {"validation": validation}), histories)
    summary = SegmenterTrainingSummary(trained_on=model.info["trained_on"], validation=validation)
    return TrainingResult(summary, scores, curves_path)
