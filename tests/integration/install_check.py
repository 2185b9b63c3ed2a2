"""Installing as users do, outside the checkout, with the base dependencies alone: `make test-install`.

Its file name excludes it from `make test`, because it downloads packages.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.paths import REPOSITORY

PACKAGES = "calibration", "edge", "firmware_bridge", "ground", "models", "sim", "sprayline"
CHECKOUT_ONLY_FILES = {
    f"edge/deploy/{name}"
    for name in (
        "install.sh",
        "console.env",
        "service.env",
        "sprayline.service",
        "sprayline-console.service",
        "sprayline-shutdown.path",
        "sprayline-shutdown.service",
    )
}
CLEAN_ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "GIT_"))}
CONSTRAINT_OPTIONS = ["--constraint", REPOSITORY / os.environ["PINS"]] if os.environ.get("PINS") else []


def run_command(*command, cwd, expected_status=0):
    result = subprocess.run(list(map(str, command)), cwd=cwd, env=CLEAN_ENVIRONMENT, capture_output=True, text=True)
    assert result.returncode == expected_status, result.stdout + result.stderr
    return result.stderr if expected_status else result.stdout


def run_pip(venv_directory, *arguments):
    """Run this environment's pip on `venv`. Installing pip into `venv` would take seconds."""
    python = venv_directory / "bin/python"
    return run_command(
        sys.executable, "-m", "pip", "--python", python, "--disable-pip-version-check", *arguments, cwd=venv_directory
    )


@pytest.fixture(scope="module")
def clone_directory(tmp_path_factory):
    """A copy of the working tree without ignored files, since a stale build directory could hide a missing file."""
    directory = tmp_path_factory.mktemp("clone")
    for name in run_command(
        "git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=REPOSITORY
    ).split("\0"):
        if (REPOSITORY / name).is_file():
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(REPOSITORY / name, directory / name)
    git = "git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"
    for git_arguments in ("init",), ("add", "."), ("commit", "--no-verify", "-m", "Snapshot"):
        run_command(*git, *git_arguments, cwd=directory)
    return directory


@pytest.fixture(scope="module")
def venv_directory(tmp_path_factory):
    """Both installs use it in turn, so that the dependencies are unpacked once."""
    directory = tmp_path_factory.mktemp("venv")
    run_command(sys.executable, "-m", "venv", "--without-pip", directory, cwd=directory)
    return directory


@pytest.fixture(scope="module", params=["wheel", "git"])
def installation(request, clone_directory, venv_directory, tmp_path_factory):
    source = f"git+{clone_directory.as_uri()}"
    if request.param == "wheel":
        wheel_directory = tmp_path_factory.mktemp("wheels")
        run_command(sys.executable, "-m", "pip", "wheel", "--no-deps", clone_directory, cwd=wheel_directory)
        (source,) = wheel_directory.glob("sprayline-*.whl")
    reinstall_options = ["--force-reinstall", "--no-deps"] if (venv_directory / "bin/sprayline").exists() else []
    run_pip(venv_directory, "install", "--no-compile", *reinstall_options, *CONSTRAINT_OPTIONS, source)
    (origin,) = venv_directory.glob("lib/python*/site-packages/sprayline-*/direct_url.json")
    assert ("vcs_info" in json.loads(origin.read_text())) == (request.param == "git")


def test_every_package_file_is_installed(installation, clone_directory, venv_directory):
    (site_packages,) = venv_directory.glob("lib/python*/site-packages")
    tracked_files = (
        set(run_command("git", "ls-files", *PACKAGES, cwd=clone_directory).splitlines()) - CHECKOUT_ONLY_FILES
    )
    assert {Path(name).suffix for name in tracked_files} >= {".py", ".html", ".yaml", ".lua", ".model"}
    assert [name for name in sorted(tracked_files) if not (site_packages / name).is_file()] == []


def test_demo_and_replay_run_beside_user_modules(installation, venv_directory, tmp_path):
    for name in PACKAGES:
        (tmp_path / f"{name}.py").write_text("raise SystemExit('the wrong module')")
    cli_path = venv_directory / "bin/sprayline"
    demo_directory = tmp_path / "runs/demo-1"
    stdout = run_command(cli_path, "demo", cwd=tmp_path)
    rows = {name: list(map(float, row)) for name, *row in re.findall(r"(\w+) +(\S+)% +(\S+)% +(\S+)%", stdout)}
    covered_percent, off_target_percent, saved_percent = rows["field"]
    assert covered_percent > 95
    assert off_target_percent < 4
    assert saved_percent > 40
    assert rows["blanket"] == [100, 100, 0]
    assert rows["paper"][0] - rows["paper"][1] < covered_percent - off_target_percent
    paper_summary = json.loads((demo_directory / "paper/summary.json").read_text())
    flight_arguments = (
        demo_directory / "flight/video.mp4",
        "--log",
        demo_directory / "flight/flight.tlog",
        "--config",
        demo_directory / "flight/rig.yaml",
    )
    options = (
        "--first-frame-at",
        paper_summary["first_frame_boot_s"],
        "--model",
        demo_directory / "paper.model",
        "--out",
        "again",
    )
    run_command(cli_path, "replay", *flight_arguments, *options, cwd=tmp_path)
    replay_summary = json.loads((tmp_path / "again/summary.json").read_text())
    assert (replay_summary["sprayed_m"], replay_summary["openings"]) == (
        paper_summary["sprayed_m"],
        paper_summary["openings"],
    )
    field_summary = json.loads((demo_directory / "field/summary.json").read_text())
    assert min(paper_summary["sprayed_m"], field_summary["sprayed_m"]) > 10
    assert field_summary["grades"]


def test_missing_extra_error_gives_install_command(installation, venv_directory, tmp_path):
    stored_directory = REPOSITORY / "tests/compatibility/stored"
    stderr = run_command(
        venv_directory / "bin/sprayline",
        "season",
        stored_directory,
        "--model",
        stored_directory / "field-v1.model",
        cwd=tmp_path,
        expected_status=2,
    )
    python, *command = shlex.split(stderr.partition("Run: ")[2])
    assert (Path(python).parent, command[:2]) == (venv_directory / "bin", ["-m", "pip"])
    assert not any(argument.startswith("sprayline") for argument in command)
    assert (
        "distributed-"
        in run_pip(venv_directory, *command[2:], "--dry-run", *CONSTRAINT_OPTIONS).partition("Would install")[2]
    )
