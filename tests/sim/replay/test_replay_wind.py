"""The wind of a replay: the log's estimate, a stated wind, or calm, each listed as an assumption."""

import json

import pytest

from edge.config.rig import WindSettings
from edge.config.rig_file import load_rig, save_rig
from firmware_bridge.framing import mavlink, parse_header
from firmware_bridge.logs.tlog import TlogReader, encode_tlog_entry
from tests.support.cli import assert_cli_error, build_replay_arguments, run_cli_ok


def run_replay(flight, models, output_directory, *arguments, **options):
    run_cli_ok(*build_replay_arguments(flight, models["paper"], output_directory, **options), *arguments)
    summary = json.loads((output_directory / "summary.json").read_text())
    return summary, " ".join(summary["assumptions"])


def test_a_stated_wind_above_the_limit_keeps_the_valve_closed(rendered_flight, spray_model_paths, tmp_path):
    summary, assumptions = run_replay(rendered_flight, spray_model_paths, tmp_path, "--wind", 7, 270)
    assert (summary["openings"], next(iter(summary["seconds_by_reason"]))) == (0, "wind")
    assert "7 m/s from 270 degrees, as stated by --wind" in assumptions


@pytest.mark.parametrize(
    ("rig_wind", "expected_assumption"),
    [({}, "no wind estimate, so the air was calm"), ({"speed_m_s": 2, "from_deg": 90}, "2 m/s from 90 degrees")],
)
def test_a_log_without_an_estimate_replays_with_an_assumed_wind(
    rendered_flight, spray_model_paths, tmp_path, rig_wind, expected_assumption
):
    log_path, rig_path = tmp_path / "flight.tlog", tmp_path / "rig.yaml"
    packets = [
        item
        for item in TlogReader(rendered_flight.log_path)
        if parse_header(item[1])[-1] != mavlink.MAVLINK_MSG_ID_WIND
    ]
    log_path.write_bytes(b"".join(encode_tlog_entry(*item) for item in packets))
    save_rig(rig_path, load_rig(rendered_flight.rig_path).model_copy(update={"wind": WindSettings(**rig_wind)}))
    summary, assumptions = run_replay(
        rendered_flight, spray_model_paths, tmp_path / "out", log=log_path, config=rig_path
    )
    assert summary["openings"] > 0
    assert expected_assumption in assumptions


def test_an_impossible_wind_is_rejected(rendered_flight, spray_model_paths, tmp_path):
    assert "direction from 0 to 360" in assert_cli_error(
        *build_replay_arguments(rendered_flight, spray_model_paths["paper"], tmp_path), "--wind", 3, 400
    )
