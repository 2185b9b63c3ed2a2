"""A simulated camera over a flat ground image, with motion blur, noise and exposure drift. It has no parallax."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from calibration.geometry.camera import Camera
from calibration.geometry.lens import remap_frame, unproject_points
from sim.world.vehicle import VehicleState

UNLABELLED = 255
EXPOSURE_DRIFT = 0.2  # amplitude of the log of the gain
COLOUR_DRIFT = 0.02
DRIFT_FREQUENCIES_RAD_S = np.array([0.5, 0.23, 0.31, 0.17])  # exposure, blue, green, red
SHUTTER_S = 0.003
NOISE_SIGMA_LEVELS = 2.0
NOISE_MARGIN_PX = 32  # each frame adds a randomly offset crop of one noise image


@dataclass(frozen=True, eq=False)
class Site:
    """A north-up BGR image and its spray mask. The south-west corner is the vehicle's home position."""

    image: np.ndarray
    mask: np.ndarray
    gsd_m: float

    @property
    def size_m(self) -> complex:
        """North + east * 1j."""
        return complex(*self.mask.shape) * self.gsd_m

    def sample_labels(self, north_m: np.ndarray, east_m: np.ndarray) -> np.ndarray:
        """Return the mask value at each position, or UNLABELLED outside the image."""
        row_count, column_count = self.mask.shape
        rows = np.floor((self.size_m.real - north_m) / self.gsd_m).astype(int)
        columns = np.floor(east_m / self.gsd_m).astype(int)
        is_inside = (rows >= 0) & (rows < row_count) & (columns >= 0) & (columns < column_count)
        labels = self.mask[rows.clip(0, row_count - 1), columns.clip(0, column_count - 1)]
        return np.where(is_inside, labels, UNLABELLED)


class SimCamera:
    """Frames have the distortion and the colour cast that the `camera`'s lens model and gains would correct."""

    def __init__(self, site: Site, camera: Camera, seed: int) -> None:
        self._site = site
        self._camera = camera
        self._pyramid = [site.image]
        self._rng = np.random.default_rng(seed)
        self._drift_phases_rad = self._rng.uniform(0, math.tau, len(DRIFT_FREQUENCIES_RAD_S))
        noise_shape = camera.height_px + NOISE_MARGIN_PX, camera.width_px + NOISE_MARGIN_PX, 3
        self._noise = np.rint(self._rng.standard_normal(noise_shape, np.float32) * NOISE_SIGMA_LEVELS).astype(np.int8)
        self._undistorted_pixels = _compute_undistorted_pixels(camera) if camera.lens else None

    def render_frame(self, state: VehicleState, time_s: float) -> np.ndarray:
        camera = self._camera
        site = self._site
        height_m = max(state.height_m, 0.3 + camera.offset_m[2])
        frame_gsd_m = 2 * height_m * math.tan(math.radians(camera.hfov_deg) / 2) / camera.width_px
        level = max(int(math.log2(frame_gsd_m / site.gsd_m) + 0.5), 0)
        while len(self._pyramid) <= level:
            self._pyramid.append(cv2.pyrDown(self._pyramid[-1]))
        level_gsd_m = site.gsd_m * 2**level
        half_pixel_m = site.gsd_m / 2
        ground_from_image = np.array(
            [[0, -level_gsd_m, site.size_m.real - half_pixel_m], [level_gsd_m, 0, half_pixel_m], [0, 0, 1]]
        )
        # The image is reflected at its borders, so the ground is periodic in twice the site's size.
        north_m = math.remainder(state.north_m, 2 * site.size_m.real)
        east_m = math.remainder(state.east_m, 2 * site.size_m.imag)
        pixel_from_image = (
            camera.compute_pixel_from_ground(north_m, east_m, height_m, state.angles_rad) @ ground_from_image
        )
        frame = self._warp_image(self._pyramid[level], pixel_from_image)
        blur_radius_px = round(math.hypot(*state.velocity_m_s[:2]) * SHUTTER_S / frame_gsd_m / 2)
        if blur_radius_px:
            frame = cv2.blur(frame, (1, 2 * blur_radius_px + 1))
        return self._apply_sensor_model(frame, time_s)

    def _warp_image(self, image: np.ndarray, pixel_from_image: np.ndarray) -> np.ndarray:
        if self._undistorted_pixels is None:
            size_px = self._camera.width_px, self._camera.height_px
            return cv2.warpPerspective(image, pixel_from_image, size_px, borderMode=cv2.BORDER_REFLECT)
        source_pixels = cv2.perspectiveTransform(self._undistorted_pixels, np.linalg.inv(pixel_from_image))
        return remap_frame(image, source_pixels, cv2.BORDER_REFLECT)

    def _apply_sensor_model(self, frame: np.ndarray, time_s: float) -> np.ndarray:
        """Apply the exposure drift, the colour cast and the noise."""
        sinusoids = np.sin(time_s * DRIFT_FREQUENCIES_RAD_S + self._drift_phases_rad)
        gains_bgr = np.exp(EXPOSURE_DRIFT * sinusoids[0] + COLOUR_DRIFT * sinusoids[1:])
        frame = cv2.transform(frame, np.diag(gains_bgr / (self._camera.gains_bgr or 1)))
        top, left = self._rng.integers(0, NOISE_MARGIN_PX, 2)
        noise = self._noise[top : top + frame.shape[0], left : left + frame.shape[1]]
        return cv2.add(frame, noise, dtype=cv2.CV_8U)


def _compute_undistorted_pixels(camera: Camera) -> np.ndarray:
    """Return the pinhole (x, y) of every pixel of the distorted frame, with shape (height, width, 2)."""
    pixels = np.dstack(np.meshgrid(np.arange(camera.width_px), np.arange(camera.height_px)))
    normalized_pixels = (pixels + 0.5) / (camera.width_px, camera.height_px)
    return cv2.transform(unproject_points(camera.lens, normalized_pixels), camera.pixel_from_ray[:2]).astype(np.float32)
