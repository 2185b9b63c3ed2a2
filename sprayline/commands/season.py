"""The `season` command."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from sprayline.console import print_message, print_table, sanitize_text, show_progress
from sprayline.options import GraderOption, JsonOption


def run_season(
    directory: Annotated[Path, Argument(help="Flight records, and videos with their logs, at any depth.")],
    model: Annotated[Path | None, Option(help="The new model. Optional for flight records.")] = None,
    config: Annotated[Path | None, Option(metavar="RIG", help="The new rig. Default: each flight's own.")] = None,
    grader: GraderOption = None,
    baseline_model: Annotated[Path | None, Option(help="Compare with a replay by this model.")] = None,
    baseline_config: Annotated[Path | None, Option(metavar="RIG", help="Compare with a replay on this rig.")] = None,
    baseline_grader: Annotated[Path | None, Option(help="Compare with this grader's grades.")] = None,
    against: Annotated[Path | None, Option(metavar="DIR", help="Compare with an earlier season's --out.")] = None,
    output_directory: Annotated[
        Path | None, Option("--out", help="The directory for the results. Default: runs/season-DIRECTORY.")
    ] = None,
    worker_count: Annotated[
        int | None, Option("--workers", min=1, max=512, help="Concurrent replays. Default: one per core.")
    ] = None,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="A Dask scheduler, as tcp://HOST:PORT.")] = None,
    timeout_min: Annotated[
        float, Option("--timeout", metavar="MINUTES", min=0.01, help="Fail a replay that takes longer.")
    ] = 240,
    overwrite: Annotated[bool, Option("--overwrite", help="Replay every flight again, instead of resuming.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Replay a directory of flights, and report what changed."""
    from sim.replay.batch.runner import BatchOptions, run_batch
    from sim.replay.batch.runs import ReplaySetup
    from sim.replay.batch.table import CSV_NAME, format_terminal_rows

    options = BatchOptions(
        flights_directory=directory,
        output_directory=output_directory or Path(f"runs/season-{directory.resolve().name}"),
        candidate=ReplaySetup(model, config, grader).to_absolute(),
        baseline=ReplaySetup(baseline_model, baseline_config, baseline_grader).to_absolute(),
        earlier_output_path=against,
        worker_count=worker_count,
        scheduler_address=scheduler,
        timeout_s=timeout_min * 60,
        overwrite=overwrite,
    )
    with show_progress("Season", "replays") as report_progress:
        summary = run_batch(options, report_progress)
    for row in summary["flights"]:
        if row["error"]:
            print_message(sanitize_text(f"Failed: {row['flight']}: {row['error']}"))
        for warning in row["warnings"]:
            print_message(sanitize_text(f"Warning: {row['flight']}: {warning}"))
    if as_json:
        print(json.dumps(summary, indent=1))
    else:
        print_table([sanitize_text(cell) for cell in cells] for cells in format_terminal_rows(summary))
        print(f"Replays run: {summary['replayed']}, reused: {summary['kept']}. Flights failed: {summary['failed']}.")
        print(f"Table: {options.output_directory / CSV_NAME}")
    raise Exit(1 if summary["failed"] else 0)
