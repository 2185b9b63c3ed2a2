"""Fixtures and settings that all tests share."""

from contextlib import ExitStack

import cv2
import pytest
from hypothesis import settings
from threadpoolctl import threadpool_limits

from sim.demo import TEST_FARM_SEED, TRAINING_FARM_SEED, make_uniform_site, render_farm_flight, train_farm_models
from sim.world.farm import LandCover
from tests.support.live import open_harness
from tests.support.paths import SHARED

# Single-threaded, like the command: another summation order would change the last bits of results.
threadpool_limits(1)
cv2.setNumThreads(1)
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_directory():
    if not SHARED.is_dir():
        pytest.skip("needs the ../shared directory of external data")
    return SHARED


@pytest.fixture(scope="session")
def spray_model_paths(tmp_path_factory):
    return train_farm_models(TRAINING_FARM_SEED, tmp_path_factory.mktemp("models"))


@pytest.fixture(scope="session")
def crop_site():
    return make_uniform_site(LandCover.CROP, TEST_FARM_SEED)


@pytest.fixture
def make_harness(crop_site, tmp_path):
    """A factory of harnesses on the built-in autopilot, over unbounded crop. Its keywords override rig sections."""
    with ExitStack() as stack:
        yield lambda **rig_overrides: stack.enter_context(open_harness(crop_site, tmp_path, **rig_overrides))


@pytest.fixture(scope="session")
def rendered_flight(tmp_path_factory):
    return render_farm_flight(TEST_FARM_SEED, tmp_path_factory.mktemp("flight") / "one-lane", 1, (480, 270))


@pytest.fixture(autouse=True)
def isolated_aircraft_state(tmp_path, monkeypatch):
    """Prevent tests from reading or changing this computer's stated wind and tank level."""
    monkeypatch.setenv("SPRAYLINE_STATE_DIR", str(tmp_path / "state"))
