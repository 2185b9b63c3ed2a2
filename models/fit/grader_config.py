"""The grader architectures and their training settings. Options are validated here, before torch is imported."""

import math
from dataclasses import dataclass, replace
from enum import Enum

from models.errors import ModelError

DEFAULT_ARCHITECTURE = "shufflenet-se"
MAX_SIZE_PX = 512
DEFAULT_SIZE_PX = 64
DEFAULT_WIDTH = 0.5
PAPER_SIZE_PX = 224
PAPER_WIDTH = 1.0
MAIZE_PAPER_EPOCHS = 100
COTTON_PAPER_EPOCHS = 50
# The default epoch count shows the network about this many images, within MIN_EPOCHS and MAX_EPOCHS.
IMAGE_BUDGET_PRETRAINED = 3_000
IMAGE_BUDGET_FROM_SCRATCH = 30_000
MIN_EPOCHS = 8
MAX_EPOCHS = 200
COTTON_BACKBONES = ("mobilenet", "resnet50", "resnet101", "densenet")
COTTON_WEIGHTS = (0.2, 0.3, 0.5)  # the paper's, for MobileNetV2, ResNet and DenseNet121


class TrainingDevice(str, Enum):
    AUTO = "auto"
    CPU = "cpu"
    CUDA = "cuda"


class TrainingRecipe(str, Enum):
    """Sprayline's training settings, or those of the architecture's paper. Model files store the values."""

    DEFAULT = "default"
    PAPER = "paper"


class CombineMethod(str, Enum):
    """How an ensemble combines its members' predictions. Model files store the values."""

    FITTED = "fitted"
    WEIGHTED = "weighted"
    MEAN = "mean"
    VOTE = "vote"


@dataclass(frozen=True)
class GraderArchitecture:
    learning_rate: float = 1e-3
    timm_name: str | None = None  # timm downloads its weights from Hugging Face
    min_size_px: int = 32
    use_bfloat16: bool = False  # faster only for large networks
    pool_all_stages: bool = False  # the classifier reads every stage, not only the last
    use_cbam: bool = False
    use_focal_loss: bool = False
    use_colour_head: bool = False  # on close-up images, a classifier of colour statistics joins the network
    members: tuple[str, ...] = ()  # of an ensemble
    sgd_learning_rate: float | None = None  # the cotton paper's, for its backbones


def _define_cotton_backbone(timm_name: str, is_large: bool) -> GraderArchitecture:
    return GraderArchitecture(
        learning_rate=3e-4 if is_large else 1e-3,
        timm_name=timm_name,
        use_bfloat16=is_large,
        pool_all_stages=True,
        sgd_learning_rate=1e-4 if is_large else 1e-3,
    )


ARCHITECTURES = {
    "shufflenet-se": GraderArchitecture(6e-3, use_colour_head=True),
    "shufflenet": GraderArchitecture(6e-3),
    "alexnet": GraderArchitecture(2e-4, min_size_px=64, use_bfloat16=True),
    "regnet": GraderArchitecture(timm_name="regnety_002.pycls_in1k"),
    "efficientnet": GraderArchitecture(timm_name="efficientnet_b0.ra_in1k"),
    "mobilenet": _define_cotton_backbone("mobilenetv2_100.ra_in1k", is_large=False),
    "resnet50": _define_cotton_backbone("resnet50.a1_in1k", is_large=True),
    "resnet101": _define_cotton_backbone("resnet101.a1_in1k", is_large=True),
    "densenet": _define_cotton_backbone("densenet121.ra_in1k", is_large=True),
    "ensemble": GraderArchitecture(members=("mobilenet-fc", "resnet50-fc", "densenet-fc")),
    "ensemble101": GraderArchitecture(members=("mobilenet-fc", "resnet101-fc", "densenet-fc")),
}
# The cotton paper's suffixes: "c" adds CBAM, and "fc" adds CBAM and the focal loss.
ARCHITECTURES |= {
    f"{name}-{suffix}": replace(ARCHITECTURES[name], use_cbam=True, use_focal_loss=suffix == "fc")
    for name in COTTON_BACKBONES
    for suffix in ("c", "fc")
}
MAIZE_ARCHITECTURES = ("shufflenet-se", "shufflenet", "alexnet", "regnet", "efficientnet")


def get_architecture_spec(architecture: str, recipe: TrainingRecipe) -> GraderArchitecture:
    """The papers' classifiers read only the last stage of the network."""
    spec = ARCHITECTURES[architecture]
    return replace(spec, pool_all_stages=False, use_colour_head=False) if recipe == TrainingRecipe.PAPER else spec


@dataclass(frozen=True)
class GraderConfig:
    architecture: str = DEFAULT_ARCHITECTURE
    size_px: int = DEFAULT_SIZE_PX
    width: float = DEFAULT_WIDTH  # the channel multiplier of the two ShuffleNets
    epochs: int | None = None  # None selects a count from the dataset's size
    seed: int = 0
    pretrained: bool = True
    teacher: str | None = None  # the architecture to distil from
    enhance: bool = False
    combine: CombineMethod = CombineMethod.WEIGHTED
    recipe: TrainingRecipe = TrainingRecipe.DEFAULT
    scratch_backbone: str | None = None  # the one cotton backbone that starts from random weights

    def __post_init__(self) -> None:
        for name in [self.architecture, self.teacher] if self.teacher else [self.architecture]:
            if name not in ARCHITECTURES:
                raise ModelError(f"Unknown network {name!r}. Choose from {', '.join(ARCHITECTURES)}.")
            min_size_px = ARCHITECTURES[name].min_size_px
            if not min_size_px <= self.size_px <= MAX_SIZE_PX:
                raise ModelError(f"--size is {self.size_px}. {name} needs a size of {min_size_px} to {MAX_SIZE_PX} px.")
        if self.width not in (0.5, 1.0):
            raise ModelError(f"--width is {self.width:g}. Pass 0.5 or 1.0.")
        if self.is_ensemble and self.teacher:
            raise ModelError("An ensemble takes no teacher. Pass --teacher ensemble with the --arch of one network.")
        if self.combine != CombineMethod.WEIGHTED and not ARCHITECTURES[self.teacher or self.architecture].members:
            raise ModelError("--combine is for an ensemble. Pass --arch ensemble or --teacher ensemble.")

    @property
    def architecture_spec(self) -> GraderArchitecture:
        return get_architecture_spec(self.architecture, self.recipe)

    @property
    def follows_cotton_paper(self) -> bool:
        is_cotton_network = self.is_ensemble or self.architecture_spec.sgd_learning_rate is not None
        return is_cotton_network and self.recipe == TrainingRecipe.PAPER

    @property
    def is_ensemble(self) -> bool:
        return bool(self.architecture_spec.members)

    @property
    def member_configs(self) -> tuple["GraderConfig", ...]:
        """The configs of an ensemble's networks, or this config alone."""
        if not self.is_ensemble:
            return (self,)
        return tuple(
            replace(self, architecture=name, width=DEFAULT_WIDTH, combine=CombineMethod.WEIGHTED)
            for name in self.architecture_spec.members
        )

    @property
    def teacher_config(self) -> "GraderConfig | None":
        return replace(self, architecture=self.teacher, width=1.0, teacher=None) if self.teacher else None

    @property
    def uses_pretrained_weights(self) -> bool:
        """Whether any of its networks does."""
        if self.is_ensemble:
            return any(member.uses_pretrained_weights for member in self.member_configs)
        has_weights = self.architecture_spec.timm_name is not None
        return self.pretrained and has_weights and self.backbone != self.scratch_backbone

    @property
    def backbone(self) -> str:
        """The architecture without the cotton paper's suffixes."""
        return self.architecture.removesuffix("-fc").removesuffix("-c")

    def get_epoch_count(self, image_count: int) -> int:
        """Return `epochs`, or the paper's count, or one that takes about the same time on any dataset."""
        if self.recipe == TrainingRecipe.PAPER:
            return self.epochs or (COTTON_PAPER_EPOCHS if self.follows_cotton_paper else MAIZE_PAPER_EPOCHS)
        image_budget = IMAGE_BUDGET_PRETRAINED if self.uses_pretrained_weights else IMAGE_BUDGET_FROM_SCRATCH
        return self.epochs or min(max(math.ceil(image_budget / image_count), MIN_EPOCHS), MAX_EPOCHS)

    def to_checkpoint_key(self) -> str:
        """Return the text that is hashed to name a checkpoint. Changing its format orphans users' checkpoints."""
        stored_fields = {
            "architecture": self.architecture,
            "size_px": self.size_px,
            "width": self.width,
            "epochs": self.epochs,
            "seed": self.seed,
            "pretrained": self.pretrained and self.backbone != self.scratch_backbone,
            "teacher": self.teacher,
            "device": "",  # a run may resume on another device
            "enhance": self.enhance,
            "combine": self.combine.value,
        }
        if self.recipe != TrainingRecipe.DEFAULT:
            stored_fields["recipe"] = self.recipe.value
        if self.teacher and self.scratch_backbone:
            stored_fields["from_scratch"] = self.scratch_backbone
        arguments = ", ".join(f"{key}={value!r}" for key, value in stored_fields.items())
        return f"Recipe({arguments})"

    def expand_dependencies(self) -> dict[str, "GraderConfig"]:
        """Return, by row name, every model that training this one yields at no extra cost. This config is last."""
        if self.teacher_config:
            teachers = self.teacher_config.expand_dependencies()
            return {f"teacher {name}": config for name, config in teachers.items()} | {self.architecture: self}
        if not self.is_ensemble:
            return {self.architecture: self}
        configs = {member.architecture: member for member in self.member_configs}
        unfitted_methods = (CombineMethod.VOTE, CombineMethod.MEAN, CombineMethod.WEIGHTED)
        other_methods = [method for method in unfitted_methods if method != self.combine]
        for method in (*other_methods, self.combine):
            configs[f"{self.architecture}, {method.value}"] = replace(self, combine=method)
        return configs


def build_cotton_ablation(base: GraderConfig) -> dict[str, GraderConfig]:
    """Return the cotton paper's rows: each backbone in three variants, each combine method, and the enhancement."""
    architecture = "ensemble101" if base.recipe == TrainingRecipe.PAPER else "ensemble"
    ensemble = replace(base, architecture=architecture, combine=CombineMethod.FITTED)
    backbones = [name.removesuffix("-fc") for name in ensemble.architecture_spec.members]
    names = [backbone + suffix for backbone in backbones for suffix in ("", "-c", "-fc")]
    configs = {name: replace(base, architecture=name, width=DEFAULT_WIDTH) for name in names}
    configs |= ensemble.expand_dependencies()
    toggled_name = "mobilenet-fc, not enhanced" if base.enhance else "mobilenet-fc, enhanced"
    configs[toggled_name] = replace(configs["mobilenet-fc"], enhance=not base.enhance)
    return configs
