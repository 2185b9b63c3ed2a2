"""Serving the core's inference requests: spray classification, hazards, and nitrogen grades with their positions."""

import hashlib
import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from calibration.geometry.position import PositionNE, to_north_east
from edge.core.crop_lookup import MIN_VIEW_COUNT
from edge.core.events import CropGrid, FrameClassification, Grade, Hazard, InferenceRequest
from edge.core.frame_scheduler import compute_frame_edges
from edge.core.perception_spec import PerceptionSpec
from edge.perception.cell_map import CellMap
from edge.perception.hazards.detector import HazardDetector
from edge.perception.orthorectify import compute_pixel_from_grid, orthorectify_frame
from models.backends.onnx import validate_provider
from models.patch_classifier import PatchClassifier, load_patch_classifier
from models.spray.frame_classifier import FrameClassifier, SlidingWindow
from models.spray.serialization import SprayClassifier, load_classifier
from models.spray.spot_settings import SpotSettings

MIN_CROP_FRACTION_TO_GRADE = 0.75
MAX_GRADE_DELAY_FRAMES = 3
# After a frame interval this many times the previous one, the sliding window's frames show other ground.
MAX_FRAME_INTERVAL_RATIO = 2.5


class Perception:
    """A spray classifier with its accumulated views, and an optional nitrogen grader."""

    def __init__(self, model: SprayClassifier, grader: PatchClassifier | None) -> None:
        self.model = model
        self.grader = grader
        self.provenance: dict[str, Any] = {}
        # It is never reset, so that it resolves each hazard that it has suspected.
        self._hazard_detector = HazardDetector()
        self.reset()

    def reset(self) -> None:
        """Discard every accumulated view."""
        self.view_history = (
            SlidingWindow(self.model) if isinstance(self.model, FrameClassifier) else CellMap(self.model)
        )
        self.latest_result: CropGrid | FrameClassification | None = None
        self._previous_interval_s = math.inf

    @property
    def grade_labels(self) -> tuple[str, ...]:
        return self.grader.labels if self.grader else ()

    @property
    def spot(self) -> SpotSettings | None:
        return None if isinstance(self.model, FrameClassifier) else self.model.spot

    def build_spec(self, size_px: tuple[int, int]) -> PerceptionSpec:
        """Describe these models to the core, for frames of `size_px`."""
        model = self.model
        min_view_count = min(model.window, max(model.window - 1, MIN_VIEW_COUNT + 1))
        spec = PerceptionSpec(
            model.profile,
            model.stride,
            model.window,
            self.grader is not None,
            size_px,
            min_view_count,
            detects_hazards=True,
            max_grade_delay_frames=MAX_GRADE_DELAY_FRAMES,
        )
        if isinstance(model, FrameClassifier):
            return spec
        return replace(spec, spot=model.spot, cell_size_m=model.cell_size_m)

    def classify_frame(self, frame: np.ndarray, request: InferenceRequest) -> CropGrid | FrameClassification:
        if isinstance(self.view_history, CellMap):
            self.latest_result = self.view_history.add_view(frame, request)
        else:
            self.latest_result = self._classify_whole_frame(self.view_history, frame, request.frame.exposed_s)
        return self.latest_result

    def detect_hazards(self, frame: np.ndarray, request: InferenceRequest) -> list[Hazard]:
        """Return the hazards that have changed. If `request` asks for classification too, that must come first."""
        if not request.scans_hazards:
            return []
        if not isinstance(self.view_history, CellMap):
            return self._hazard_detector.scan_frame(frame, request)
        view = self.view_history.latest_view
        return self._hazard_detector.scan_view(frame, view, request) if view else []

    def _classify_whole_frame(self, window: SlidingWindow, frame: np.ndarray, exposed_s: float) -> FrameClassification:
        interval_s = exposed_s - self.latest_result.exposed_s if self.latest_result else math.inf
        if interval_s > MAX_FRAME_INTERVAL_RATIO * self._previous_interval_s:
            window.views.clear()
        self._previous_interval_s = interval_s
        similarities = window.push_frame(frame)
        if similarities is None:
            return FrameClassification(exposed_s, None, (0.0, 0.0))
        non_spray_similarity, spray_similarity = similarities
        return FrameClassification(exposed_s, spray_similarity > non_spray_similarity, similarities)

    def grade_frame(self, frame: np.ndarray, request: InferenceRequest) -> Grade | None:
        """Grade a square of the track ahead. Return None unless it is crop and entirely in the frame."""
        grader = self.grader
        corridor = request.corridor
        if grader is None or corridor is None or request.pixel_from_ground is None:
            return None
        side_m = grader.footprint_m
        side_px = grader.size_px
        near_m, far_m = corridor.visible_m
        centre_m = corridor.get_point(near_m + side_m * 0.75 if near_m else min(side_m / 2, far_m - side_m * 0.75))
        inset_m = (side_m - side_m / side_px) / 2
        corner_m = centre_m - complex(inset_m, inset_m)
        pixel_from_patch = compute_pixel_from_grid(request.pixel_from_ground, corner_m, side_m / side_px)
        half_planes = compute_frame_edges(pixel_from_patch, (frame.shape[1], len(frame)))
        is_in_frame = all(c + (min(a, 0) + min(b, 0)) * (side_px - 1) >= 0 for a, b, c in half_planes)
        if not (is_in_frame and self._compute_crop_fraction(centre_m, side_m) >= MIN_CROP_FRACTION_TO_GRADE):
            return None
        raster = orthorectify_frame(frame, pixel_from_patch, side_px, side_px, request.lens, request.gains)
        label, confidence = grader.predict_label(np.ascontiguousarray(raster[::-1]))  # north up
        return Grade(request.frame.exposed_s, centre_m, side_m, label, confidence)

    def _compute_crop_fraction(self, centre_m: PositionNE, side_m: float) -> float:
        """Return the mean spray score of a square, over its cells that have at least two views."""
        latest = self.latest_result
        if not isinstance(latest, CropGrid):
            return 1.0 if latest and latest.spray else 0.0
        slices = []
        for centre, corner in zip(to_north_east(centre_m), to_north_east(latest.corner_m), strict=True):
            start = max(round((centre - side_m / 2 - corner) / latest.cell_size_m), 0)
            stop = max(round((centre + side_m / 2 - corner) / latest.cell_size_m), 0)
            slices.append(slice(start, stop))
        square = tuple(slices)
        has_enough_views = latest.view_counts[square] > 1
        return float(latest.spray_scores[square][has_enough_views].mean()) if has_enough_views.any() else 0.0


def load_perception(model_path: Path, grader_path: Path | None, backend: str, threads: int = 1) -> Perception:
    validate_provider(backend)
    model = load_classifier(model_path)
    grader = load_patch_classifier(grader_path, backend, threads) if grader_path else None
    perception = Perception(model, grader)
    perception.provenance = {"profile": model.profile, "model": _identify_file(model_path), "grader": None}
    if grader and grader_path:
        metadata = {"backend": backend, "threads": threads, "trained_on": grader.trained_on}
        perception.provenance["grader"] = {**_identify_file(grader_path), **metadata}
    return perception


def _identify_file(path: Path) -> dict[str, str]:
    return {"name": path.name, "sha256": hashlib.sha256(path.read_bytes()).hexdigest()}
