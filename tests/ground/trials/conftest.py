"""Fixtures shared by the tests of `ground.trials`."""

from contextlib import ExitStack

import pytest

from ground.trials.orthomosaic import open_if_georeferenced


@pytest.fixture
def open_mosaic():
    """A function that opens an orthomosaic until the end of the test."""
    with ExitStack() as stack:
        yield lambda path: open_if_georeferenced(path, [], None, stack)
