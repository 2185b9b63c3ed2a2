"""The maize leaf paper's Gabor filtering, which removes noise and preserves veins. The paper gives no parameters."""

import cv2
import numpy as np

ORIENTATION_COUNT = 4
WAVELENGTH_PX = 4.0
ENVELOPE_SIGMA_PX = 1.5
KERNEL_RADIUS_PX = 4
LOW_PASS_SIGMA_PX = 1.0


def _build_gabor_kernel(angle_rad: float) -> np.ndarray:
    """Return an even kernel with no response to a uniform image.

    Its gain at WAVELENGTH_PX and that of the low-pass filter sum to 1.
    """
    rows, columns = np.mgrid[-KERNEL_RADIUS_PX : KERNEL_RADIUS_PX + 1, -KERNEL_RADIUS_PX : KERNEL_RADIUS_PX + 1]
    frequency_rad_px = 2 * np.pi / WAVELENGTH_PX
    envelope = np.exp(-(rows**2 + columns**2) / (2 * ENVELOPE_SIGMA_PX**2))
    carrier = np.cos(frequency_rad_px * (columns * np.cos(angle_rad) + rows * np.sin(angle_rad)))
    kernel = envelope * (carrier - np.average(carrier, weights=envelope))
    low_pass_gain = np.exp(-((frequency_rad_px * LOW_PASS_SIGMA_PX) ** 2) / 2)
    return np.asarray(kernel * (1 - low_pass_gain) / (kernel * carrier).sum(), np.float32)


GABOR_KERNELS = [_build_gabor_kernel(index * np.pi / ORIENTATION_COUNT) for index in range(ORIENTATION_COUNT)]

# Classifiers with features_version 1 were trained on this nearly Gaussian blur, and still need it.
_VERSION_1_KERNEL = np.sum(
    [cv2.getGaborKernel((5, 5), 1.0, direction * np.pi / 4, 8, 1, 0, cv2.CV_32F) for direction in range(4)], axis=0
)
_VERSION_1_KERNEL /= _VERSION_1_KERNEL.sum()


def apply_gabor_filter(image: np.ndarray) -> np.ndarray:
    """Filter a uint8 BGR image: add the strongest oriented response of its brightness to its low-pass colours.

    A Gabor filter is band-pass, so its response alone has none of the colour that the features measure.
    """
    grey = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY).astype(np.float32)
    responses = np.stack([cv2.filter2D(grey, -1, kernel) for kernel in GABOR_KERNELS])
    highest = responses.max(axis=0)
    lowest = responses.min(axis=0)
    strongest = np.where(highest > -lowest, highest, lowest)
    low_pass = cv2.GaussianBlur(image, (0, 0), LOW_PASS_SIGMA_PX)
    return cv2.add(low_pass, cv2.merge([strongest] * 3), dtype=cv2.CV_8U)


def apply_version_1_filter(image: np.ndarray) -> np.ndarray:
    return cv2.filter2D(image, -1, _VERSION_1_KERNEL)
