"""Estimation of the camera's mount angles, and of its clock's offset from the log's, from optical flow."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple, cast

import numpy as np

from calibration.geometry.camera import Camera
from calibration.solvers.motion_model import FramePairs, PoseInterpolator, PoseSamples, predict_points


class FitParameter(NamedTuple):
    prior_deviation: float
    difference_step: float  # for the numerical derivative
    max_step: float  # per iteration


# Each parameter is a change from the initial estimate. The last four are nuisance parameters, which prevent errors in
# the height, lens and terrain from biasing the mount. `log_` marks the natural logarithm of a scale factor.
PARAMETERS = {
    "offset_s": FitParameter(1.0, 0.06, 0.3),
    "tilt_deg": FitParameter(30.0, 0.05, 15),
    "roll_deg": FitParameter(30.0, 0.05, 15),
    "yaw_deg": FitParameter(30.0, 0.05, 30),
    "log_height": FitParameter(0.3, 1e-3, 0.5),
    "log_focal": FitParameter(0.03, 1e-3, 0.1),
    "slope_north": FitParameter(0.03, 1e-3, 0.1),
    "slope_east": FitParameter(0.03, 1e-3, 0.1),
}
PRIOR_DEVIATIONS, DIFFERENCE_STEPS, MAX_STEPS = np.array(list(PARAMETERS.values())).T
MAX_ITERATIONS = 15
CONVERGENCE_THRESHOLD = 0.02  # the squared Mahalanobis length of a step
TRACKING_PRECISION_RAD = 2e-4
# Tree crowns move faster in the image than the ground, so the flow's length is less reliable than its direction.
ALONG_FLOW_WEIGHT = 0.3


@dataclass(frozen=True, eq=False)
class MountFit:
    camera: Camera  # with the fitted angles
    offset_s: float  # log time minus frame time
    focal_scale: float  # the true focal length divided by that of `camera`
    deviations: dict[str, float]  # the standard deviation of each of `PARAMETERS`
    residuals: np.ndarray  # per frame pair, in focal lengths; NaN where the log has no pose
    predicted_points: np.ndarray
    nominal_residual: float  # the median residual with the nuisance parameters at zero

    @property
    def median_residual(self) -> float:
        return _compute_median_residual(self.residuals)


def fit_mount(
    camera: Camera,
    frame_pairs: FramePairs,
    interpolate_poses: PoseInterpolator,
    offset_s: float,
    fix_offset: bool = False,
) -> MountFit:
    """Run robust Gauss-Newton from the initial estimates `camera` and `offset_s`."""
    flow = frame_pairs.after - frame_pairs.before
    flow_direction = flow / np.maximum(np.linalg.norm(flow, axis=1, keepdims=True), 1e-9)

    @lru_cache(4)
    def get_poses(offset_change_s: float) -> PoseSamples:
        return interpolate_poses(frame_pairs.times_s.ravel() + offset_s + offset_change_s)

    def rotate_camera(parameters: np.ndarray) -> Camera:
        initial_angles_deg = camera.tilt_deg, camera.roll_deg, camera.yaw_deg
        tilt_deg, roll_deg, yaw_deg = np.add(parameters[1:4], initial_angles_deg).tolist()
        return replace(camera, tilt_deg=tilt_deg, roll_deg=roll_deg, yaw_deg=math.remainder(yaw_deg, 360))

    def predict_matches(parameters: np.ndarray) -> np.ndarray:
        height_scale, focal_scale = np.exp(parameters[4:6])
        predicted: np.ndarray = focal_scale * predict_points(
            rotate_camera(parameters),
            get_poses(parameters[0]),
            frame_pairs.intervals_s,
            before=frame_pairs.before / focal_scale,
            height_scale=height_scale,
            ground_slope=complex(*parameters[6:]),
        )
        return predicted

    def compute_errors(parameters: np.ndarray) -> np.ndarray:
        errors = predict_matches(parameters) - frame_pairs.after
        along_flow_errors = (errors * flow_direction.conj()).real.sum(axis=1, keepdims=True)
        errors -= (1 - ALONG_FLOW_WEIGHT) * flow_direction * along_flow_errors
        return cast(np.ndarray, np.hstack([errors.real, errors.imag]) / math.sqrt(errors.shape[1]))

    prior_deviations = PRIOR_DEVIATIONS.copy()
    if fix_offset:
        prior_deviations[0] = 1e-9
    parameters, deviations = _solve_gauss_newton(compute_errors, prior_deviations)
    nominal_errors = predict_matches(np.r_[parameters[:4], 0, 0, 0, 0]) - frame_pairs.after
    return MountFit(
        camera=rotate_camera(parameters),
        offset_s=float(offset_s + parameters[0]),
        focal_scale=math.exp(parameters[5]),
        deviations=dict(zip(PARAMETERS, deviations.tolist(), strict=True)),
        residuals=np.linalg.norm(compute_errors(parameters), axis=1),
        predicted_points=predict_matches(parameters),
        nominal_residual=_compute_median_residual(np.abs(nominal_errors).mean(axis=1)),
    )


def fit_mount_any_yaw(
    camera: Camera, frame_pairs: FramePairs, interpolate_poses: PoseInterpolator, offset_s: float
) -> MountFit:
    """Fit from four initial yaws, 90 degrees apart, and refine the best fit."""
    initial_cameras = (replace(camera, yaw_deg=camera.yaw_deg + 90 * quadrant) for quadrant in range(4))
    fits = (
        fit_mount(initial, frame_pairs, interpolate_poses, offset_s, fix_offset=True) for initial in initial_cameras
    )
    best_fit = min(fits, key=_get_fit_cost)
    return fit_mount(best_fit.camera, frame_pairs, interpolate_poses, offset_s)


def _get_fit_cost(mount: MountFit) -> float:
    """Exclude a camera that points upward: it is the mirror solution, and can have the same residual."""
    points_down = mount.camera.ray_from_body[2, 2] > 0
    return mount.median_residual if points_down else math.inf


def _solve_gauss_newton(
    compute_errors: Callable[[np.ndarray], np.ndarray], prior_deviations: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the parameters and their standard deviations.

    The points of one frame pair share the log's errors, so each pair is weighted as one measurement.
    """
    parameters: np.ndarray = np.zeros(len(prior_deviations))
    prior_information = np.diag(prior_deviations**-2.0)
    information = prior_information
    for _ in range(MAX_ITERATIONS):
        errors = compute_errors(parameters)
        jacobian = _compute_jacobian(compute_errors, parameters, errors)
        has_pose = np.isfinite(jacobian).all(axis=(1, 2))
        if not has_pose.any():
            break
        residuals = np.linalg.norm(errors[has_pose], axis=1)
        weights = 1 / np.hypot(_compute_median_residual(residuals), residuals / 2)[:, None]
        weighted_jacobian = (jacobian[has_pose] * weights[..., None]).reshape(-1, len(parameters))
        information = weighted_jacobian.T @ weighted_jacobian + prior_information
        gradient = weighted_jacobian.T @ (errors[has_pose] * weights).ravel() + parameters / prior_deviations**2
        step = -np.linalg.solve(information, gradient)
        parameters = parameters + step / max(np.abs(step / MAX_STEPS).max(), 1)
        if step @ information @ step < CONVERGENCE_THRESHOLD:
            break
    return parameters, np.sqrt(np.diag(np.linalg.inv(information)))


def _compute_jacobian(
    compute_errors: Callable[[np.ndarray], np.ndarray], parameters: np.ndarray, errors: np.ndarray
) -> np.ndarray:
    """Return (pair, error, parameter) finite differences.

    The time offset uses a central difference. `errors` includes the log's noise, which would bias a one-sided one.
    """
    time_step, *other_steps = np.diag(DIFFERENCE_STEPS)
    time_difference = compute_errors(parameters + time_step) - compute_errors(parameters - time_step)
    other_derivatives = [(compute_errors(parameters + step) - errors) / step.sum() for step in other_steps]
    return np.stack([time_difference / (2 * time_step.sum()), *other_derivatives], axis=-1)


def _compute_median_residual(residuals: np.ndarray) -> float:
    finite_residuals = residuals[np.isfinite(residuals)]
    if not len(finite_residuals):
        return math.inf
    return max(float(np.median(finite_residuals)), TRACKING_PRECISION_RAD)
