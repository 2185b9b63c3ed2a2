"""Options that several commands share."""

from enum import Enum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option


class Profile(str, Enum):
    field = "field"
    paper = "paper"


class CpuBackend(str, Enum):
    litert = "litert"
    onnx = "onnx"


class InferenceBackend(str, Enum):
    litert = "litert"
    onnx = "onnx"
    onnx_float = "onnx-float"
    cuda = "cuda"
    tensorrt = "tensorrt"


MAX_THREAD_COUNT = 64

RigOption = Annotated[Path, Option(metavar="RIG", help="The rig's YAML file.")]
ModelOption = Annotated[Path, Option(help="A model from `sprayline learn`.")]
GraderOption = Annotated[Path | None, Option(help="A nitrogen grader. Without one, nothing is graded.")]
CpuBackendOption = Annotated[CpuBackend, Option(case_sensitive=False, help="The inference backend of the grader.")]
InferenceBackendOption = Annotated[
    InferenceBackend, Option(case_sensitive=False, help="The grader's backend; see `sprayline bench`.")
]
ThreadCountOption = Annotated[
    int, Option(min=1, max=MAX_THREAD_COUNT, help="The grader's threads; see `sprayline bench`.")
]
JobOption = Annotated[Path | None, Option("--job", metavar="JOB", help="A directory from `sprayline job new`.")]
OutputDirectoryOption = Annotated[Path, Option(help="The directory for the results.")]
NewOutputDirectoryOption = Annotated[
    Path | None, Option(help="A new directory for the results. Default: the next in runs/.")
]
RecordDirectoryOption = Annotated[Path, Option(help="The directory for flight records.")]
OverwriteOption = Annotated[bool, Option("--overwrite", help="Replace earlier results.")]
JsonOption = Annotated[bool, Option("--json", help="Print the results as JSON.")]
JobDirectoryArgument = Annotated[Path, Argument(metavar="JOB", help="A job's directory, from `sprayline job new`.")]
