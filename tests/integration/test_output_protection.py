"""With --overwrite, no command deletes or replaces its input, or a file that it did not write."""

import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
import typer

from edge.common.command_scope import get_command_scope
from sprayline.input_protection import protect_inputs
from tests.support.cli import assert_cli_error, run_cli_ok
from tests.support.images import make_banded_image
from tests.support.paths import STORED

RECORD_PATH = STORED / "record-v1.mcap"
USER_TEXT = "user data"


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def test_every_path_parameter_except_the_output_is_declared_as_an_input():
    scopes = []
    job_group = typer.Typer()

    @job_group.command("plan")
    def capture_scope(
        sources: list[Path],
        config: Path | None = None,
        layer: list[str] | None = None,
        name: str = "",
        out: Path = Path(),
    ):
        scopes.append(get_command_scope())

    group = typer.main.get_group(job_group)
    protect_inputs(group, "job")
    options = ["--config", "rig.yaml", "--layer", "ndvi=a.tif", "--name", "field", "--out", "out"]
    group.main(["plan", "a.mp4", "b.mp4", *options], standalone_mode=False)
    (scope,) = scopes
    assert scope.command_name == "job plan"
    assert set(map(str, scope.input_paths)) == {"a.mp4", "b.mp4", "rig.yaml", "ndvi=a.tif", "a.tif"}


@pytest.mark.parametrize(("command", "result_name"), [("replay", "commands.tlog"), ("scout", "scout.json")])
def test_linked_input_with_the_name_of_a_result_is_rejected(
    rendered_flight, spray_model_paths, tmp_path, command, result_name
):
    shutil.copy(rendered_flight.log_path, tmp_path / result_name)
    (tmp_path / "flight.tlog").symlink_to(result_name)
    original_files = read_files(tmp_path)
    inputs = (
        rendered_flight.video_path,
        "--log",
        tmp_path / "flight.tlog",
        "--config",
        rendered_flight.rig_path,
        "--model",
        spray_model_paths["field"],
    )
    assert "is an input" in assert_cli_error(command, *inputs, "--out", tmp_path, "--overwrite")
    assert read_files(tmp_path) == original_files


def test_replay_does_not_delete_annotated_video_that_is_its_input(rendered_flight, spray_model_paths, tmp_path):
    video_path = shutil.copy(rendered_flight.video_path, tmp_path / "annotated.mp4")
    inputs = (
        video_path,
        "--log",
        rendered_flight.log_path,
        "--config",
        rendered_flight.rig_path,
        "--model",
        spray_model_paths["field"],
    )
    assert "is an input" in assert_cli_error("replay", *inputs, "--out", tmp_path, "--overwrite")
    assert video_path.read_bytes() == rendered_flight.video_path.read_bytes()


def test_learn_does_not_replace_a_file_in_its_input_directory(tmp_path):
    rng = np.random.default_rng(0)
    for is_vertical, class_name in enumerate(("spray", "non-spray")):
        (tmp_path / class_name).mkdir()
        for index in range(20):
            cv2.imwrite(str(tmp_path / class_name / f"{index}.png"), make_banded_image(rng, is_vertical))
    original_files = read_files(tmp_path)
    arguments = "learn", tmp_path, "--profile", "paper", "--overwrite", "--out"
    assert "input directory" in assert_cli_error(*arguments, tmp_path / "spray/0.png")
    assert read_files(tmp_path) == original_files
    for _ in range(2):  # its own earlier model is not an input
        assert run_cli_ok(*arguments, tmp_path / "paper.model").stderr == ""


def test_results_without_manifest_are_backed_up_once(tmp_path):
    for name in ("summary.json", "annotated.mp4"):
        (tmp_path / name).write_text(USER_TEXT)
    arguments = "replay", RECORD_PATH, "--out", tmp_path, "--overwrite"
    assert "summary.json.backup-1" in run_cli_ok(*arguments).stderr
    assert "backup" not in run_cli_ok(*arguments).stderr
    assert (tmp_path / "summary.json.backup-1").read_text() == USER_TEXT
    assert (tmp_path / "annotated.mp4").read_text() == USER_TEXT


def test_report_backs_up_the_summary_of_another_command(tmp_path):
    run_cli_ok("replay", RECORD_PATH, "--out", tmp_path)
    replay_files = read_files(tmp_path)
    run_cli_ok("report", RECORD_PATH, "--out", tmp_path, "--overwrite")
    assert (tmp_path / "summary.json.backup-1").read_bytes() == replay_files[tmp_path / "summary.json"]
    assert (tmp_path / "commands.tlog").read_bytes() == replay_files[tmp_path / "commands.tlog"]


def test_rig_backs_up_an_edited_rig(tmp_path):
    rig_path = tmp_path / "rig.yaml"
    arguments = "rig", "--board", "raspberry-pi", "--out", rig_path, "--overwrite"
    run_cli_ok(*arguments)
    rig_path.write_text(USER_TEXT)
    assert "rig.yaml.backup-1" in run_cli_ok(*arguments).stderr
    assert (tmp_path / "rig.yaml.backup-1").read_text() == USER_TEXT
