"""Fixtures for the tests of the calibration routines."""

import pytest

from edge.config.rig_file import save_rig
from sim.demo import DEMO_RIG


@pytest.fixture
def rig_path(tmp_path):
    path = tmp_path / "rig.yaml"
    save_rig(path, DEMO_RIG)
    return path
