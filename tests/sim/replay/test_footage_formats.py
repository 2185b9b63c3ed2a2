"""Replay of one rendered flight as gimbal video, an image sequence, video with subtitles, and unsynchronized video."""

import subprocess
import sys
from dataclasses import replace
from fractions import Fraction

import av
import numpy as np
import pytest

from edge.common.errors import InputError
from edge.common.video import Video
from edge.config.rig_file import save_rig
from firmware_bridge.framing import decode_packet, mavlink
from firmware_bridge.logs import open_log
from firmware_bridge.logs.tlog import TlogReader
from ground.footage.loader import FootageSources, open_footage
from sim.demo import DEMO_RIG, build_replay_options
from sim.replay.video_replay import replay_video
from sim.sitl.harness import replace_rig_settings
from sim.world.flight_renderer import FPS
from sim.world.scoring import compute_spray_score
from tests.support.cli import assert_cli_error, build_replay_arguments, run_cli_ok
from tests.support.log_writers import (
    SUBTITLE_DIALECTS,
    compute_gimbal_rotations,
    format_flight_subtitles,
    format_srt,
    sample_flight_states,
    write_photo_sequence,
    write_stabilised_video,
)
from tests.support.replay_outputs import (
    has_assumption,
    read_open_intervals_s,
    read_summary,
    read_truth,
    score_replay,
    write_tlog,
)

TILT_DEG = DEMO_RIG.camera.tilt_deg


@pytest.fixture
def default_options(rendered_flight, spray_model_paths, tmp_path):
    return replace(
        build_replay_options(rendered_flight, spray_model_paths["field"], tmp_path / "out", grader_path=None),
        overwrite=True,
    )


def replay_and_score(flight, options):
    """Return the summary and the balanced accuracy. Without `first_frame_boot_s`, the log is on the video's clock."""
    summary, _ = replay_video(options)
    offset_s = flight.first_frame_boot_s if options.first_frame_boot_s is None else 0
    return summary, score_replay(flight, options.output_directory, offset_s).balanced_accuracy


def write_variable_rate_video(path, frames, source_indices, gap_indices, rng):
    """Encode `frames` at `source_indices`, omitting `gap_indices` and, with probability 0.7, every third."""
    with av.open(str(path), "w", options={"movflags": "faststart"}) as container:
        height_px, width_px = frames[0].shape[:2]
        codec_options = {"preset": "ultrafast", "crf": "18"}
        stream = container.add_stream("libx264", FPS, options=codec_options, width=width_px, height=height_px)
        for index in source_indices:
            is_dropped = index % 3 == 1 and rng.random() >= 0.3
            if is_dropped or index in gap_indices:
                continue
            frame = av.VideoFrame.from_ndarray(frames[index], "bgr24")
            frame.pts = index - source_indices[0]
            frame.time_base = Fraction(1, FPS)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


def test_gimbal_angles_are_used_unless_camera_is_fixed(rendered_flight, default_options, tmp_path):
    codec = mavlink.MAVLink(None, srcSystem=1, srcComponent=mavlink.MAV_COMP_ID_GIMBAL)
    entries = []
    for timestamp_s, packet in TlogReader(rendered_flight.log_path):
        entries.append((timestamp_s, packet))
        message = decode_packet(packet)
        if message.get_type() == "ATTITUDE":
            quaternion_wxyz = np.roll(
                compute_gimbal_rotations((message.roll, message.pitch, message.yaw), TILT_DEG).as_quat(), 1
            )
            status = mavlink.MAVLink_gimbal_device_attitude_status_message(0, 0, 0, 64, quaternion_wxyz, 0, 0, 0, 0)
            entries.append((timestamp_s, status.pack(codec)))
    save_rig(tmp_path / "rig.yaml", replace_rig_settings(DEMO_RIG, camera={"tilt_deg": TILT_DEG + 20}))
    options = replace(default_options, log_path=write_tlog(tmp_path / "log", entries), rig_path=tmp_path / "rig.yaml")
    _, gimbal_accuracy = replay_and_score(rendered_flight, options)
    _, fixed_accuracy = replay_and_score(rendered_flight, replace(options, fixed_camera=True))
    assert gimbal_accuracy > 0.96
    assert fixed_accuracy < 0.9


def test_geotagged_images_at_1_hz_replay_without_log(rendered_flight, default_options, tmp_path):
    directory = write_photo_sequence(
        rendered_flight.video_path,
        rendered_flight.log_path,
        rendered_flight.first_frame_boot_s,
        tmp_path / "images",
        tilt_deg=TILT_DEG,
    )
    options = replace(default_options, video_path=directory, log_path=None, first_frame_boot_s=None)
    summary, accuracy = replay_and_score(rendered_flight, options)
    assert accuracy > 0.9
    assert has_assumption(summary, "nearest photograph")
    with pytest.raises(InputError, match="Leave out --log"):
        replay_video(replace(default_options, video_path=directory))


@pytest.mark.slow
def test_height_and_heading_missing_from_subtitles_are_estimated_from_video(rendered_flight, default_options, tmp_path):
    video_path = write_stabilised_video(
        rendered_flight.video_path,
        rendered_flight.log_path,
        rendered_flight.first_frame_boot_s,
        DEMO_RIG.camera,
        tmp_path / "DJI_1.MP4",
    )
    duration_s = Video(rendered_flight.video_path).header_duration_s
    subtitle_text = format_flight_subtitles(
        rendered_flight.log_path, rendered_flight.first_frame_boot_s, duration_s, "altitude", FPS, TILT_DEG
    )
    video_path.with_suffix(".SRT").write_text(subtitle_text)
    options = replace(default_options, video_path=video_path, log_path=None, first_frame_boot_s=None)
    summary, accuracy = replay_and_score(rendered_flight, options)
    assert accuracy > 0.95
    assert summary["log"] == "DJI_1.SRT"

    # With a rear-facing camera in the rig, the estimated heading must be opposite to the course.
    rear_facing_rig = replace_rig_settings(DEMO_RIG, camera={"yaw_deg": 180, "tilt_deg": TILT_DEG})
    estimated_pose = (
        open_footage(FootageSources([video_path]), rear_facing_rig).segment.build_trajectory().resample_at([8])
    )
    true_pose = (
        open_log(rendered_flight.log_path).build_trajectory().resample_at([rendered_flight.first_frame_boot_s + 8])
    )
    assert estimated_pose.height_m == pytest.approx(true_pose.height_m, rel=0.06)
    assert np.cos(estimated_pose.angles_rad[0, 2] - true_pose.angles_rad[0, 2]) < -0.995


def test_height_option_is_required_when_height_cannot_be_estimated(rendered_flight, tmp_path):
    log_path = tmp_path / "log.srt"
    log_path.write_text(format_srt(["[latitude: 47.100001] [longitude: 8.200001]"] * 30))
    with pytest.raises(InputError, match="--height"):
        open_footage(FootageSources([rendered_flight.video_path], log_path), DEMO_RIG)
    assert (
        open_footage(FootageSources([rendered_flight.video_path], log_path, height_m=7), DEMO_RIG)
        .segment.build_trajectory()
        .height_m[9]
        == 7
    )


@pytest.mark.fault_row(25)
def test_valve_is_closed_in_gaps_of_truncated_multipart_video(rendered_flight, spray_model_paths, tmp_path):
    """Both parts drop frames. The first has a GPS outage; the second has a one-second gap and is truncated."""
    video = Video(rendered_flight.video_path)
    rng = np.random.default_rng(0)
    frames = [video.retrieve_frame() for _ in video.iter_frame_times_s()]
    poses = sample_flight_states(
        rendered_flight.log_path, rendered_flight.first_frame_boot_s + np.arange(len(frames)) / FPS, TILT_DEG
    )
    for index in range(91, 135):
        poses[index] |= {"lat": 0, "lon": 0}
    first_path = tmp_path / "DJI_9.MP4"
    second_path = tmp_path / "DJI_10.MP4"
    for path, indices in (first_path, range(210)), (second_path, range(210, len(frames))):
        write_variable_rate_video(path, frames, indices, gap_indices=range(271, 300), rng=rng)
        cues = [
            SUBTITLE_DIALECTS["gimbal"].format(**pose) + "\n</font>" for pose in poses[indices.start : indices.stop]
        ]
        path.with_suffix(".SRT").write_text(format_srt(cues, 1 / FPS))
    content = second_path.read_bytes()
    second_path.write_bytes(content[: len(content) * 3 // 4])

    directory = tmp_path / "out"
    arguments = build_replay_arguments(
        rendered_flight, spray_model_paths["field"], directory, video=tmp_path, log=None, first_frame_at=None
    )
    process = run_cli_ok(*arguments)

    summary = read_summary(directory)
    assert summary["video_gaps"] == 1
    assert summary["log_gaps"] == 1
    assert round(summary["origin"]["lat"]) == -35
    for expected_warning in "video is truncated", "Gaps in the video: 1", "positions: 1, 1.5 s":
        assert expected_warning in process.stderr
    intervals_s = read_open_intervals_s(directory)
    for gap_start_s, gap_end_s in (3.3, 4.5), (9.3, 10):
        assert not ((intervals_s[:, 0] < gap_end_s) & (intervals_s[:, 1] > gap_start_s)).any()
    truth = read_truth(rendered_flight)
    video_s = truth[:, 0] - rendered_flight.first_frame_boot_s
    is_after_gaps = (video_s > 10.6) & (video_s < summary["duration_s"] - 0.1)
    has_valid_input = (video_s < 2.9) | (abs(video_s - 7) < 1.9) | is_after_gaps
    boot_intervals_s = (intervals_s + rendered_flight.first_frame_boot_s).tolist()
    assert compute_spray_score(truth[has_valid_input], boot_intervals_s, DEMO_RIG.nozzle).balanced_accuracy > 0.9


def test_first_frame_time_is_estimated_and_reported_without_ground_extra(rendered_flight, spray_model_paths, tmp_path):
    script = (
        "import sys; sys.modules.update(dict.fromkeys(['av', 'PIL', 'pyulog', 'scipy']))\n"
        "from sprayline.cli import main; main()"
    )
    arguments = map(
        str, build_replay_arguments(rendered_flight, spray_model_paths["field"], tmp_path, first_frame_at=None)
    )
    process = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    summary = read_summary(tmp_path)
    assert summary["first_frame_boot_s"] == pytest.approx(rendered_flight.first_frame_boot_s, abs=1 / FPS)
    assert score_replay(rendered_flight, tmp_path).balanced_accuracy > 0.96
    assert f"confidence {summary['sync_confidence']}" in process.stderr
    assert f"confidence {summary['sync_confidence']}" in (tmp_path / "report.html").read_text()


def test_video_matching_two_boots_is_rejected(rendered_flight, spray_model_paths, tmp_path):
    log_path = tmp_path / "log"
    log_path.write_bytes(rendered_flight.log_path.read_bytes() * 2)
    arguments = build_replay_arguments(
        rendered_flight, spray_model_paths["field"], tmp_path / "out", log=log_path, first_frame_at=None
    )
    assert "boots 1 and 2" in assert_cli_error(*arguments)
