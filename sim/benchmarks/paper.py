"""Compare the `paper` profile's latency and decisions with those of the reference implementation, frame by frame."""

from time import perf_counter

import cv2
import numpy as np
from typing_extensions import TypedDict

from edge.common.latency_histogram import LatencyHistogram
from edge.common.video import Video
from models.spray.frame_classifier import FrameClassifier, SlidingWindow
from sim.benchmarks.reference_msm import ReferenceMsmClassifier


class PaperDecisionComparison(TypedDict):
    literal: dict[str, float]  # the latency statistics of the reference implementation
    sprayline: dict[str, float]
    speed_up: float  # the ratio of the medians
    same_class: float  # the fraction of frames
    largest_cosine_difference: float


class _DecisionComparator:
    """Passes the same frames to both implementations, and records their latencies and cosines."""

    def __init__(self, model: FrameClassifier) -> None:
        reference = ReferenceMsmClassifier(model.bases, model.input_dims, model.centred, model.size_px, model.window)
        self._push_functions = {"literal": reference.push_frame, "sprayline": SlidingWindow(model).push_frame}
        self._call_order = list(self._push_functions)
        self._cosines: dict[str, list[tuple[float, float]]] = {name: [] for name in self._call_order}
        self._latencies = LatencyHistogram()

    def add_frame(self, frame: np.ndarray) -> None:
        for name in self._call_order:
            push_frame = self._push_functions[name]
            started_s = perf_counter()
            cosines = push_frame(frame)
            self._latencies.record_elapsed(name, started_s)
            if cosines:
                self._cosines[name].append(cosines)
        # The first call loads the frame into the CPU cache for the second, so the order alternates.
        self._call_order.reverse()

    def compute_comparison(self) -> PaperDecisionComparison:
        latencies = self._latencies.compute_statistics()
        actual = np.array(self._cosines["sprayline"])
        expected = np.array(self._cosines["literal"])
        return {
            "literal": latencies["literal"],
            "sprayline": latencies["sprayline"],
            "speed_up": round(latencies["literal"]["p50_ms"] / latencies["sprayline"]["p50_ms"], 2),
            "same_class": float(np.mean(actual.argmax(axis=1) == expected.argmax(axis=1))),
            "largest_cosine_difference": float(np.abs(actual - expected).max()),
        }


def compare_paper_decisions(model: FrameClassifier, video: Video) -> dict[str, PaperDecisionComparison]:
    """Return a comparison for each pixel format: "y_plane" and "bgr"."""
    grey_comparator = _DecisionComparator(model)
    bgr_comparator = _DecisionComparator(model)
    for _ in video.iter_frame_times_s():
        frame = video.retrieve_frame()
        grey_comparator.add_frame(cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY))
        bgr_comparator.add_frame(frame)
    return {"y_plane": grey_comparator.compute_comparison(), "bgr": bgr_comparator.compute_comparison()}
