"""The result types that the model families share. The keys of each TypedDict are JSON output: never change one."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Generic, TypeVar

from typing_extensions import NotRequired, TypedDict

from models.evaluation.image_dataset import ModelScores

FLOAT_RUNTIME = "float"  # reported in place of a backend when torch runs an unexported model
SIMULATOR_SOURCE = "simulator"  # the `source` of a model that was trained on generated images

SummaryT = TypeVar("SummaryT")
ScoresT = TypeVar("ScoresT")


class TrainingProvenance(TypedDict):
    source: str
    images: int
    groups: NotRequired[int]  # leaf classifiers
    seed: NotRequired[int]  # graders and segmenters
    epochs: NotRequired[int]  # graders, as are the keys below
    objective: NotRequired[str]
    pretrained: NotRequired[bool]
    teacher: NotRequired[str | None]
    from_scratch: NotRequired[str | None]


class FoldCount(TypedDict):
    """A validation result without scores, as with --folds 0."""

    folds: int


@dataclass(frozen=True)
class TrainingResult(Generic[SummaryT, ScoresT]):
    summary: SummaryT
    scores: dict[str, ScoresT]  # the validation's table, by row name; empty with --folds 0
    curves_path: Path | None  # None for a model that is not trained in epochs
    test_scores: dict[str, ScoresT] = field(default_factory=dict)  # the test split's table, if there is one


@dataclass(frozen=True)
class ExportResult(Generic[SummaryT]):
    summary: SummaryT
    float_bytes: int  # the size of the network before quantization


class ModelEvaluation(ModelScores):
    """The evaluation of a grader or a leaf classifier."""

    file_bytes: int
    images_trained_on: int
    backend: str
