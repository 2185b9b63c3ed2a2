"""Validating a job and a model, and the preflight, with the link that `fly` lends."""

import os
from functools import partial
from pathlib import Path

from edge.job.directory import JobDirectory
from edge.perception.pipeline import load_perception
from edge.preflight.result import CheckResultJson
from edge.preflight.run import PreflightOptions, run_preflight
from edge.runtime.aircraft_state import STATE_DIRECTORY_VARIABLE
from edge.runtime.console_link import borrow_link
from edge.runtime.flight_loader import validate_flight
from edge.runtime.live_state import FlightSetup
from sprayline.web.worker import ProgressReporter


def validate_setup(setup: FlightSetup) -> None:
    perception = load_perception(setup.model_path, setup.grader_path, "litert") if setup.model_path else None
    validate_flight(setup, JobDirectory(setup.job_path).job if setup.job_path else None, perception)


def run_checks(progress: ProgressReporter, setup: FlightSetup, state_directory: Path) -> list[CheckResultJson]:
    os.environ[STATE_DIRECTORY_VARIABLE] = str(state_directory)
    load = None
    if setup.model_path:
        load = partial(load_perception, setup.model_path, setup.grader_path, setup.backend, setup.thread_count)
    options = PreflightOptions(
        load_perception=load,
        record_directory=setup.records_directory,
        job_directory=JobDirectory(setup.job_path) if setup.job_path else None,
        wind=None,
        has_red_card=False,
        mount_results=None,
    )
    results = []
    with borrow_link(state_directory):
        for result in run_preflight(setup.rig, options):
            results.append(result.to_dict())
            progress(0, 0, f"checked {result.subject}")
    return results
