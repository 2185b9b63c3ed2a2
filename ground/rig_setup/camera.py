"""`calibrate camera`: the lens model, fitted to chessboard images or imported from a calibration file."""

import math
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
from pydantic import ValidationError

from calibration.geometry.lens import (
    Lens,
    Size,
    build_camera_matrix,
    compute_distortion_map,
    undistort_frame,
    unproject_points,
)
from calibration.solvers.intrinsics import LensFit, detect_board_size, find_corners, fit_lens
from edge.common.errors import InputError
from edge.config.rig import CameraSettings, LensSettings, Rig
from ground.rig_setup.camera_files import read_camera_info
from ground.rig_setup.charts import BLUE_BGR, CHART_WIDTH_PX, ORANGE_BGR, add_caption
from ground.rig_setup.images import read_target_images
from ground.rig_setup.result import CalibrationResult
from ground.rig_setup.yaml_editor import KeyPath

MIN_VIEW_COUNT = 5
MAX_VIEW_COUNT = 30
MAX_SIZE_DETECTION_IMAGES = 40
MIN_VIEW_DISPLACEMENT = 0.005  # of the image width; a view whose corners moved less is a duplicate
MAX_RMS_ERROR = 1 / 640  # of the image width
MAX_RELATIVE_FOCAL_DEVIATION = 0.02
MIN_PERSPECTIVE_RATIO = 1.05
MIN_FRAME_COVERAGE = 0.5
UNCERTAINTY_KEYS = "lens_rms_px", "focal_sd_px", "centre_sd_px"
CAPTURE_HINT = "Take sharp images of a flat board, tilted in each direction, in the centre and corners of the frame."


def import_camera_info(path: Path, rig: Rig) -> CalibrationResult:
    """The file has no uncertainties, so those of an earlier calibration are cleared."""
    camera_info = read_camera_info(path)
    matrix = np.reshape(camera_info.matrix, (3, 3))
    size_px = camera_info.size_px
    lens_settings = _build_lens_settings(matrix, camera_info.distortion, size_px, rig.camera)
    changes = _build_rig_changes(lens_settings)
    for key in UNCERTAINTY_KEYS:
        if getattr(rig.calibrated, key, None):
            changes["calibrated", key] = None
    image = add_caption(_draw_distortion_grid(lens_settings.lens, size_px), "A straight grid, distorted by this lens")
    return CalibrationResult(changes, {}, ["Imported the lens. The file does not state its uncertainty."], image)


def calibrate_from_chessboard(
    sources: Sequence[Path], board_size: Size | None, camera: CameraSettings
) -> CalibrationResult:
    """`board_size` counts the inner corners. If it is None, it is detected."""
    first_image = next(read_target_images(sources))
    size_px = first_image.shape[1], first_image.shape[0]
    if board_size is None:
        grey_images = (cv2.cvtColor(image, cv2.COLOR_BGR2GRAY) for image in read_target_images(sources))
        board_size = detect_board_size(islice(grey_images, MAX_SIZE_DETECTION_IMAGES))
    if board_size is None:
        raise InputError("No chessboard was found. Show the whole board with a white border, or pass --corners.")
    views, image_count = _collect_distinct_views(sources, board_size)
    fit, views = _fit_valid_lens(views, board_size, size_px)
    lens_settings = _build_lens_settings(fit.matrix, fit.distortion.tolist(), size_px, camera)
    scale = lens_settings.size_px[0] / size_px[0]
    deviations = {
        "lens_rms_px": fit.rms_px,
        "focal_sd_px": scale * max(fit.deviations_px[:2]),
        "centre_sd_px": scale * max(fit.deviations_px[2:]),
    }
    messages = [
        f"Used {len(views)} of {image_count} images, of a board with {board_size[0]}x{board_size[1]} inner corners.",
        f"The error is {fit.rms_px:.3f} px RMS at {size_px[0]}x{size_px[1]}.",
    ]
    if fit.includes_board_shape:
        messages.append("The board is bent or its squares are not square, so its shape was also fitted.")
    image = _draw_diagnostic_image(first_image, views, lens_settings.lens)
    result = CalibrationResult(_build_rig_changes(lens_settings), deviations, messages, image)
    result.metrics = {"views": len(views), "corners": board_size, "rms_px": fit.rms_px}
    coverage = cv2.contourArea(cv2.convexHull(np.vstack(views))) / math.prod(size_px)
    if coverage < MIN_FRAME_COVERAGE:
        result.warnings.append(
            f"The board covered {coverage:.0%} of the frame, so the lens is extrapolated at the edges. Add views there."
        )
    return result


def _collect_distinct_views(sources: Sequence[Path], board_size: Size) -> tuple[list[np.ndarray], int]:
    """Return the corners of up to `MAX_VIEW_COUNT` views, and the count of images read.

    Duplicate views are dropped, because they would reduce the estimated uncertainty without adding information.
    """
    views: list[np.ndarray] = []
    image_count = 0
    for image in read_target_images(sources):
        image_count += 1
        corners = find_corners(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), board_size)
        min_displacement_px = MIN_VIEW_DISPLACEMENT * image.shape[1]
        if corners is not None and all(np.abs(corners - view).max() > min_displacement_px for view in views):
            views.append(corners)
    if len(views) < MIN_VIEW_COUNT:
        raise InputError(
            f"A board with {board_size[0]}x{board_size[1]} inner corners is in {len(views)} distinct views, and "
            f"{MIN_VIEW_COUNT} are needed. {CAPTURE_HINT}"
        )
    selected_indices = np.linspace(0, len(views) - 1, min(len(views), MAX_VIEW_COUNT)).astype(int)
    return [views[index] for index in selected_indices], image_count


def _fit_valid_lens(views: list[np.ndarray], board_size: Size, size_px: Size) -> tuple[LensFit, list[np.ndarray]]:
    """Fit repeatedly without outlier views, such as blurred ones. Return the fit and the views that it used."""
    max_rms_px = max(MAX_RMS_ERROR * size_px[0], 1)
    try:
        fit = fit_lens(views, board_size, size_px)
    except cv2.error:  # the system is singular if the board is parallel to the sensor in every view
        fit = None
    if fit is None:
        raise InputError(f"No lens of less than about 140 degrees fits these views. {CAPTURE_HINT}")
    is_outlier = fit.view_errors_px > max(3 * np.median(fit.view_errors_px), max_rms_px / 2)
    inlier_views = [views[index] for index in np.flatnonzero(~is_outlier)]
    if MIN_VIEW_COUNT <= len(inlier_views) < len(views):
        return _fit_valid_lens(inlier_views, board_size, size_px)
    if not fit.rms_px <= max_rms_px:  # also true for NaN
        raise InputError(f"The fit's error is {fit.rms_px:.1f} px RMS; the limit is {max_rms_px:.1f}. {CAPTURE_HINT}")
    is_precise = max(fit.deviations_px[:2]) <= MAX_RELATIVE_FOCAL_DEVIATION * fit.matrix[0, 0]
    if not (is_precise and _compute_max_perspective_ratio(views, board_size, fit) >= MIN_PERSPECTIVE_RATIO):
        raise InputError(f"These views do not determine the focal length. {CAPTURE_HINT}")
    return fit, views


def _compute_max_perspective_ratio(views: list[np.ndarray], board_size: Size, fit: LensFit) -> float:
    """Return the largest ratio of the board's opposite sides. Near 1, focal length and distance are confounded."""
    outline_indices = [0, board_size[0] - 1, -1, -board_size[0], 0]
    outlines = unproject_points(fit.lens, np.array(views)[:, outline_indices] / fit.size_px)
    side_lengths = np.linalg.norm(np.diff(outlines, axis=1), axis=2)
    return float(np.exp(np.abs(np.log(side_lengths[:, :2] / side_lengths[:, 2:])).max()))


def _build_lens_settings(
    matrix: np.ndarray, distortion: Sequence[float], size_px: Size, camera: CameraSettings
) -> LensSettings:
    """Scale the lens to the rig's capture resolution. A rig that is only for replay has none."""
    lens_settings = _validate_lens(matrix, distortion, size_px)
    if not (camera.backend or "size_px" in camera.model_fields_set):
        return lens_settings
    aspect_error = lens_settings.check_aspect_ratio(camera.size_px)
    if aspect_error:
        raise InputError(f"The lens does not fit camera.size_px: {aspect_error}. Calibrate in the mode used in flight.")
    return _validate_lens(build_camera_matrix(lens_settings.lens, camera.size_px), distortion, camera.size_px)


def _validate_lens(matrix: np.ndarray, distortion: Sequence[float], size_px: Size) -> LensSettings:
    """Round the parameters as the rig stores them, and raise `InputError` if they are not a valid lens."""
    try:
        return LensSettings(
            size_px=size_px,
            focal_px=np.diag(matrix)[:2].round(2).tolist(),
            centre_px=matrix[:2, 2].round(2).tolist(),
            distortion=tuple(round(coefficient, 6) + 0.0 for coefficient in distortion),  # turns -0.0 into 0.0
        )
    except ValidationError as error:
        reason = error.errors()[0]["msg"].removeprefix("Value error, ")
        raise InputError(f"The lens parameters are invalid: {reason}. Calibrate the camera again.") from None


def _build_rig_changes(lens_settings: LensSettings) -> dict[KeyPath, object]:
    lens = lens_settings.lens
    centre_y = lens[3]
    edge_rays = unproject_points(lens, np.array([[0, centre_y], [1, centre_y]]))
    left_deg, right_deg = np.degrees(np.arctan(edge_rays[:, 0]))
    changes: dict[KeyPath, object] = {("camera", "hfov_deg"): round(float(right_deg - left_deg), 1)}
    for key, value in lens_settings.model_dump(mode="json").items():
        changes["camera", "lens", key] = value
    return changes


def _draw_distortion_grid(lens: Lens, size_px: Size) -> np.ndarray:
    height_px = round(CHART_WIDTH_PX * size_px[1] / size_px[0])
    canvas = np.full((height_px, CHART_WIDTH_PX, 3), 255, np.uint8)
    grid_px = compute_distortion_map(lens, (65, 49), (CHART_WIDTH_PX, height_px)).astype(np.int32)
    lines = [np.ascontiguousarray(line) for line in (*grid_px[::4], *grid_px.transpose(1, 0, 2)[::4])]
    return cv2.polylines(canvas, lines, isClosed=False, color=BLUE_BGR, thickness=2, lineType=cv2.LINE_AA)


def _draw_diagnostic_image(image: np.ndarray, views: list[np.ndarray], lens: Lens) -> np.ndarray:
    annotated = image // 2 + 127  # lightened, so that the markers are visible
    radius_px = max(image.shape[1] // 250, 1)
    for corner in np.vstack(views).round().astype(int).tolist():
        cv2.circle(annotated, corner, radius_px, ORANGE_BGR, cv2.FILLED, cv2.LINE_AA)
    undistorted = undistort_frame(image, lens)
    return np.hstack([add_caption(annotated, "All corners used"), add_caption(undistorted, "Undistorted")])
