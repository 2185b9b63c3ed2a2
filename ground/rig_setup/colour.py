"""`calibrate colour`: white balance from a grey card in the centre of the image."""

from collections.abc import Iterable
from itertools import islice

import cv2
import numpy as np

from calibration.solvers.white_balance import compute_white_balance_gains
from edge.common.errors import InputError
from edge.config.rig import CameraSettings
from ground.rig_setup.charts import ORANGE_BGR, add_caption
from ground.rig_setup.result import CalibrationResult
from ground.rig_setup.yaml_editor import KeyPath

CARD_FRACTION = 0.2  # of the image's width and height
MAX_IMAGE_COUNT = 20
MAX_GAIN_RATIO = 1.8
MAX_GAIN_DEVIATION = 0.03
CARD_HINT = "Fill the central fifth of the image with a matt grey card, evenly lit by daylight."


def calibrate_from_grey_card(images: Iterable[np.ndarray], camera: CameraSettings) -> CalibrationResult:
    """Average the gains over the card's quadrants in up to `MAX_IMAGE_COUNT` BGR images. There must be one or more."""
    gain_samples = []
    image_count = 0
    for image in islice(images, MAX_IMAGE_COUNT):
        image_count += 1
        top, bottom = _compute_card_bounds(image.shape[0])
        left, right = _compute_card_bounds(image.shape[1])
        card = image[top:bottom, left:right]
        gain_samples += _compute_quadrant_gains(card)
    gains_bgr = np.mean(gain_samples, axis=0)
    quantization_error = 0.5 / np.median(card)
    deviation = max(np.std(gain_samples, axis=0).max(), quantization_error)
    if gains_bgr.max() > MAX_GAIN_RATIO * gains_bgr.min():
        raise InputError(f"The centre of the image is too strongly coloured to be a grey card. {CARD_HINT}")
    if deviation > MAX_GAIN_DEVIATION:
        raise InputError(f"The card's colour varies by {deviation:.0%} across it or between images. {CARD_HINT}")

    annotated = cv2.rectangle(image.copy(), (left, top), (right, bottom), ORANGE_BGR, max(len(image) // 200, 1))
    balanced = cv2.transform(image, np.diag(gains_bgr))
    diagnostic_image = np.hstack([add_caption(annotated, "Original"), add_caption(balanced, "Balanced")])
    changes: dict[KeyPath, object] = {("camera", "colour_gains"): gains_bgr[::-1].round(3).tolist()}
    messages = [f"The card is neutral with these gains of red, green and blue, from {image_count} images."]
    result = CalibrationResult(changes, {"colour_gains_sd": deviation}, messages, diagnostic_image)
    if camera.backend and not camera.lock_white_balance:
        result.warnings.append("The gains are valid only while the camera's own white balance does not change.")
    return result


def _compute_card_bounds(side_px: int) -> tuple[int, int]:
    return round(side_px * (1 - CARD_FRACTION) / 2), round(side_px * (1 + CARD_FRACTION) / 2)


def _compute_quadrant_gains(card: np.ndarray) -> list[np.ndarray]:
    quadrants = [quadrant for half in np.array_split(card, 2) for quadrant in np.array_split(half, 2, axis=1)]
    try:
        compute_white_balance_gains(card)  # validates the card as a whole
        return [compute_white_balance_gains(quadrant) for quadrant in quadrants]
    except ValueError as error:
        raise InputError(f"The gains cannot be measured: {error}. {CARD_HINT}") from None
