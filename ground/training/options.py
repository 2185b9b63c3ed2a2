"""The options of the five model commands, and the model families to which each applies.

None means that the user did not pass the option, so the family's default applies. This module imports nothing heavy,
so that `--help` stays fast.
"""

# ruff: noqa: RUF009 (restrict_option returns a dataclass field, not a shared default)

from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from edge.common.errors import InputError
from ground.training.model_family import ModelFamily
from models.fit.grader_config import CombineMethod, TrainingDevice, TrainingRecipe

GRADER = ModelFamily.GRADER
SEGMENTER = ModelFamily.SEGMENTER
LEAF_CLASSIFIER = ModelFamily.LEAF_CLASSIFIER
SPRAY = ModelFamily.SPRAY


def restrict_option(flag: str, *families: ModelFamily) -> Any:
    """Declare a dataclass field that defaults to None, and whose command-line `flag` applies only to `families`."""
    return field(default=None, metadata={"flag": flag, "families": families})


@dataclass(frozen=True, kw_only=True)
class FamilyOptions:
    family: ModelFamily

    def __post_init__(self) -> None:
        """Reject an option that does not apply to `family`, so that none is silently ignored."""
        for option in fields(self):
            is_passed = getattr(self, option.name) is not None
            if is_passed and option.metadata and self.family not in option.metadata["families"]:
                raise InputError(f"{option.metadata['flag']} does not apply to a {self.family.value}. Remove it.")


@dataclass(frozen=True, kw_only=True)
class FitOptions(FamilyOptions):
    """The options that `train` and `compare` share."""

    dataset_directory: Path
    seed: int = 0
    fold_count: int | None = None
    epochs: int | None = None
    recipe: TrainingRecipe | None = restrict_option("--recipe", GRADER)
    size_px: int | None = None
    device: TrainingDevice | None = restrict_option("--device", GRADER, SEGMENTER)
    width: float | None = restrict_option("--width", GRADER)
    pretrained: bool | None = restrict_option("--pretrained", GRADER, LEAF_CLASSIFIER)
    scratch_backbone: str | None = restrict_option("--from-scratch", GRADER)
    enhance: bool | None = restrict_option("--enhance", GRADER)
    target: int | None = restrict_option("--target", SEGMENTER)
    feature_set: str | None = restrict_option("--features", LEAF_CLASSIFIER)


@dataclass(frozen=True, kw_only=True)
class TrainOptions(FitOptions):
    architecture: str
    output_path: Path
    overwrite: bool = False
    teacher: str | None = restrict_option("--teacher", GRADER)
    combine: CombineMethod | None = restrict_option("--combine", GRADER)
    kernel: str | None = restrict_option("--kernel", LEAF_CLASSIFIER)
    metric: str | None = restrict_option("--metric", LEAF_CLASSIFIER)
    neighbour_count: int | None = restrict_option("--neighbours", LEAF_CLASSIFIER)


@dataclass(frozen=True, kw_only=True)
class CompareOptions(FitOptions):
    paper: str | None = None
    architectures: tuple[str, ...] = ()
    patch_sizes: str | None = restrict_option("--patches", SEGMENTER)
    downsampling_factors: str | None = restrict_option("--coarser", SEGMENTER)
    cache_directory: Path | None = restrict_option("--keep", SEGMENTER)


@dataclass(frozen=True, kw_only=True)
class EvaluateOptions(FamilyOptions):
    model_path: Path
    dataset_directory: Path
    backend: str | None = restrict_option("--backend", GRADER, SEGMENTER)
    target: int | None = restrict_option("--target", SEGMENTER)
    gsd_m: float | None = restrict_option("--gsd", SPRAY)
    is_gsd_trusted: bool | None = restrict_option("--trust-gsd", SPRAY)
    spray_labels: list[str] | None = restrict_option("--spray", SPRAY)
    non_spray_labels: list[str] | None = restrict_option("--non-spray", SPRAY)
    unsure_labels: list[str] | None = restrict_option("--unsure", SPRAY)
    rest_is_non_spray: bool | None = restrict_option("--rest-is-non-spray", SPRAY)


@dataclass(frozen=True, kw_only=True)
class ExportOptions(FamilyOptions):
    model_path: Path
    output_path: Path
    overwrite: bool = False
    dataset_directory: Path | None = None
    tile_px: int | None = restrict_option("--size", SEGMENTER)
    stress_thresholds: str | None = restrict_option("--levels", SEGMENTER)


@dataclass(frozen=True, kw_only=True)
class PredictOptions(FamilyOptions):
    model_path: Path
    input_path: Path
    card_level: int
    grey_card_path: Path | None = restrict_option("--grey-card", *(set(ModelFamily) - {SPRAY}))
    output_directory: Path | None = None
    overwrite: bool = False
    backend: str | None = restrict_option("--backend", GRADER, SEGMENTER)
    rates: str | None = restrict_option("--rates", GRADER, SEGMENTER, SPRAY)
    bands: str | None = restrict_option("--bands", GRADER, SEGMENTER, SPRAY)
    white_level: float | None = restrict_option("--white", GRADER, SEGMENTER, SPRAY)
    reference_path: Path | None = restrict_option("--reference", GRADER)
    reference_target_path: Path | None = restrict_option("--like", GRADER)
    stress_thresholds: str | None = restrict_option("--levels", SEGMENTER)
    square_m: float | None = restrict_option("--square", SEGMENTER)
    inset_m: float | None = restrict_option("--inset", GRADER, SEGMENTER)
    polygons_path: Path | None = restrict_option("--polygons", GRADER, SEGMENTER)
    id_field: str | None = restrict_option("--id-field", GRADER, SEGMENTER)
    grid: str | None = restrict_option("--grid", GRADER, SEGMENTER)
    guard: str | None = restrict_option("--guard", GRADER, SEGMENTER)
    rotation_deg: float | None = restrict_option("--rotation", GRADER, SEGMENTER)
    block_path: Path | None = restrict_option("--block", GRADER, SEGMENTER)
    grid_size: str | None = restrict_option("--size", GRADER, SEGMENTER)
    grid_centre: str | None = restrict_option("--centre", GRADER, SEGMENTER)
    gsd_m: float | None = restrict_option("--gsd", SPRAY)
    is_gsd_trusted: bool | None = restrict_option("--trust-gsd", SPRAY)
    buffer_m: float | None = restrict_option("--buffer", SPRAY)
    rate_unit: str | None = restrict_option("--unit", GRADER, SEGMENTER)
    concentration: str | None = restrict_option("--concentration", GRADER, SEGMENTER)
    boundary_path: Path | None = restrict_option("--boundary", GRADER)
    layer_options: list[str] | None = restrict_option("--layer", GRADER)
    layer_scale: str | None = restrict_option("--layer-scale", GRADER)
    reflectance_scale: float | None = restrict_option("--reflectance-scale", GRADER)
    alley: str | None = restrict_option("--alley", GRADER, SEGMENTER)

    @property
    def band_names(self) -> list[str]:
        return self.bands.split(",") if self.bands else []
