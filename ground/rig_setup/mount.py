"""`calibrate mount`: fits the camera's angles and latency to the optical flow of an ordinary flight."""

from itertools import islice

import numpy as np

from calibration.geometry.camera import Camera
from calibration.solvers.extrinsics import MountFit, fit_mount_any_yaw
from calibration.solvers.motion_model import MAX_FRAME_PAIRS, FramePairs, PointMatches, fit_similarity_rates
from calibration.solvers.time_offset import MIN_CONFIDENCE, evaluate_alignment
from edge.common.errors import InputError
from edge.common.video import Video
from edge.config.rig import CameraSettings, Rig
from edge.recording.reader import FlightRecord
from firmware_bridge.logs import Trajectory
from ground.footage.loader import FootageSources, open_footage
from ground.footage.optical_flow import GroundTracker, build_pose_interpolator, track_video
from ground.footage.time_sync import MIN_FRAME_PAIRS
from ground.rig_setup.charts import ChartSeries, render_chart
from ground.rig_setup.record_motion import read_recorded_motion
from ground.rig_setup.result import CalibrationResult

ANGLE_NAMES = ("tilt", "roll", "yaw")
MAX_ANGLE_DEVIATION_DEG = 0.5
MAX_FOCAL_SCALE_ERROR = 0.05
MIN_LATENCY_S = -0.02  # a slightly negative estimate is noise, and is stored as 0
MAX_LATENCY_S = 0.5
# Backends whose timestamps already mark the exposure, so that they ignore `camera.latency_s`.
EXPOSURE_TIMESTAMP_BACKENDS = ("picamera2", "file", "socket")
V4L2_LATENCY_RECORD_VERSION = 3  # in earlier records, the v4l2 backend did not subtract `camera.latency_s`
FLIGHT_HINT = "Fly two lanes with a turn between them"


def calibrate_mount_from_video(sources: FootageSources, rig: Rig) -> CalibrationResult:
    """Calibrate from a video and its log.

    The latency is the whole delay of `--first-frame-at` after the first exposure, whatever the rig's value, because
    replay subtracts no latency from that option.
    """
    footage = open_footage(sources, rig)
    if len(footage.segment.view):
        raise InputError("This log's camera is on a gimbal, and has no mount. If yours is fixed, pass --fixed-camera.")
    if "attitude" in footage.segment.assumptions or not isinstance(footage.video, Video):
        raise InputError(f"Log {footage.log.path} lacks the aircraft's attitude. Pass the autopilot's own log.")
    tracker = GroundTracker(rig.camera, footage.video.size_px)
    point_matches = list(islice(track_video(footage.video, tracker), MAX_FRAME_PAIRS))
    mount, result = _fit_angles(
        point_matches,
        footage.segment.build_trajectory(),
        tracker.camera,
        initial_offset_s=footage.first_frame_boot_s,
        failure_hint="check the log and --first-frame-at, or omit that option",
    )
    exposed_s = round(mount.offset_s, 3)
    result.metrics["first_frame_boot_s"] = exposed_s
    result.messages.append(
        f"The first frame was exposed at {exposed_s:.3f} s. Pass that to replay as --first-frame-at."
    )
    if sources.first_frame_boot_s is None:
        result.messages.append(
            "camera.latency_s is unchanged: measuring it needs --first-frame-at, or a record from `fly`."
        )
    else:
        delay_s = sources.first_frame_boot_s - mount.offset_s
        _add_latency(result, mount, rig.camera, delay_s, applied_latency_s=0, timestamp_name="--first-frame-at")
    return result


def calibrate_mount_from_record(record: FlightRecord, camera: CameraSettings) -> CalibrationResult:
    """Calibrate from the frames and telemetry in a flight record."""
    motion = read_recorded_motion(record, camera, MAX_FRAME_PAIRS)
    if motion is None:
        raise InputError(f"Record {record.path} has no frames of moving ground. {FLIGHT_HINT}, with `fly --dry-run`.")
    mount, result = _fit_angles(
        motion.point_matches, motion.trajectory, motion.camera, initial_offset_s=0, failure_hint="check camera.hfov_deg"
    )
    delay_s = -mount.offset_s
    applied_latency_s = get_applied_latency_s(record.rig.camera, record.version)
    if applied_latency_s is not None:
        _add_latency(result, mount, camera, delay_s, applied_latency_s, timestamp_name="The record's frame time")
        return result
    result.metrics["offset_s"] = round(delay_s, 3)
    result.messages.append(f"The record's frame time is {_format_delay(delay_s, mount)}.")
    result.messages.append(f"camera.latency_s is unchanged: the {record.rig.camera.backend} backend does not use it.")
    return result


def get_applied_latency_s(recorded_camera: CameraSettings, record_version: int) -> float | None:
    """Return the latency already subtracted from a record's frame times, or None if its backend uses no latency."""
    if recorded_camera.backend in EXPOSURE_TIMESTAMP_BACKENDS:
        return None
    if recorded_camera.backend == "v4l2" and record_version < V4L2_LATENCY_RECORD_VERSION:
        return 0.0
    return recorded_camera.latency_s


def _fit_angles(
    point_matches: list[PointMatches],
    trajectory: Trajectory,
    camera: Camera,
    initial_offset_s: float,
    failure_hint: str,
) -> tuple[MountFit, CalibrationResult]:
    """Fit the mount, and return it with a result that sets each angle known to `MAX_ANGLE_DEVIATION_DEG`."""
    if len(point_matches) < MIN_FRAME_PAIRS:
        raise InputError(f"There is too little moving ground in the frames. {FLIGHT_HINT}.")
    frame_pairs = FramePairs.from_matches(point_matches)
    interpolate_poses = build_pose_interpolator(trajectory)
    mount = fit_mount_any_yaw(camera, frame_pairs, interpolate_poses, initial_offset_s)
    has_enough_poses = np.isfinite(mount.residuals).sum() >= MIN_FRAME_PAIRS
    confidence = evaluate_alignment(mount, [], frame_pairs, interpolate_poses).confidence if has_enough_poses else 0
    if confidence < MIN_CONFIDENCE:
        raise InputError(
            f"No mount and time offset fit the ground's motion (confidence {confidence:.2f}). "
            f"{FLIGHT_HINT}; {failure_hint}."
        )
    lines = [f"Fitted {len(frame_pairs)} pairs of frames, with confidence {confidence:.2f}."]
    result = CalibrationResult(
        {}, {}, lines, _plot_image_motion(frame_pairs, mount), metrics={"confidence": round(confidence, 2)}
    )
    for angle_name in ANGLE_NAMES:
        key = f"{angle_name}_deg"
        deviation_deg = mount.deviations[key]
        if deviation_deg <= MAX_ANGLE_DEVIATION_DEG:
            result.settings["camera", key] = round(getattr(mount.camera, key), 2) + 0.0  # turns -0.0 into 0.0
            result.deviations[f"{angle_name}_sd_deg"] = deviation_deg
        elif angle_name == "tilt":
            raise InputError(f"This flight determines the tilt only to {deviation_deg:.1f} degrees. {FLIGHT_HINT}.")
        else:
            result.warnings.append(
                f"camera.{key} is unchanged: it is determined only to {deviation_deg:.1f} degrees. {FLIGHT_HINT}."
            )
    if abs(mount.focal_scale - 1) > MAX_FOCAL_SCALE_ERROR:
        comparison = "narrower" if mount.focal_scale > 1 else "wider"
        result.warnings.append(
            f"The field of view is {comparison} than the rig's. Run `calibrate camera`, then `calibrate mount` again."
        )
    return mount, result


def _add_latency(
    result: CalibrationResult,
    mount: MountFit,
    camera: CameraSettings,
    delay_s: float,
    applied_latency_s: float,
    timestamp_name: str,
) -> None:
    """Add the latency to `result`. The timestamps were `delay_s` late after `applied_latency_s` was subtracted."""
    result.metrics["offset_s"] = round(delay_s, 3) + 0.0  # turns -0.0 into 0.0
    result.messages.append(f"{timestamp_name} is {_format_delay(delay_s, mount)}.")
    total_delay_s = delay_s + applied_latency_s
    if not MIN_LATENCY_S <= total_delay_s <= MAX_LATENCY_S:
        result.warnings.append(
            f"{timestamp_name} is wrong, since no camera has that latency. camera.latency_s is unchanged."
        )
        return
    latency_s = round(max(total_delay_s, 0.0), 3)
    result.settings["camera", "latency_s"] = latency_s
    result.deviations["latency_sd_s"] = mount.deviations["offset_s"]
    error_ms = (camera.latency_s - latency_s) * 1e3
    result.messages.append(
        f"So camera.latency_s is {latency_s:g} for frames timestamped in this way; "
        f"the rig's {camera.latency_s:g} was {abs(error_ms):.0f} ms too {'large' if error_ms > 0 else 'small'}."
    )


def _format_delay(delay_s: float, mount: MountFit) -> str:
    direction = "after" if delay_s >= 0 else "before"
    deviation_ms = mount.deviations["offset_s"] * 1e3
    return f"{abs(delay_s) * 1e3:.0f} ms {direction} the exposure (standard deviation {deviation_ms:.0f} ms)"


def _plot_image_motion(frame_pairs: FramePairs, mount: MountFit) -> np.ndarray:
    """Return BGR charts of the observed and predicted translation and rotation of the ground in the image."""
    times_s = frame_pairs.times_s.mean(axis=1)
    observed_deg_s = np.degrees(fit_similarity_rates(frame_pairs.before, frame_pairs.after, frame_pairs.intervals_s))
    predicted_deg_s = np.degrees(
        fit_similarity_rates(frame_pairs.before, mount.predicted_points, frame_pairs.intervals_s)
    )

    def build_series(label: str, column_index: int, scale: float = 1) -> ChartSeries:
        observed_points = np.column_stack([times_s, scale * observed_deg_s[:, column_index]])
        predicted_points = np.column_stack([times_s, scale * predicted_deg_s[:, column_index]])
        return ChartSeries(label, observed_points, predicted_points)

    title = "The ground's {}, degrees a second: observed (dots) and predicted from the log (lines)"
    translation_chart = render_chart(
        title.format("translation"), "seconds", [build_series("right", 0), build_series("down", 1)]
    )
    rotation_chart = render_chart(title.format("rotation"), "seconds", [build_series("rotation", 3, scale=2)])
    return np.vstack([translation_chart, rotation_chart])
