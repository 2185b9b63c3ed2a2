"""The commands, summary, report and annotated video of a replay of a rendered flight."""

import re
import shutil
import socket
from dataclasses import replace
from itertools import islice

import cv2
import numpy as np
import pytest
from pymavlink import mavutil

from edge.common.video import Video
from firmware_bridge.framing import mavlink
from sim.assets import SHIPPED_GRADER
from sim.demo import TEST_FARM_SEED, build_replay_options
from sim.replay.playback import Playback
from sim.replay.video_replay import replay_video
from sim.world.farm import generate_farm
from sim.world.flight_renderer import FPS, LOG_EPOCH_S
from tests.support.cli import assert_cli_error, build_replay_arguments, run_cli_ok
from tests.support.replay_outputs import (
    read_commands,
    read_log_entries,
    read_open_intervals_s,
    read_summary,
    score_replay,
    write_tlog,
)


def transcode_video(flight, path, frame_count=None, freeze_index=None):
    """Copy the first `frame_count` frames to `path`, repeating the frame at `freeze_index` to the end.

    The codec is Motion JPEG, so that no frame depends on a later one.
    """
    video = Video(flight.video_path)
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), FPS, video.size_px)
    for index, _ in enumerate(islice(video.iter_frame_times_s(), frame_count)):
        if freeze_index is None or index <= freeze_index:
            frame = video.retrieve_frame()
        writer.write(frame)
    writer.release()
    return path


def read_directory_contents(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def test_field_profile_covers_crop_and_avoids_non_crop(rendered_flight, baseline_directory):
    spray_score = score_replay(rendered_flight, baseline_directory)
    summary = read_summary(baseline_directory)
    assert spray_score.crop_covered > 0.95
    assert spray_score.non_crop_sprayed < 0.04
    assert summary["chemical_saved"] == pytest.approx(spray_score.chemical_saved, abs=0.03)
    assert summary["online_test"]["accuracy"] == pytest.approx(spray_score.balanced_accuracy, abs=0.03)


def test_command_log_contains_only_lease_and_close_commands(baseline_directory):
    log = mavutil.mavlogfile(str(baseline_directory / "commands.tlog"))
    messages = list(iter(lambda: log.recv_match(type="COMMAND_LONG"), None))
    log.close()
    addresses = {(message.get_srcSystem(), message.get_srcComponent(), message.target_system) for message in messages}
    assert addresses == {(1, 191, 1)}
    commands = [
        (message.command, message.param1, message.param2, message.param3, round(message.param4, 3))
        for message in messages
    ]
    lease_command = mavlink.MAV_CMD_DO_REPEAT_SERVO, 11, 2000, 1, 0.6
    close_command = mavlink.MAV_CMD_DO_SET_SERVO, 11, 1000, 0, 0
    assert set(commands) == {lease_command, close_command}
    assert commands[0] == commands[-1] == close_command


def test_commands_are_identical_without_grader_or_sockets(
    rendered_flight, spray_model_paths, baseline_directory, tmp_path, monkeypatch
):
    monkeypatch.setattr(socket, "socket", None)
    summary, _ = replay_video(
        build_replay_options(rendered_flight, spray_model_paths["field"], tmp_path, grader_path=None)
    )
    assert read_commands(tmp_path) == read_commands(baseline_directory)
    assert summary["grader"] is None
    assert summary["grades"] == {}


@pytest.mark.parametrize("profile", ["field", "paper"])
def test_commands_do_not_depend_on_later_input(rendered_flight, spray_model_paths, tmp_path, profile):
    prefix_s = 14
    full_video_path = transcode_video(rendered_flight, tmp_path / "full.avi")
    prefix_video_path = transcode_video(rendered_flight, tmp_path / "prefix.avi", frame_count=prefix_s * FPS)
    entries = [
        (timestamp_s, packet)
        for video_s, timestamp_s, packet in read_log_entries(rendered_flight)
        if video_s < prefix_s
    ]
    log_path = write_tlog(tmp_path / "prefix.tlog", entries)
    run_cli_ok(
        *build_replay_arguments(rendered_flight, spray_model_paths[profile], tmp_path / "full", video=full_video_path)
    )
    run_cli_ok(
        *build_replay_arguments(
            rendered_flight, spray_model_paths[profile], tmp_path / "prefix", video=prefix_video_path, log=log_path
        )
    )
    full_commands = read_commands(tmp_path / "full")
    prefix_commands = read_commands(tmp_path / "prefix")[:-1]  # without the final close
    assert read_summary(tmp_path / "prefix")["openings"] > 0
    assert prefix_commands == full_commands[: len(prefix_commands)]
    next_timestamp_s, _ = full_commands[len(prefix_commands)]
    assert next_timestamp_s > LOG_EPOCH_S + rendered_flight.first_frame_boot_s + prefix_s - 1 / FPS


@pytest.mark.parametrize("backend", ["litert", "onnx"])
def test_mapped_grades_match_true_nitrogen_levels(rendered_flight, spray_model_paths, tmp_path, backend):
    run_cli_ok(
        *build_replay_arguments(
            rendered_flight, spray_model_paths["field"], tmp_path, grader=SHIPPED_GRADER, backend=backend
        )
    )
    farm = generate_farm(TEST_FARM_SEED)
    square_pattern = r'<rect x="(\S+)" y="(\S+)" width="2\.00" .+?<title>(\w+)'
    predicted_levels = []
    true_levels = []
    for x, y, label in re.findall(square_pattern, (tmp_path / "report.html").read_text()):
        if label != "unknown":
            predicted_levels.append(("low", "medium", "high").index(label))
            true_levels.append(farm.nitrogen[round((float(y) + 1) / farm.gsd_m), round((float(x) + 1) / farm.gsd_m)])
    assert len(predicted_levels) >= 5
    assert np.mean(np.equal(predicted_levels, true_levels)) >= 0.8


def test_report_has_no_external_resources(baseline_directory):
    html = (baseline_directory / "report.html").read_text()
    assert {url[:5] for url in re.findall(r'(?:src|href)="([^"]*)"', html)} == {"data:", "#mosa"}
    for expected_text in "Closed: not crop", "p99", "Preflight passed", 'class="open"':
        assert expected_text in html


def test_annotated_video_contains_every_frame(rendered_flight, baseline_directory):
    assert (
        Video(baseline_directory / "annotated.mp4").header_frame_count
        == Video(rendered_flight.video_path).header_frame_count
    )


def test_valve_closes_after_video_freezes(rendered_flight, spray_model_paths, tmp_path):
    video_path = transcode_video(rendered_flight, tmp_path / "frozen.avi", freeze_index=4 * FPS)
    run_cli_ok(*build_replay_arguments(rendered_flight, spray_model_paths["field"], tmp_path, video=video_path))
    _, last_closed_s = read_open_intervals_s(tmp_path)[-1]
    assert 4 < last_closed_s - rendered_flight.first_frame_boot_s < 5.2


def test_truncated_video_replays_with_one_warning(rendered_flight, spray_model_paths, tmp_path):
    video_path = transcode_video(rendered_flight, tmp_path / "video.avi")
    content = video_path.read_bytes()
    video_path.write_bytes(content[: len(content) // 2])
    process = run_cli_ok(
        *build_replay_arguments(rendered_flight, spray_model_paths["field"], tmp_path, video=video_path)
    )
    (warning,) = [line for line in process.stderr.splitlines() if not line.startswith("Replaying")]
    assert "truncated" in warning


def test_outputs_are_replaced_only_by_successful_overwrite(
    rendered_flight, spray_model_paths, baseline_directory, tmp_path, monkeypatch
):
    directory = shutil.copytree(baseline_directory, tmp_path / "out")
    (directory / "notes.txt").write_text("a user's file")
    original_contents = read_directory_contents(directory)
    arguments = build_replay_arguments(rendered_flight, spray_model_paths["paper"], directory)
    assert "--overwrite" in assert_cli_error(*arguments)

    monkeypatch.setattr(Playback, "finish_playback", lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        replay_video(
            replace(build_replay_options(rendered_flight, spray_model_paths["paper"], directory), overwrite=True)
        )
    assert read_directory_contents(directory) == original_contents

    run_cli_ok(*arguments, "--overwrite")
    file_names = {path.name for path in directory.glob("[!.]*")}
    assert file_names == {"commands.tlog", "summary.json", "report.html", "notes.txt"}
    assert read_summary(directory)["profile"] == "paper"
