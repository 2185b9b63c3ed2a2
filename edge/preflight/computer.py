"""Checks of the onboard computer: the disk, the perception time, and the ground speed that this time allows."""

import math
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from edge.config.rig import Rig
from edge.core.envelope import TILT_RAD_PER_M_S
from edge.core.events import Frame, InferenceRequest
from edge.core.frame_scheduler import EDGE_MARGIN_M, compute_corridor
from edge.core.impact_point import Ballistics
from edge.core.interlocks import RECORD_TIMEOUT_S
from edge.core.pose import Pose
from edge.perception.pipeline import Perception
from edge.preflight.result import FAIL, CheckResult

MIN_FREE_MB = 200
REPORTED_HEIGHTS_M = (3, 5, 10, 15)
TIMED_FRAME_COUNT = 11
MAX_SEARCHED_SPEED_M_S = 20


def check_disk(rig: Rig, output_directory: Path) -> CheckResult:
    """Check the free space and synchronous write time where `output_directory` is, or would be created."""
    absolute_directory = output_directory.absolute()
    existing_directory = next(path for path in (absolute_directory, *absolute_directory.parents) if path.exists())
    try:
        with tempfile.TemporaryFile(dir=existing_directory, buffering=0) as file:
            start_s = time.monotonic()
            file.write(os.urandom(1 << 20))
            os.fdatasync(file.fileno())
            write_time_s = time.monotonic() - start_s
    except OSError as error:
        return CheckResult("disk", FAIL, f"Cannot write in {existing_directory}: {error.strerror}. Pass another --out.")
    free_mb = shutil.disk_usage(existing_directory).free / 1e6
    image_warning = "" if free_mb >= rig.record.images_need_free_mb else ", too little for images"
    return CheckResult.from_condition(
        "disk",
        passed=free_mb >= MIN_FREE_MB and write_time_s < RECORD_TIMEOUT_S / 3,
        detail=f"{free_mb:,.0f} MB free{image_warning}; writing 1 MB takes {write_time_s * 1e3:.0f} ms.",
        hint="Free some space, or use a faster disk.",
    )


def _build_cruise_request(rig: Rig, height_m: float, speed_m_s: float, frame_index: int = 0) -> InferenceRequest:
    """Return the inference request in still air heading north-east, where the corridor spans the most cells."""
    axis_speed_m_s = speed_m_s * math.sqrt(0.5)
    axis_position_m = frame_index * axis_speed_m_s / rig.camera.fps
    angles_rad = (0, -TILT_RAD_PER_M_S * speed_m_s, math.pi / 4)
    camera = rig.camera.build_camera(*rig.camera.size_px)
    pixel_from_ground = camera.compute_pixel_from_ground(axis_position_m, axis_position_m, height_m, angles_rad)
    pose = Pose(axis_position_m, axis_position_m, height_m, angles_rad, (axis_speed_m_s, axis_speed_m_s, 0), (0, 0, 0))
    corridor = compute_corridor(rig.nozzle, camera, pose, Ballistics(rig).compute_drift(pose, 0j), pixel_from_ground)
    frame = Frame(frame_index, frame_index / rig.camera.fps)
    return InferenceRequest(
        frame,
        True,
        False,
        pixel_from_ground,
        corridor,
        camera.lens,
        camera.gains_bgr,
        scans_hazards=rig.spray.hazard_stop,
    )


def measure_perception_time_s(rig: Rig, perception: Perception) -> float:
    """Return the median time per noise frame, with the grader's worst case, at the slower limit of `spray.height_m`."""
    width_px, height_px = rig.camera.size_px
    frames = np.random.default_rng(0).integers(0, 256, (2, height_px, width_px, 3), np.uint8)
    median_durations_s = []
    for height_m in rig.spray.height_m:
        durations_s = []
        for frame_index in range(TIMED_FRAME_COUNT):
            request = _build_cruise_request(rig, height_m, speed_m_s=1, frame_index=frame_index)
            start_s = time.perf_counter()
            if request.corridor:
                perception.classify_frame(frames[frame_index % 2], request)
                perception.detect_hazards(frames[frame_index % 2], request)
            if perception.grader:
                perception.grader.run_worst_case()
            durations_s.append(time.perf_counter() - start_s)
        median_durations_s.append(float(np.median(durations_s)))
    return max(median_durations_s)


def compute_max_speed_m_s(rig: Rig, height_m: float, view_count: int, delay_s: float) -> float:
    """Return the highest speed, to 0.1 m/s, at which a cell gets `view_count` views before its valve command is due.

    `delay_s` is the time from a frame's exposure to its perception result. The air is assumed to be still.
    """
    lead_time_s = max(rig.nozzle.open_delay_s, rig.nozzle.close_delay_s) + delay_s + view_count / rig.camera.fps
    for speed_dm_s in range(1, 10 * MAX_SEARCHED_SPEED_M_S + 1):
        speed_m_s = speed_dm_s / 10
        corridor = _build_cruise_request(rig, height_m, speed_m_s).corridor
        if corridor is None or corridor.visible_m[1] - EDGE_MARGIN_M < speed_m_s * lead_time_s:
            return (speed_dm_s - 1) / 10
    return float(MAX_SEARCHED_SPEED_M_S)


def check_timing(rig: Rig, perception: Perception, frame_age_s: float) -> Iterator[CheckResult]:
    """`frame_age_s` is the time from a frame's exposure to its delivery by the camera."""
    duration_s = measure_perception_time_s(rig, perception)
    frame_period_s = 1 / rig.camera.fps
    yield CheckResult.from_condition(
        "timing",
        passed=duration_s < frame_period_s,
        detail=f"A frame takes up to {duration_s * 1e3:.1f} ms of the {frame_period_s * 1e3:.0f} ms frame period.",
        hint="Lower camera.size_px or camera.fps, and check the cooling.",
    )
    if perception.model.profile == "field":
        yield _check_max_speed(rig, perception.model.window, frame_age_s + duration_s)


def _check_max_speed(rig: Rig, view_count: int, delay_s: float) -> CheckResult:
    min_height_m, max_height_m = rig.spray.height_m
    inner_heights_m = [height_m for height_m in REPORTED_HEIGHTS_M if min_height_m < height_m < max_height_m]
    speed_by_height = {
        height_m: compute_max_speed_m_s(rig, height_m, view_count, delay_s)
        for height_m in (min_height_m, *inner_heights_m, max_height_m)
    }
    limits = ", ".join(f"{speed_m_s:.1f} m/s at {height_m:g} m" for height_m, speed_m_s in speed_by_height.items())
    return CheckResult.from_condition(
        "highest speed",
        passed=max(speed_by_height.values()) > rig.spray.speed_m_s[0],
        detail=f"In still air, the ground is classified in time up to {limits}.",
        hint="Tilt the camera forward, or fly higher.",
    )
