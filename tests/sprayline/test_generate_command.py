"""The `generate` commands."""

import pytest

from tests.support.cli import assert_cli_error, run_cli, run_cli_ok


def read_files(directory):
    return {path.relative_to(directory): path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def test_leaves_depend_only_on_the_seed(tmp_path):
    for name, seed in (("first", 0), ("repeat", 0), ("other", 1)):
        run_cli_ok("generate", "leaves", tmp_path / name, "--plants", 1, "--photographs", 2, "--blight", "--seed", seed)
    files = read_files(tmp_path / "first")
    image_classes = sorted(path.parent.name for path in files if path.suffix == ".jpg")
    assert image_classes == sorted(["healthy", "N", "P", "K", "blight"] * 2)
    assert files == read_files(tmp_path / "repeat")
    assert files != read_files(tmp_path / "other")


def test_rapeseed_writes_a_dataset_and_a_trial(tmp_path):
    run_cli_ok("generate", "rapeseed", tmp_path, "--images", 2, "--blocks", 1)
    for subdirectory in ("images", "masks"):
        assert sorted(path.name for path in (tmp_path / "dataset" / subdirectory).iterdir()) == ["0.png", "1.png"]
    trial_directory = tmp_path / "trial"
    assert sorted(path.name for path in trial_directory.iterdir()) == ["mosaic.tif", "nitrogen.csv", "plots.geojson"]
    _, *rows = (trial_directory / "nitrogen.csv").read_text().splitlines()
    assert sorted(int(row.split(",")[1]) for row in rows) == [0, 75, 150, 225]


@pytest.mark.parametrize("dataset", ["leaves", "rapeseed"])
def test_generator_rejects_a_non_empty_directory(dataset, tmp_path):
    user_file = tmp_path / "notes.txt"
    user_file.touch()
    assert "already exists" in assert_cli_error("generate", dataset, tmp_path)
    assert list(tmp_path.iterdir()) == [user_file]


@pytest.mark.parametrize(("option", "expected_text"), [("--size=8", "size of 32 to"), ("--epochs=0", "--epochs")])
def test_grader_rejects_invalid_options_before_training(option, expected_text, tmp_path):
    result = run_cli("generate", "grader", option, "--out", tmp_path / "grader.model")
    assert result.returncode == 2
    assert expected_text in result.stderr
    assert not list(tmp_path.iterdir())


def test_grader_requires_overwrite_to_replace_a_file(tmp_path):
    model_path = tmp_path / "grader.model"
    model_path.write_text("existing")
    assert "--overwrite" in assert_cli_error("generate", "grader", "--out", model_path)
    assert model_path.read_text() == "existing"
