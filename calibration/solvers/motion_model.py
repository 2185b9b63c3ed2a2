"""The observed motion of the ground in the image, and its prediction from the aircraft's poses.

An image point is a ray at unit depth, stored as the complex number right + down * 1j.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, cast

import numpy as np

from calibration.geometry.camera import Camera

MIN_HEIGHT_M = 1.0  # below this height, the logged height is too imprecise to predict from
MAX_FRAME_PAIRS = 1000
MIN_RAY_DESCENT = 0.1  # per unit of depth; limits the range of rays near the horizon
MIN_DEPTH_M = 0.1


class PoseSamples(NamedTuple):
    """One row per requested time, with NaN where the log has no data."""

    position_ne_m: np.ndarray
    height_m: np.ndarray
    sink_rate_m_s: np.ndarray
    world_from_body: np.ndarray


PoseInterpolator = Callable[[np.ndarray], PoseSamples]  # takes boot times in seconds


class PointMatches(NamedTuple):
    """The same ground points in two frames."""

    times_s: tuple[float, float]
    before: np.ndarray
    after: np.ndarray


@dataclass(frozen=True, eq=False)
class FramePairs:
    """The `PointMatches` of many frame pairs, stacked into arrays."""

    times_s: np.ndarray  # (pair, 2)
    before: np.ndarray  # (pair, point)
    after: np.ndarray  # (pair, point)

    @classmethod
    def from_matches(cls, matches: Sequence[PointMatches]) -> "FramePairs":
        """Stack `matches`, subsampled evenly to at most `MAX_FRAME_PAIRS`."""
        stride = 1 + (len(matches) - 1) // MAX_FRAME_PAIRS
        times_s, before, after = zip(*matches[::stride], strict=True)
        return cls(np.array(times_s), np.array(before), np.array(after))

    def __len__(self) -> int:
        return len(self.times_s)

    @property
    def intervals_s(self) -> np.ndarray:
        return cast(np.ndarray, self.times_s[:, 1] - self.times_s[:, 0])


def predict_points(
    camera: Camera,
    poses: PoseSamples,
    intervals_s: np.ndarray,
    before: np.ndarray,
    height_scale: float = 1,
    ground_slope: complex = 0,
) -> np.ndarray:
    """Predict the positions in each pair's second frame of the (pair, point) rays `before`.

    `poses` alternates between each pair's first and second frame. The true height is `height_scale` times the logged
    one. `ground_slope` is the terrain's gradient, as north + east * 1j.
    """
    first_rotations = poses.world_from_body[::2]
    second_rotations = poses.world_from_body[1::2]
    first_height_m = poses.height_m[::2]

    # The sink rate is preferred, because a rangefinder's height jumps at the edge of a tree crown.
    descent_m = (poses.sink_rate_m_s[::2] + poses.sink_rate_m_s[1::2]) / 2 * intervals_s
    descent_m = np.where(np.isnan(descent_m), first_height_m - poses.height_m[1::2], descent_m)
    body_travel_m = np.column_stack([poses.position_ne_m[1::2] - poses.position_ne_m[::2], descent_m])
    camera_travel_m = body_travel_m + (second_rotations - first_rotations) @ camera.offset_m
    body_height_m = np.where(first_height_m >= MIN_HEIGHT_M, first_height_m, np.nan)
    camera_height_m = body_height_m - (first_rotations @ camera.offset_m)[:, 2]

    camera_rays = np.stack([before.real, before.imag, np.ones(before.shape)], axis=1)
    world_rays = first_rotations @ camera.ray_from_body.T @ camera_rays
    ground_normal = np.array([ground_slope.real, ground_slope.imag, 1])
    ray_descent = np.maximum(ground_normal @ world_rays, MIN_RAY_DESCENT)
    first_depth_m = height_scale * camera_height_m[:, None] / ray_descent
    ground_points_m = world_rays * first_depth_m[:, None] - camera_travel_m[:, :, None]
    x, y, depth_m = (camera.ray_from_body @ second_rotations.transpose(0, 2, 1) @ ground_points_m).transpose(1, 0, 2)
    return cast(np.ndarray, (x + 1j * y) * (1 / np.maximum(depth_m, MIN_DEPTH_M)))


def fit_similarity_rates(before: np.ndarray, after: np.ndarray, intervals_s: np.ndarray) -> np.ndarray:
    """Fit a similarity transform to each frame pair.

    Returns (pair, 4) rates per second: the image centre's translation right and down, half the zoom, and half the
    rotation about the centre.
    """
    centroid = before.mean(axis=1, keepdims=True)
    offsets = before - centroid
    flow = (after - before) * (1 / intervals_s[:, None])
    zoom_and_rotation = (flow * offsets.conj()).sum(axis=1) * (1 / (np.abs(offsets) ** 2).sum(axis=1))
    translation = flow.mean(axis=1) - zoom_and_rotation * centroid[:, 0]
    return np.column_stack([translation.real, translation.imag, zoom_and_rotation.real / 2, zoom_and_rotation.imag / 2])
