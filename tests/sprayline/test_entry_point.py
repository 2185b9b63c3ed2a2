"""The entry point: --version, and isolation from same-named packages of the user."""

import re
import subprocess
import sys

import pytest

from edge.config.rig_file import save_rig
from edge.recording.reader import FlightRecord
from tests.support.cli import CLI_PATH, run_cli_ok
from tests.support.paths import REPOSITORY

PACKAGES = "calibration", "edge", "firmware_bridge", "ground", "models", "sim"
RECORD = REPOSITORY / "tests/compatibility/stored/record-v2.mcap"
SPAWN_CHILD = """
import multiprocessing, sprayline
child = multiprocessing.get_context("spawn").Process(target=exec, args=("import edge, ground, models, sim",))
child.start()
child.join()
raise SystemExit(child.exitcode)
"""


@pytest.fixture
def user_directory(tmp_path, monkeypatch):
    """The working directory and PYTHONPATH, with a package of each name that fails if it is imported."""
    for name in PACKAGES:
        (tmp_path / name).mkdir()
        (tmp_path / name / "__init__.py").write_text(f"raise SystemExit('imported the wrong {name}')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_version_is_the_projects():
    version = re.search(r'^version = "(.*)"', (REPOSITORY / "pyproject.toml").read_text(), re.MULTILINE)[1]
    assert run_cli_ok("--version").stdout == f"sprayline {version}\n"


@pytest.mark.parametrize("command", [[CLI_PATH], [sys.executable, "-m", "sprayline"]], ids=["script", "module"])
def test_command_ignores_a_users_packages(user_directory, command):
    subprocess.run([*command, "replay", RECORD, "--out", "out"], check=True)
    assert (user_directory / "out/report.html").is_file()


def test_spawned_child_ignores_a_users_packages(user_directory):
    assert subprocess.run([sys.executable, "-c", SPAWN_CHILD]).returncode == 0


def test_season_worker_ignores_a_users_packages(user_directory):
    (user_directory / "flights").mkdir()
    (user_directory / "flights/flight-0001.mcap").write_bytes(RECORD.read_bytes())
    save_rig(user_directory / "rig.yaml", FlightRecord(RECORD).rig)
    run_cli_ok("season", "flights", "--config", "rig.yaml", "--out", "out")
    assert list((user_directory / "out").rglob("summary.json"))
