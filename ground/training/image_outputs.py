"""The optional output files of a prediction on single images."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from edge.common.output_files import staged_output_directory
from ground.tables.table import write_csv
from ground.training.options import PredictOptions


def stage_optional_outputs(options: PredictOptions, names: Sequence[str]) -> AbstractContextManager[Path | None]:
    """Return a context that gives the staging directory for `names`, or None without --out."""
    if options.output_directory is None:
        return nullcontext()
    return staged_output_directory(options.output_directory, names, options.overwrite)


def write_records_csv(path: Path, records: Sequence[Mapping[str, object]]) -> None:
    """Write a row per record, under a header of the first record's keys."""
    write_csv(path, list(records[0]), (list(record.values()) for record in records))
