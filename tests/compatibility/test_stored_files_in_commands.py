"""Files as released versions wrote them. Add to these; never regenerate them."""

import json

import pytest

from tests.support.cli import build_replay_arguments, run_cli_ok
from tests.support.paths import STORED


@pytest.mark.parametrize(("profile", "least_accuracy"), [("field", 0.95), ("paper", 0.3)])
def test_a_version_1_model_still_flies(rendered_flight, tmp_path, profile, least_accuracy):
    run_cli_ok(
        *build_replay_arguments(
            rendered_flight, STORED / f"{profile}-v1.model", tmp_path, truth=rendered_flight.truth_path
        )
    )
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert (summary["profile"], summary["openings"] > 0) == (profile, True)
    assert summary["online_test"]["accuracy"] > least_accuracy


@pytest.mark.parametrize(
    ("version", "expected"),
    [
        (1, {"frames": 51, "openings": 1, "flown_m": 3.3, "commanded_open_s": 0.31, "confirmed_open_s": 0.27}),
        (2, {"frames": 115, "flown_m": 13.1, "sprayed_m2": 18.8, "confirmed_open_s": 2.37, "job": "Simulated job 0"}),
    ],
)
def test_a_record_opens_whole(tmp_path, version, expected):
    run_cli_ok("report", STORED / f"record-v{version}.mcap", "--out", tmp_path)
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert {name: summary[name] for name in expected} == expected


def test_a_version_1_job_keeps_its_field_and_its_coverage(tmp_path):
    run_cli_ok("job", "records", STORED / "job-v1", "--out", tmp_path)
    record = json.loads((tmp_path / "record.json").read_text())
    assert (record["product"], record["allowed_m2"], record["rate"]["max_l_ha"]) == ("Water", 37788.7, 36)
    volumes_l = [record["total"][basis]["volume_l"] for basis in ("commanded", "confirmed", "measured")]
    assert (record["total"]["confirmed"]["area_m2"], volumes_l) == (18.8, [0.047, 0.047, 0.046])
