"""Checks of the camera's mount and colours on a flight record. On the ground, the camera sees too little for either."""

import math
from collections.abc import Iterator

from calibration.geometry.camera import Camera
from calibration.solvers.extrinsics import MountFit, fit_mount_any_yaw
from calibration.solvers.motion_model import FramePairs
from edge.config.rig import Rig
from edge.preflight.camera import check_ground_colour
from edge.preflight.result import FAIL, PASS, CheckResult
from edge.recording.reader import FlightRecord
from ground.footage.optical_flow import build_pose_interpolator
from ground.rig_setup.record_motion import read_recorded_motion

MIN_FRAME_PAIRS = 5
MAX_FRAME_PAIRS = 100
MAX_ANGLE_ERROR_DEG = 3
MAX_RESIDUAL_FRACTION = 0.02  # of the frame's width
ANGLE_DESCRIPTIONS = {"yaw_deg": "turned", "tilt_deg": "tilted", "roll_deg": "rolled"}


def check_mount_from_record(rig: Rig, record: FlightRecord) -> Iterator[CheckResult]:
    """Compare the rig's camera angles with those fitted to the optical flow in `record`, and check its colours."""
    motion = read_recorded_motion(record, rig.camera, MAX_FRAME_PAIRS)
    if motion is None or len(motion.point_matches) < MIN_FRAME_PAIRS:
        yield CheckResult("mount", FAIL, "The record has too few frames of moving ground. Fly one lane with --dry-run.")
        return
    fitted_mount = fit_mount_any_yaw(
        motion.camera, FramePairs.from_matches(motion.point_matches), build_pose_interpolator(motion.trajectory), 0
    )
    yield _check_mount_angles(rig.camera.build_camera(*record.header.perception_spec.size_px), fitted_mount)
    colour_results = [check_ground_colour(frame) for frame in motion.sample_frames]
    failure_count = sum(result.status is FAIL for result in colour_results)
    majority_status = FAIL if 2 * failure_count > len(colour_results) else PASS
    majority_result = next(result for result in colour_results if result.status is majority_status)
    yield majority_result._replace(subject="colour in flight")


def _check_mount_angles(configured_camera: Camera, fitted_mount: MountFit) -> CheckResult:
    for angle_name, description in ANGLE_DESCRIPTIONS.items():
        fitted_deg = getattr(fitted_mount.camera, angle_name)
        configured_deg = getattr(configured_camera, angle_name)
        error_deg = abs(math.remainder(fitted_deg - configured_deg, 360))
        if error_deg > MAX_ANGLE_ERROR_DEG + fitted_mount.deviations[angle_name]:
            detail = (
                f"The camera is {description} {fitted_deg:.0f} degrees, not the {configured_deg:g} of "
                f"camera.{angle_name}. Run `sprayline calibrate mount` on the record."
            )
            return CheckResult("mount", FAIL, detail)
    residual_px = fitted_mount.nominal_residual * configured_camera.pixel_from_ray[0, 0]
    return CheckResult.from_condition(
        "mount",
        passed=bool(residual_px < MAX_RESIDUAL_FRACTION * configured_camera.width_px),
        detail=(
            f"A tilt of {fitted_mount.camera.tilt_deg:.0f} degrees fits best, "
            f"and predicts the ground's motion to {residual_px:.1f} px."
        ),
        hint="Check camera.hfov_deg and the height.",
    )
