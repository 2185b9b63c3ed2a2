"""The three families of trainable models, and the lookup of a family by architecture, paper or model file."""

from collections.abc import Sequence
from enum import Enum
from pathlib import Path

from edge.common.errors import InputError
from models.fit.grader_config import ARCHITECTURES
from models.fit.segmenter_config import NETWORKS, PIXEL_CLASSIFIERS
from models.leaves.config import DEFAULT_HYPERPARAMETERS


class ModelFamily(str, Enum):
    GRADER = "grader"
    SEGMENTER = "segmenter"
    LEAF_CLASSIFIER = "leaf classifier"
    SPRAY = "spray model"


FAMILY_BY_ARCHITECTURE = {
    **dict.fromkeys(ARCHITECTURES, ModelFamily.GRADER),
    **dict.fromkeys((*NETWORKS, *PIXEL_CLASSIFIERS), ModelFamily.SEGMENTER),
    **dict.fromkeys(DEFAULT_HYPERPARAMETERS, ModelFamily.LEAF_CLASSIFIER),
}
FAMILY_BY_STORED_KIND = {
    "grader": ModelFamily.GRADER,
    "feature classifier": ModelFamily.GRADER,
    "trained grader": ModelFamily.GRADER,
    "segmenter": ModelFamily.SEGMENTER,
    "trained segmenter": ModelFamily.SEGMENTER,
    "leaf classifier": ModelFamily.LEAF_CLASSIFIER,
}
SPRAY_MODEL_KINDS = ("field", "fallow", "paper")  # from `learn`
FAMILY_BY_PAPER = {
    "maize": ModelFamily.GRADER,
    "cotton": ModelFamily.GRADER,
    "rapeseed": ModelFamily.SEGMENTER,
    "leaves": ModelFamily.LEAF_CLASSIFIER,
}
DEFAULT_PAPER = "maize"


def get_architecture_family(architecture: str) -> ModelFamily:
    if architecture not in FAMILY_BY_ARCHITECTURE:
        raise InputError(f"Unknown architecture {architecture!r}. Choose from {', '.join(FAMILY_BY_ARCHITECTURE)}.")
    return FAMILY_BY_ARCHITECTURE[architecture]


def get_comparison_family(paper: str | None, architectures: Sequence[str]) -> ModelFamily:
    """Return the one family that --paper or the --arch options select."""
    if paper and (architectures or paper not in FAMILY_BY_PAPER):
        raise InputError(f"Pass either --arch or --paper. The papers are {', '.join(FAMILY_BY_PAPER)}.")
    if not architectures:
        return FAMILY_BY_PAPER[paper or DEFAULT_PAPER]
    families = {get_architecture_family(name) for name in architectures}
    if len(families) > 1:
        raise InputError(f"{', '.join(architectures)} have no metric in common. Compare each kind of model separately.")
    return families.pop()


def read_model_family(model_path: Path, *, accepts_spray_model: bool = False) -> ModelFamily:
    from models.bundle import open_bundle

    with open_bundle(model_path, *FAMILY_BY_STORED_KIND, *(SPRAY_MODEL_KINDS if accepts_spray_model else ())) as bundle:
        return FAMILY_BY_STORED_KIND.get(bundle.kind, ModelFamily.SPRAY)
