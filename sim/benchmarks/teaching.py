"""The time from a brush stroke to its preview, and the accuracy of a painted model beside one from the full mask.

A simulated user paints where the preview is most wrong, with a thin brush, and never crosses onto the other class.
"""

import tempfile
from pathlib import Path
from time import process_time

import cv2
import numpy as np
from typing_extensions import TypedDict

from ground.learning.discovery import ScoutingInputs
from ground.learning.evaluation import evaluate_cell_model
from ground.learning.image_scale import ImageScale
from ground.learning.labelled_image import LabelledImage
from ground.learning.options import DEFAULT_STRIDE, DEFAULT_WINDOW
from ground.learning.painting.document import PaintedImage, Painting, Stroke
from ground.learning.painting.fitting import TooFewStrokesError, fit_painting
from ground.learning.painting.preview import classify_view, encode_overlay_png
from ground.learning.training_set import ScoutingTrainingSet
from models.fit.cell_samples import CLASS_LABELS, CLASS_NAMES, UNSURE
from models.spray.cell_model import CellModel
from sim.demo import TEST_FARM_SEED, TRAINING_FARM_SEED, make_farm_site

STROKE_COUNT = 20
PAINTER_GSD_M = 0.05  # the resolution at which the simulated user sees the errors
BRUSH_RADIUS_M = 0.2
STEP_M = 0.4
MAX_STEP_COUNT = 20
MAX_TURN_RAD = 0.8
ERROR_BLUR_M = 0.8
ERROR_TO_ATTENTION_RATIO = 0.02  # correct ground attracts a stroke this much, so that strokes go on without errors


class TeachingResult(TypedDict):
    strokes: int
    preview_p50_s: float  # of CPU time, from a stroke to the encoded overlay
    preview_worst_s: float
    painted_balanced_accuracy: float  # by pixel, on another farm
    full_mask_balanced_accuracy: float


def run_teaching_benchmark() -> TeachingResult:
    """Paint on the simulated farm, and score on another."""
    site = make_farm_site(TRAINING_FARM_SEED)
    test_site = make_farm_site(TEST_FARM_SEED)
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "farm.png")
        cv2.imwrite(str(path), site.image)
        painting, preview_times_s = simulate_painting(path, site.mask, site.gsd_m)
        inputs = ScoutingInputs([LabelledImage(path, path, lambda: (site.image, site.mask))])
        full_mask_model = ScoutingTrainingSet(inputs, site.gsd_m).fit_cell_classifier(DEFAULT_STRIDE, DEFAULT_WINDOW)
        test_images = [LabelledImage(path, path, lambda: (test_site.image, test_site.mask))]

        def score_model(model: CellModel) -> float:
            evaluation = evaluate_cell_model(model, test_images, ImageScale(test_site.gsd_m), lambda *_: None)
            return evaluation["balanced_accuracy"] or 0.0

        return TeachingResult(
            strokes=STROKE_COUNT,
            preview_p50_s=round(float(np.median(preview_times_s)), 2),
            preview_worst_s=round(max(preview_times_s), 2),
            painted_balanced_accuracy=score_model(fit_painting(painting, is_scored=True)),
            full_mask_balanced_accuracy=score_model(full_mask_model),
        )


def simulate_painting(image_path: Path, mask: np.ndarray, gsd_m: float) -> tuple[Painting, list[float]]:
    """Return the painting, and the CPU time of each preview of the whole image."""
    scale = gsd_m / PAINTER_GSD_M
    truth = cv2.resize(mask, None, fx=scale, fy=scale, interpolation=cv2.INTER_NEAREST_EXACT)
    view = 0, 0, 1, mask.shape[0] / mask.shape[1]
    predicted = np.full_like(truth, UNSURE)
    is_painted = np.zeros_like(truth)
    strokes: list[Stroke] = []
    preview_times_s = []
    for _ in range(STROKE_COUNT):
        strokes.append(_choose_stroke(truth, predicted, is_painted, len(strokes)))
        painting = Painting(images=(PaintedImage(path=str(image_path), gsd_m=gsd_m, strokes=tuple(strokes)),))
        started_s = process_time()
        try:
            preview = classify_view(fit_painting(painting), painting.images[0], view)
        except TooFewStrokesError:
            continue
        encode_overlay_png(preview.grid)
        preview_times_s.append(process_time() - started_s)
        left, top, right, bottom = np.rint(np.multiply(preview.bounds, truth.shape[1])).astype(int).tolist()
        predicted[:] = truth  # ground outside the preview shows no error
        visible_part = predicted[top:bottom, left:right]
        visible_part[:] = preview.grid.render_mask(visible_part.shape)
    return painting, preview_times_s


def _choose_stroke(truth: np.ndarray, predicted: np.ndarray, is_painted: np.ndarray, index: int) -> Stroke:
    """Paint the class with the larger error rate, or at first each in turn. The stroke is added to `is_painted`."""
    error_rates = [np.mean(predicted[truth == label] != label) for label in CLASS_LABELS]
    label = index % 2 if error_rates[0] == error_rates[1] else int(np.argmax(error_rates))
    radius_px = round(BRUSH_RADIUS_M / PAINTER_GSD_M)
    fits_brush = (
        cv2.distanceTransform(np.pad(truth == label, 1).view(np.uint8), cv2.DIST_L2, 3)[1:-1, 1:-1] >= radius_px
    )
    attention = (truth == label) * (1 - is_painted) * ((predicted != label) + ERROR_TO_ATTENTION_RATIO)
    attention = cv2.GaussianBlur(attention.astype(np.float32), (0, 0), ERROR_BLUR_M / PAINTER_GSD_M)
    attention = np.where(fits_brush & (is_painted == 0), attention, 0)
    row, column = np.unravel_index(attention.argmax(), attention.shape)
    points_px = [complex(column, row)]
    headings_rad = np.linspace(0, 2 * np.pi, 16, endpoint=False)
    for _ in range(MAX_STEP_COUNT):
        candidates = points_px[-1] + STEP_M / PAINTER_GSD_M * np.exp(1j * headings_rad)
        rows = candidates.imag.round().clip(0, truth.shape[0] - 1).astype(int)
        columns = candidates.real.round().clip(0, truth.shape[1] - 1).astype(int)
        best_index = attention[rows, columns].argmax()
        if not attention[rows[best_index], columns[best_index]]:
            break
        previous_px = round(points_px[-1].real), round(points_px[-1].imag)
        cv2.circle(attention, previous_px, radius_px, (0,), cv2.FILLED)
        points_px.append(candidates[best_index])
        headings_rad = headings_rad[best_index] + np.linspace(-MAX_TURN_RAD, MAX_TURN_RAD, 7)
    vertices_px = np.array([(point.real, point.imag) for point in points_px[:1] + points_px])
    cv2.polylines(is_painted, [vertices_px.round().astype(np.int32)], False, (1,), 2 * radius_px)
    points = ((vertices_px[1:] + 0.5) / truth.shape[1]).tolist()
    return Stroke.model_validate({"brush": CLASS_NAMES[label], "radius": radius_px / truth.shape[1], "points": points})
