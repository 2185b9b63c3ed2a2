"""Replays of the rendered flight that several test modules use."""

import pytest

from sim.assets import SHIPPED_GRADER
from tests.support.cli import build_replay_arguments, run_cli_ok


@pytest.fixture(scope="session")
def baseline_directory(rendered_flight, spray_model_paths, tmp_path_factory):
    """The outputs of a field replay with the grader, the ground truth and the annotated video."""
    directory = tmp_path_factory.mktemp("baseline")
    arguments = build_replay_arguments(
        rendered_flight, spray_model_paths["field"], directory, grader=SHIPPED_GRADER, truth=rendered_flight.truth_path
    )
    run_cli_ok(*arguments, "--annotate")
    return directory
