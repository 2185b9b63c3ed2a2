"""Errors of `sprayline replay` for invalid files and options."""

import zipfile

import numpy as np
import pytest

from models.bundle import pack_arrays
from sim.assets import SHIPPED_GRADER
from tests.support.cli import assert_cli_error, build_replay_arguments


@pytest.mark.parametrize("option", ["video", "log", "model", "config", "grader", "truth"])
@pytest.mark.parametrize("fault", ["missing", "empty", "truncated", "wrong format"])
def test_invalid_file_error_contains_path_and_writes_nothing(
    rendered_flight, spray_model_paths, tmp_path, option, fault
):
    valid_paths = {
        "video": rendered_flight.video_path,
        "log": rendered_flight.log_path,
        "model": spray_model_paths["field"],
        "config": rendered_flight.rig_path,
        "grader": SHIPPED_GRADER,
        "truth": rendered_flight.truth_path,
    }
    contents_by_fault = {
        "empty": b"",
        "truncated": valid_paths[option].read_bytes()[:19],
        "wrong format": (SHIPPED_GRADER if option == "model" else spray_model_paths["paper"]).read_bytes(),
    }
    invalid_path = tmp_path / f"invalid{valid_paths[option].suffix}"
    if fault != "missing":
        invalid_path.write_bytes(contents_by_fault[fault])
    overrides = {option: invalid_path}
    model_path = overrides.pop("model", spray_model_paths["field"])
    assert str(invalid_path) in assert_cli_error(
        *build_replay_arguments(rendered_flight, model_path, tmp_path / "out", **overrides)
    )
    assert set(tmp_path.iterdir()) <= {invalid_path}


@pytest.mark.parametrize(
    ("overrides", "expected_message"),
    [
        ({"first_frame_at": 5000}, "does not overlap"),
        ({"first_frame_at": "nan"}, "--first-frame-at"),
        ({"log": None}, "--log"),
        ({"config": None}, "--config"),
    ],
)
def test_invalid_or_missing_option_is_rejected(
    rendered_flight, spray_model_paths, tmp_path, overrides, expected_message
):
    assert expected_message in assert_cli_error(
        *build_replay_arguments(rendered_flight, spray_model_paths["field"], tmp_path, **overrides)
    )


@pytest.mark.parametrize(
    ("member_name", "corrupt_member", "expected_message"),
    [
        ("mean.npy", lambda _: pack_arrays(mean=np.full(33, np.nan))["mean.npy"], "NaN"),
        ("mean.npy", lambda _: pack_arrays(mean=np.zeros(5))["mean.npy"], "shapes are inconsistent"),
        ("manifest.json", lambda content: content.replace(b'"version": ', b'"version": 9'), "Upgrade"),
        ("manifest.json", lambda content: content.replace(b'"stride": 20', b'"stride": 0'), "stride"),
        ("manifest.json", lambda content: content.replace(b'"stride": 20', b'"stride": "x"'), "damaged"),
    ],
)
def test_corrupt_model_is_rejected(
    rendered_flight, spray_model_paths, tmp_path, member_name, corrupt_member, expected_message
):
    corrupt_path = tmp_path / "m"  # a name that cannot match `expected_message`
    with zipfile.ZipFile(spray_model_paths["field"]) as source, zipfile.ZipFile(corrupt_path, "w") as destination:
        for name in source.namelist():
            content = source.read(name)
            destination.writestr(name, corrupt_member(content) if name == member_name else content)
    assert expected_message in assert_cli_error(
        *build_replay_arguments(rendered_flight, corrupt_path, tmp_path / "out")
    )
