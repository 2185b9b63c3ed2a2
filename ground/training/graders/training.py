"""Training and comparison of graders."""

from dataclasses import replace

from typing_extensions import NotRequired, TypedDict

from edge.common.errors import InputError
from ground.datasets.classification import open_dataset
from ground.datasets.loading import load_grouped_images
from ground.training.feedback import UserFeedback
from ground.training.graders.splits import GraderSplits, split_grader_images
from ground.training.model_files import TrainingOutputFiles
from ground.training.options import CompareOptions, FitOptions, TrainOptions
from ground.training.results import TrainingProvenance, TrainingResult
from models.callbacks import discard_message
from models.evaluation.image_dataset import GraderScores
from models.fit.grader_config import (
    DEFAULT_ARCHITECTURE,
    DEFAULT_SIZE_PX,
    DEFAULT_WIDTH,
    MAIZE_ARCHITECTURES,
    PAPER_SIZE_PX,
    PAPER_WIDTH,
    CombineMethod,
    GraderConfig,
    TrainingDevice,
    TrainingRecipe,
    build_cotton_ablation,
)

# The functional syntax keeps the key "float" from shadowing the built-in type.
GraderValidation = TypedDict(  # noqa: UP013
    "GraderValidation",
    {
        "folds": int,
        "float": NotRequired[GraderScores],
        "litert": NotRequired[GraderScores],
        "sources": NotRequired[dict[str, GraderScores]],  # the teachers and ensemble members, by row name
    },
)


class GraderTrainingSummary(TypedDict):
    trained_on: TrainingProvenance
    validation: GraderValidation
    test: NotRequired[dict[str, GraderScores]]  # by row name, with the saved model last


def run_grader_training(
    options: TrainOptions, feedback: UserFeedback
) -> TrainingResult[GraderTrainingSummary, GraderScores] | None:
    """Validate, train and save a grader. Under torchrun, every process but the first returns None."""
    config = _build_config(options, options.architecture, options.teacher, options.combine or CombineMethod.WEIGHTED)
    output_files = TrainingOutputFiles(options.output_path, options.overwrite)
    configs = config.expand_dependencies()
    samples, is_held_out, masks, test_samples = _load_splits(options, configs, feedback)

    from models.train.distributed import init_distributed
    from models.train.grader_run import GraderTrainingRun, TrainingEnvironment
    from models.train.grader_trainer import train_grader
    from models.train.validation import INT8_ROW, cross_validate_graders, score_graders

    with init_distributed(options.device or TrainingDevice.AUTO) as context:
        log = feedback.log if context.is_main_process else discard_message
        environment = TrainingEnvironment(context, log, output_files.checkpoints)
        score_int8 = bool(options.fold_count) and not config.is_ensemble
        cross_validation = cross_validate_graders(environment, configs, samples, masks, score_int8)
        run = cross_validation.last_run
        # A model validated on groups.csv's own split has already been trained on every training image.
        if run is None or options.fold_count or not is_held_out.any():
            run = GraderTrainingRun(environment, samples.select_subset(~is_held_out), "Final model")
        model = train_grader(run, config)
        test_scores = score_graders(run, configs, test_samples) if test_samples else {}
    if not context.is_main_process:
        return None

    validation: GraderValidation = {"folds": len(masks)}
    if masks:
        *source_names, model_name = configs
        validation["float"] = cross_validation.scores[model_name]
        if score_int8:
            validation["litert"] = cross_validation.scores[INT8_ROW]
        if source_names:
            validation["sources"] = {name: cross_validation.scores[name] for name in source_names}
    histories = cross_validation.histories or [model.info["history"]]
    summary = GraderTrainingSummary(trained_on=model.info["trained_on"], validation=validation)
    if test_scores:
        summary["test"] = test_scores
    curves_path = output_files.save_model(replace(model, info={**model.info, **summary}), histories)
    return TrainingResult(summary, cross_validation.scores, curves_path, test_scores)


def compare_graders(options: CompareOptions, feedback: UserFeedback) -> dict[str, GraderScores] | None:
    """Return the scores by row name. Under torchrun, every process but the first returns None."""
    base_config = _build_config(options, DEFAULT_ARCHITECTURE)
    configs: dict[str, GraderConfig] = {}
    if options.paper == "cotton":
        configs = build_cotton_ablation(base_config)
    else:
        for architecture in options.architectures or MAIZE_ARCHITECTURES:
            configs |= replace(base_config, architecture=architecture).expand_dependencies()
    splits = _load_splits(options, configs, feedback)

    from models.train.distributed import init_distributed
    from models.train.grader_run import TrainingEnvironment
    from models.train.validation import cross_validate_graders

    with init_distributed(options.device or TrainingDevice.AUTO) as context:
        environment = TrainingEnvironment(context, feedback.log if context.is_main_process else discard_message)
        scores = cross_validate_graders(environment, configs, splits.samples, splits.validation_masks).scores
    return scores if context.is_main_process else None


def _build_config(
    options: FitOptions, architecture: str, teacher: str | None = None, combine: CombineMethod = CombineMethod.WEIGHTED
) -> GraderConfig:
    recipe = options.recipe or TrainingRecipe.DEFAULT
    is_paper = recipe == TrainingRecipe.PAPER
    size_px = PAPER_SIZE_PX if is_paper else DEFAULT_SIZE_PX
    width = PAPER_WIDTH if is_paper else DEFAULT_WIDTH
    return GraderConfig(
        architecture=architecture,
        size_px=size_px if options.size_px is None else options.size_px,
        width=width if options.width is None else options.width,
        epochs=options.epochs,
        seed=options.seed,
        pretrained=True if options.pretrained is None else options.pretrained,
        teacher=teacher,
        enhance=bool(options.enhance),
        combine=combine,
        recipe=recipe,
        scratch_backbone=options.scratch_backbone,
    )


def _load_splits(options: FitOptions, configs: dict[str, GraderConfig], feedback: UserFeedback) -> GraderSplits:
    """Validate --from-scratch against `configs`, and load the dataset."""
    members = [member for config in configs.values() for member in config.member_configs]
    if options.scratch_backbone and options.scratch_backbone not in {member.backbone for member in members}:
        backbones = ", ".join(dict.fromkeys(member.backbone for member in members))
        raise InputError(f"--from-scratch is {options.scratch_backbone!r}. Choose from {backbones}.")
    dataset = open_dataset(options.dataset_directory, log=feedback.log)
    samples = load_grouped_images(dataset, members[0].size_px, feedback.log)
    use_cotton_split = any(config.follows_cotton_paper for config in configs.values())
    return split_grader_images(dataset, samples, options.fold_count, options.seed, use_cotton_split)
