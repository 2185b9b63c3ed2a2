"""The steps of a batch replay: plan each flight's runs, execute those without results, and compare the results."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from edge.common.errors import InputError
from edge.common.output_files import staged_output_directory, validate_output_directory
from edge.config.rig_file import load_rig
from ground.geo.feature import Feature
from ground.geo.geojson import write_geojson
from models.patch_classifier import load_patch_classifier
from models.spray.serialization import load_classifier
from sim.replay.batch.diff import compare_results, compute_totals, read_run_result
from sim.replay.batch.discovery import DiscoveredFlight, find_flights
from sim.replay.batch.runs import REPLAYS_DIRECTORY_NAME, ReplayRun, ReplaySetup, plan_run, resolve_setups
from sim.replay.batch.schema import SUMMARY_VERSION, BatchSummary, FlightComparison
from sim.replay.batch.table import CSV_NAME, JSON_NAME, read_run_directories, write_summary_files

CHANGES_MAP_NAME = "changes.geojson"
OUTPUT_NAMES = JSON_NAME, CSV_NAME, CHANGES_MAP_NAME

ProgressCallback = Callable[[int, int], None]  # completed and total runs


@dataclass(frozen=True)
class BatchOptions:
    flights_directory: Path
    output_directory: Path
    candidate: ReplaySetup
    baseline: ReplaySetup = field(default_factory=ReplaySetup)
    earlier_output_path: Path | None = None  # of a batch to compare with, in place of `baseline`
    worker_count: int | None = None
    scheduler_address: str | None = None
    timeout_s: float = 4 * 3600  # for each run
    overwrite: bool = False


@dataclass(frozen=True)
class _FlightPlan:
    flight_name: str
    runs: tuple[ReplayRun, ...] = ()  # the candidate, then any baseline
    baseline_name: str | None = None
    baseline_directory: Path | None = None
    error: str | None = None


def run_batch(options: BatchOptions, progress: ProgressCallback = lambda completed, total: None) -> BatchSummary:
    output_directory = options.output_directory.resolve()
    replays_directory = output_directory / REPLAYS_DIRECTORY_NAME
    _validate_options(options)
    # A batch that is resumed replaces its summary files without --overwrite.
    validate_output_directory(options.output_directory, OUTPUT_NAMES, options.overwrite or replays_directory.is_dir())
    earlier_directories = _read_earlier_directories(options)
    flights = find_flights(options.flights_directory)
    plans = [_plan_flight(flight, options, output_directory, earlier_directories) for flight in flights]
    unique_runs = {run.directory: run for plan in plans for run in plan.runs}
    pending_runs = [run for run in unique_runs.values() if options.overwrite or not _has_valid_results(run)]
    replays_directory.mkdir(parents=True, exist_ok=True)
    errors = _execute_pending_runs(pending_runs, options, progress)

    rows = []
    patches = []
    for plan in plans:
        row, flight_patches = _compare_flight(plan, errors, output_directory)
        rows.append(row)
        patches += flight_patches
    summary = BatchSummary(
        version=SUMMARY_VERSION,
        replayed=len(pending_runs) - len(errors),
        kept=len(unique_runs) - len(pending_runs),
        failed=len([row for row in rows if row["error"]]),
        flights=rows,
        total=compute_totals(rows),
    )
    with staged_output_directory(output_directory, OUTPUT_NAMES, overwrite=True) as staging_directory:
        write_summary_files(staging_directory, summary)
        write_geojson(staging_directory / CHANGES_MAP_NAME, patches)
    return summary


def _validate_options(options: BatchOptions) -> None:
    """Report once, before any run starts, an error that would fail every flight."""
    candidate = options.candidate
    if not (candidate.model_path or candidate.rig_path):
        raise InputError("There is no new model or rig to replay the flights with. Pass --model, --config or both.")
    if (candidate.grader_path or options.baseline.grader_path) and not candidate.model_path:
        raise InputError("A grader grades only the ground that a model classifies as crop. Pass --model too.")
    if options.earlier_output_path and not options.baseline.is_empty:
        raise InputError("--against and the --baseline options each select the comparison. Pass only one of them.")
    if options.scheduler_address and options.worker_count:
        raise InputError("A cluster has its own workers. Pass --scheduler or --workers, not both.")
    for setup in (candidate, options.baseline):
        if setup.model_path:
            load_classifier(setup.model_path)
        if setup.rig_path:
            load_rig(setup.rig_path)
        if setup.grader_path:
            load_patch_classifier(setup.grader_path, "litert")


def _read_earlier_directories(options: BatchOptions) -> dict[str, Path] | None:
    if options.earlier_output_path is None:
        return None
    earlier_path = options.earlier_output_path.resolve()
    earlier_directory = earlier_path.parent if earlier_path.is_file() else earlier_path
    if options.output_directory.resolve() == earlier_directory:
        raise InputError(f"The new table would replace the one in {options.output_directory}. Choose another --out.")
    return read_run_directories(earlier_path)


def _plan_flight(
    flight: DiscoveredFlight, options: BatchOptions, output_directory: Path, earlier_directories: dict[str, Path] | None
) -> _FlightPlan:
    if flight.error:
        return _FlightPlan(flight.name, error=flight.error)
    candidate, baseline = resolve_setups(flight, options.candidate, options.baseline)
    try:
        candidate_run = plan_run(flight, candidate, output_directory)
        if earlier_directories is not None and flight.name in earlier_directories:
            return _FlightPlan(flight.name, (candidate_run,), "earlier season", earlier_directories[flight.name])
        if earlier_directories is not None or baseline is None:
            return _FlightPlan(flight.name, (candidate_run,))
        baseline_run = plan_run(flight, baseline, output_directory)
    except InputError as error:
        return _FlightPlan(flight.name, error=str(error))
    except OSError as error:
        message = f"{error.filename}: {error.strerror}. Check the path and its permissions."
        return _FlightPlan(flight.name, error=message)
    default_baseline_name = "as flown" if flight.is_record else "own rig"
    baseline_name = default_baseline_name if options.baseline.is_empty else "baseline"
    return _FlightPlan(flight.name, (candidate_run, baseline_run), baseline_name, baseline_run.directory)


def _has_valid_results(run: ReplayRun) -> bool:
    try:
        read_run_result(run.directory, run.directory)
    except InputError:
        return False
    return True


def _execute_pending_runs(
    runs: Sequence[ReplayRun], options: BatchOptions, progress: ProgressCallback
) -> dict[Path, str]:
    """Return the error message of each failed run, by its directory."""
    if not runs:
        return {}
    from sim.replay.batch.cluster import execute_runs  # Dask is slow to import

    errors = {}
    progress(0, len(runs))
    outcomes = execute_runs(runs, options.worker_count, options.scheduler_address, options.timeout_s)
    for completed_count, (run, error) in enumerate(outcomes, start=1):
        if error is not None:
            errors[run.directory] = error
        progress(completed_count, len(runs))
    return errors


def _compare_flight(
    plan: _FlightPlan, errors: dict[Path, str], output_directory: Path
) -> tuple[FlightComparison, list[Feature]]:
    """Return the flight's row of the summary, and its changed patches of ground."""
    run_errors = [errors[run.directory] for run in plan.runs if run.directory in errors]
    if plan.error or run_errors:
        return _build_failed_row(plan.flight_name, plan.error or run_errors[0]), []
    try:
        before = read_run_result(plan.baseline_directory, output_directory) if plan.baseline_directory else None
        after = read_run_result(plan.runs[0].directory, output_directory)
    except InputError as error:
        return _build_failed_row(plan.flight_name, str(error)), []
    changes, patches = compare_results(plan.flight_name, before, after)
    warnings = after.warnings + (before.warnings if before else [])
    row = FlightComparison(
        flight=plan.flight_name,
        against=plan.baseline_name,
        error=None,
        warnings=list(dict.fromkeys(warnings)),
        before=before.metrics if before else None,
        after=after.metrics,
        gained_m2=changes["gained_m2"],
        lost_m2=changes["lost_m2"],
    )
    return row, patches


def _build_failed_row(flight_name: str, error: str) -> FlightComparison:
    return FlightComparison(
        flight=flight_name,
        against=None,
        error=error,
        warnings=[],
        before=None,
        after=None,
        gained_m2=None,
        lost_m2=None,
    )
