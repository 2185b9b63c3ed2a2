"""Checks of the camera's frame rate, latency and colour."""

import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, field

import cv2
import numpy as np

from edge.cameras import open_camera
from edge.common.errors import InputError
from edge.config.rig import Rig
from edge.preflight.result import FAIL, PASS, CheckResult
from edge.runtime.capture import DuplicateFrameDetector
from models.spray.frame_classifier import downsample_frame, is_blank

SAMPLE_DURATION_S = 1.5
CAMERA_TIMEOUT_S = 10.0
MIN_FRAME_RATE_FRACTION = 0.7
THUMBNAIL_SIZE_PX = (64, 36)
# Colour thresholds are differences of natural logarithms of channel values, so they are independent of exposure.
MAGENTA_LOG_RATIO = 0.12
MAX_MAGENTA_FRACTION = 0.2
MAX_BLUE_RED_LOG_RATIO = 0.05
RED_CARD_LOG_RATIO = 0.3


@dataclass
class CameraSample:
    """Measurements from `SAMPLE_DURATION_S` of capture. `error` is None only if the capture completed."""

    frame_ages_s: list[float] = field(default_factory=list)
    duplicate_count: int = 0
    frame: np.ndarray | None = None
    error: str | None = "The camera delivers no frames. Check its cable, and that no other program uses it."


def capture_camera_sample(rig: Rig) -> CameraSample:
    """Capture on a daemon thread, so that a blocked camera fails after `CAMERA_TIMEOUT_S` instead of hanging."""
    sample = CameraSample()
    is_closed = threading.Event()

    def capture_frames() -> None:
        duplicate_detector = DuplicateFrameDetector()
        try:
            with open_camera(rig.camera) as camera:
                camera.read()  # The first frame includes the camera's startup time.
                deadline_s = time.monotonic() + SAMPLE_DURATION_S
                while time.monotonic() < deadline_s:
                    frame, exposed_s = camera.read()
                    sample.frame_ages_s.append(time.monotonic() - exposed_s)
                    if duplicate_detector.is_duplicate(frame):
                        sample.duplicate_count += 1
                sample.frame = frame.copy()
                sample.error = None
        except InputError as error:
            sample.error = str(error)
        finally:
            is_closed.set()

    threading.Thread(target=capture_frames, daemon=True).start()
    try:
        is_closed.wait(CAMERA_TIMEOUT_S)
    except KeyboardInterrupt:
        is_closed.wait(CAMERA_TIMEOUT_S)  # Jetson's camera daemon can refuse a session after one that was not closed.
        raise
    return sample


def check_camera(rig: Rig, sample: CameraSample, has_red_card: bool) -> Iterator[CheckResult]:
    if sample.error or sample.frame is None:
        yield CheckResult("camera", FAIL, sample.error or "")
        return
    frame_rate_hz = (len(sample.frame_ages_s) - sample.duplicate_count) / SAMPLE_DURATION_S
    yield CheckResult.from_condition(
        "camera",
        passed=frame_rate_hz >= MIN_FRAME_RATE_FRACTION * rig.camera.fps,
        detail=f"{frame_rate_hz:.0f} new frames a second of {rig.camera.fps:g}; {sample.duplicate_count} duplicates.",
        hint="Increase the lighting, or lower camera.size_px or camera.fps.",
    )
    median_age_s = float(np.median(sample.frame_ages_s))
    yield CheckResult.from_condition(
        "camera lag",
        passed=median_age_s < rig.spray.max_frame_age_s / 2,
        detail=f"Frames arrive {median_age_s * 1e3:.0f} ms after exposure.",
        hint="Use a directly connected camera or a smaller stream.",
    )
    yield check_red_card(sample.frame) if has_red_card else check_ground_colour(sample.frame)


def _compute_log_channels(frame: np.ndarray) -> np.ndarray:
    """Return the logarithm of a thumbnail of the BGR `frame`, with shape (3, 36, 64)."""
    thumbnail = cv2.resize(frame, THUMBNAIL_SIZE_PX, interpolation=cv2.INTER_AREA)
    log_thumbnail: np.ndarray = np.log(thumbnail.astype(float) + 8)
    return log_thumbnail.transpose(2, 0, 1)


def check_ground_colour(frame: np.ndarray) -> CheckResult:
    """Soil and plants reflect less blue than red, and appear magenta only to a near-infrared camera."""
    if is_blank(downsample_frame(frame, 8)):
        return CheckResult(
            "colour", FAIL, "The image is black or overexposed. Uncover the lens and check the exposure."
        )
    blue, green, red = _compute_log_channels(frame)
    is_magenta = (red - green > MAGENTA_LOG_RATIO) & (blue > green)
    if np.mean(is_magenta) > MAX_MAGENTA_FRACTION:
        detail = "The ground is magenta: this is a false-colour camera. Use one with an infrared-cut filter."
        return CheckResult("colour", FAIL, detail)
    if np.median(blue - red) > MAX_BLUE_RED_LOG_RATIO:
        detail = "The ground is blue. Red and blue look swapped. Set the camera to BGR; confirm with --red-card."
        return CheckResult("colour", FAIL, detail)
    return CheckResult("colour", PASS, "The ground has natural colours.")


def check_red_card(frame: np.ndarray) -> CheckResult:
    """Check the channel order on a frame whose centre shows a red card."""
    blue, green, red = np.median(_compute_log_channels(frame)[:, 12:24, 24:40], axis=(1, 2))
    if blue > max(green, red) + RED_CARD_LOG_RATIO:
        return CheckResult("colour", FAIL, "The red card is blue: red and blue are swapped. Set the camera to BGR.")
    if red > max(green, blue) + RED_CARD_LOG_RATIO:
        return CheckResult("colour", PASS, "The centre of the image is red.")
    return CheckResult("colour", FAIL, "The centre of the image is not red. Hold a red card there, in daylight.")
