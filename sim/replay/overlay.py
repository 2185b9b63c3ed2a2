"""The annotated video, modelled on the paper's display: frame, views, class, running accuracy, time and similarity."""

from collections import deque
from pathlib import Path

import cv2
import numpy as np

from edge.common.video import create_video_writer
from edge.core.crop_lookup import find_cell
from edge.core.events import CropGrid, Decision, FrameClassification, InferenceRequest
from edge.perception.orthorectify import compute_pixel_from_grid, orthorectify_frame
from edge.perception.pipeline import Perception
from models.spray.cell_features import PIXEL_M
from models.spray.frame_classifier import SlidingWindow

# The frame is on the left of the canvas and the panel on the right.
CANVAS_WIDTH_PX = 1200
CANVAS_HEIGHT_PX = 540
FRAME_WIDTH_PX = 800
PANEL_LEFT_PX = 816
PANEL_WIDTH_PX = 368
VIEW_COUNT = 4
VIEW_TOP_PX = 36
VIEW_SIZE_PX = 86
VIEW_GAP_PX = 8
LEGEND_BASELINE_PX = 336
PLOT_TOP_PX = 348
PLOT_BOTTOM_PX = 524
PLOT_PADDING_PX = 22
PLOT_SAMPLE_COUNT = 120

BACKGROUND_LEVEL = 28
WHITE_BGR = 245, 245, 245
GREY_BGR = 150, 150, 150
BLUE_BGR = 255, 160, 40
ORANGE_BGR = 40, 160, 255


class AnnotatedVideoWriter:
    def __init__(self, path: Path, fps: float, perception: Perception) -> None:
        self._writer = create_video_writer(path, fps, (CANVAS_WIDTH_PX, CANVAS_HEIGHT_PX))
        self._perception = perception
        self._classified_frames: deque[tuple[np.ndarray, InferenceRequest]] = deque(maxlen=VIEW_COUNT)
        self._views: list[np.ndarray] = []
        self._similarities: deque[tuple[float, float]] = deque(maxlen=PLOT_SAMPLE_COUNT)
        self._class_name = "unknown"

    def close(self) -> None:
        self._writer.release()

    def write_frame(
        self, frame: np.ndarray, video_s: float, decision: Decision, accuracy: float | None, classify_duration_s: float
    ) -> None:
        if decision.inference_request and decision.inference_request.classify:
            self._update_classification(frame, decision.inference_request)
        canvas = np.full((CANVAS_HEIGHT_PX, CANVAS_WIDTH_PX, 3), BACKGROUND_LEVEL, np.uint8)
        _draw_frame(canvas, frame)
        self._draw_views(canvas)
        valve_text = "Valve: open" if decision.open else f"Valve: closed, {decision.reason}"
        accuracy_text = "Accuracy: needs --truth" if accuracy is None else f"Accuracy: {accuracy:.1%}"
        for baseline_px, text, colour in (
            (26, "Views", GREY_BGR),
            (160, f"Class: {self._class_name}", WHITE_BGR),
            (192, valve_text, BLUE_BGR if decision.open else WHITE_BGR),
            (224, accuracy_text, WHITE_BGR),
            (256, f"Decision time: {classify_duration_s * 1e3:.2f} ms", WHITE_BGR),
            (288, f"Video time: {video_s:.2f} s", WHITE_BGR),
        ):
            _draw_text(canvas, text, (PANEL_LEFT_PX, baseline_px), colour)
        self._draw_similarity_plot(canvas)
        self._writer.write(canvas)

    def _update_classification(self, frame: np.ndarray, request: InferenceRequest) -> None:
        result = self._perception.latest_result
        view_history = self._perception.view_history
        if isinstance(result, FrameClassification) and isinstance(view_history, SlidingWindow):
            grey_images = (view.reshape(round(len(view) ** 0.5), -1).astype(np.uint8) for view in view_history.views)
            self._views = [cv2.cvtColor(image, cv2.COLOR_GRAY2BGR) for image in grey_images]
            self._add_similarity(result.similarity if result.spray is not None else None)
        elif isinstance(result, CropGrid) and request.corridor:
            # The field profile has views of every cell: show the nearest visible cell ahead of the nozzle.
            self._classified_frames.append((frame, request))
            position = request.corridor.get_point(request.corridor.visible_m[0] + 0.4)
            corner_m = position - complex(3.5 * PIXEL_M, 3.5 * PIXEL_M)
            self._views = [
                orthorectify_frame(
                    image, compute_pixel_from_grid(past_request.pixel_from_ground, corner_m, PIXEL_M), 8, 8
                )[::-1]
                for image, past_request in self._classified_frames
                if past_request.pixel_from_ground is not None
            ]
            cell = find_cell(result, position)
            self._add_similarity(
                (1 - result.spray_scores[cell], result.spray_scores[cell])
                if cell and result.is_in_distribution[cell]
                else None
            )

    def _add_similarity(self, similarity: tuple[float, float] | None) -> None:
        """`similarity` is (non-spray, spray), or None if the class is unknown."""
        if similarity is None:
            self._class_name = "unknown"
            return
        self._class_name = "spray" if similarity[1] > similarity[0] else "non-spray"
        self._similarities.append(similarity)

    def _draw_views(self, canvas: np.ndarray) -> None:
        for index, view in enumerate(self._views[-VIEW_COUNT:]):
            left_px = PANEL_LEFT_PX + index * (VIEW_SIZE_PX + VIEW_GAP_PX)
            enlarged = cv2.resize(view, (VIEW_SIZE_PX, VIEW_SIZE_PX), interpolation=cv2.INTER_NEAREST)
            canvas[VIEW_TOP_PX : VIEW_TOP_PX + VIEW_SIZE_PX, left_px : left_px + VIEW_SIZE_PX] = enlarged

    def _draw_similarity_plot(self, canvas: np.ndarray) -> None:
        _draw_text(canvas, "Similarity", (PANEL_LEFT_PX, LEGEND_BASELINE_PX), GREY_BGR)
        _draw_text(canvas, "spray", (PANEL_LEFT_PX + 170, LEGEND_BASELINE_PX), BLUE_BGR)
        _draw_text(canvas, "non-spray", (PANEL_LEFT_PX + 250, LEGEND_BASELINE_PX), ORANGE_BGR)
        cv2.rectangle(canvas, (PANEL_LEFT_PX, PLOT_TOP_PX), (PANEL_LEFT_PX + PANEL_WIDTH_PX, PLOT_BOTTOM_PX), GREY_BGR)
        if len(self._similarities) < 2:
            return
        values = np.array(self._similarities)
        minimum = values.min()
        maximum = values.max() + 1e-9
        x = PANEL_LEFT_PX + np.linspace(0, PANEL_WIDTH_PX, len(values))
        for series, colour in zip(values.T, (ORANGE_BGR, BLUE_BGR), strict=True):
            y = np.interp(series, (minimum, maximum), (PLOT_BOTTOM_PX - PLOT_PADDING_PX, PLOT_TOP_PX + PLOT_PADDING_PX))
            points = np.column_stack([x, y]).astype(np.int32)
            cv2.polylines(canvas, [points], isClosed=False, color=colour, thickness=2, lineType=cv2.LINE_AA)
        _draw_text(canvas, f"{maximum:.4f}", (PANEL_LEFT_PX + 4, PLOT_TOP_PX + 16), GREY_BGR, scale=0.42)
        _draw_text(canvas, f"{minimum:.4f}", (PANEL_LEFT_PX + 4, PLOT_BOTTOM_PX - 6), GREY_BGR, scale=0.42)


def _draw_frame(canvas: np.ndarray, frame: np.ndarray) -> None:
    height_px, width_px = frame.shape[:2]
    scale = min(FRAME_WIDTH_PX / width_px, CANVAS_HEIGHT_PX / height_px)
    resized = cv2.resize(frame, (int(width_px * scale), int(height_px * scale)))
    top_px = (CANVAS_HEIGHT_PX - resized.shape[0]) // 2
    canvas[top_px : top_px + resized.shape[0], : resized.shape[1]] = resized


def _draw_text(
    canvas: np.ndarray, text: str, origin_px: tuple[int, int], colour: tuple[int, int, int], scale: float = 0.6
) -> None:
    cv2.putText(canvas, text, origin_px, cv2.FONT_HERSHEY_SIMPLEX, scale, colour, thickness=1, lineType=cv2.LINE_AA)
