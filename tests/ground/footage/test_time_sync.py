"""Estimation of a video's start time from its image motion."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
import yaml

from calibration.geometry.camera import compute_world_from_body, compute_world_from_body_batch
from calibration.solvers.motion_model import PointMatches
from edge.common.errors import InputError
from edge.common.video import create_video_writer, open_video
from edge.config.rig_file import load_rig
from firmware_bridge.logs import open_log
from firmware_bridge.logs.time_series import TimeSeries
from ground.footage.time_sync import align_matches, synchronize_video
from sim.demo import DEMO_RIG
from tests.support.tracked_flight import FRAME_PERIOD_S, MOUNT_ANGLES_DEG

SERIES_NAMES = "position", "above_home", "velocity", "attitude", "ranges"


def transform_segment(segment, transform):
    return replace(segment, **{name: transform(getattr(segment, name)) for name in SERIES_NAMES})


@pytest.mark.parametrize("name", ["orchard", "peach"])
@pytest.mark.slow
def test_shared_flights_synchronize_despite_inaccurate_rig(shared_directory, name):
    directory = shared_directory / "flights" / name
    camera = load_rig(directory / "rig.yaml").camera
    video = open_video(directory / "video.mp4")
    perturbed_camera = camera.model_copy(update={"tilt_deg": camera.tilt_deg + 5, "hfov_deg": camera.hfov_deg - 5})
    estimated_start_s, confidence = synchronize_video(
        video, open_log(directory / "flight.tlog").build_trajectory(), perturbed_camera
    )
    expected_start_s = yaml.safe_load((directory / "flight.yaml").read_text())["first_frame_boot_s"]
    assert estimated_start_s == pytest.approx(expected_start_s, abs=FRAME_PERIOD_S / 2)
    assert confidence > 0.8
    assert video.frames_read < 0.7 * video.header_frame_count


def test_log_of_different_flight_is_rejected(shared_directory, tracked_flight):
    with pytest.raises(InputError, match="another flight"):
        align_matches(
            tracked_flight.point_matches,
            open_log(shared_directory / "flights/orchard/flight.tlog").build_trajectory(),
            tracked_flight.camera,
        )


def test_sync_tolerates_low_log_rate_range_steps_and_outliers(tracked_flight):
    segment = transform_segment(
        tracked_flight.segment, lambda series: series.select_samples(np.diff(np.floor(series.at_s * 5), prepend=0) > 0)
    )
    range_factors = np.where(np.sin(segment.ranges.at_s * 5) > 0, 1, 0.6)[:, None]
    segment = replace(segment, ranges=TimeSeries(segment.ranges.at_s, segment.ranges.values * range_factors))
    point_matches = [
        pair if index % 15 else pair._replace(after=pair.after + 0.3)
        for index, pair in enumerate(tracked_flight.point_matches)
    ]
    alignment = align_matches(point_matches, segment.build_trajectory(), tracked_flight.camera)
    assert alignment.mount.offset_s == pytest.approx(tracked_flight.start_s, abs=FRAME_PERIOD_S)


def test_sync_succeeds_when_video_starts_before_log(tracked_flight):
    segment = transform_segment(
        tracked_flight.segment, lambda series: series.select_samples(series.at_s > tracked_flight.start_s + 6)
    )
    alignment = align_matches(tracked_flight.point_matches, segment.build_trajectory(), tracked_flight.camera)
    assert alignment.mount.offset_s == pytest.approx(tracked_flight.start_s, abs=FRAME_PERIOD_S)


def test_gimbal_view_replaces_attitude_and_mount(tracked_flight):
    """The attitude and mount of the fixed camera are combined into the equivalent gimbal view angles."""
    mount = compute_world_from_body(
        tuple(np.radians([MOUNT_ANGLES_DEG["roll_deg"], MOUNT_ANGLES_DEG["tilt_deg"], MOUNT_ANGLES_DEG["yaw_deg"]]))
    )
    attitude = tracked_flight.segment.attitude
    rotations = compute_world_from_body_batch(attitude.values) @ mount
    angles = (
        np.arctan2(rotations[:, 2, 1], rotations[:, 2, 2]),
        -np.arcsin(rotations[:, 2, 0]),
        np.arctan2(rotations[:, 1, 0], rotations[:, 0, 0]),
    )
    trajectory = replace(
        tracked_flight.segment, view=TimeSeries.from_columns(attitude.at_s, *angles)
    ).build_trajectory()
    mount_fit = align_matches(tracked_flight.point_matches, trajectory, tracked_flight.camera).mount
    assert (mount_fit.offset_s - tracked_flight.start_s, mount_fit.camera.tilt_deg / 30) == pytest.approx(
        (0, 0), abs=FRAME_PERIOD_S
    )


def test_straight_flight_is_rejected(tracked_flight):
    straight_leg_matches = [pair for pair in tracked_flight.point_matches if 4.5 < pair.times_s[0] < 9]
    with pytest.raises(InputError, match=r"cannot be synchronized.*--first-frame-at"):
        align_matches(straight_leg_matches, tracked_flight.segment.build_trajectory(), tracked_flight.camera)


def test_repeated_lanes_are_rejected_as_ambiguous(tracked_flight):
    repeated_segment = transform_segment(
        tracked_flight.segment,
        lambda series: TimeSeries(np.r_[series.at_s, series.at_s + 60], np.vstack([series.values] * 2)),
    )
    with pytest.raises(InputError, match="repeats itself"):
        align_matches(tracked_flight.point_matches, repeated_segment.build_trajectory(), tracked_flight.camera)


def test_hover_and_static_video_are_rejected(tracked_flight, crop_site, tmp_path):
    rng = np.random.default_rng(0)
    hover_matches = [
        PointMatches(pair.times_s, pair.before, pair.before + 0.004 * complex(*rng.standard_normal(2)))
        for pair in tracked_flight.point_matches
    ]
    with pytest.raises(InputError, match="hover"):
        align_matches(hover_matches, tracked_flight.segment.build_trajectory(), tracked_flight.camera)
    for index, frame in enumerate([cv2.resize(crop_site.image, (160, 90)), np.zeros((90, 160, 3), np.uint8)]):
        writer = create_video_writer(tmp_path / f"{index}.mp4", 10, (160, 90))
        for _ in range(50):
            writer.write(frame)
        writer.release()
        with pytest.raises(InputError, match="too little moving ground"):
            synchronize_video(
                open_video(tmp_path / f"{index}.mp4"), tracked_flight.segment.build_trajectory(), DEMO_RIG.camera
            )
