"""The `report` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from sprayline.console import print_summary
from sprayline.options import OutputDirectoryOption, OverwriteOption


def run_report(
    record_path: Annotated[Path, Argument(metavar="record", help="A flight record from `fly`.")],
    out: OutputDirectoryOption,
    overwrite: OverwriteOption = False,
) -> None:
    """Write the report of a flight record."""
    from ground.reports.record_report import write_record_report

    print_summary(write_record_report(record_path, out, overwrite), out)
