"""Diagnostic images of the calibration routines, as BGR arrays.

Only `render_chart` needs matplotlib, from the `ground` extra. The lens and colour routines run without it, onboard.
"""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

CHART_WIDTH_PX = 900
CHART_HEIGHT_PX = 300
CHART_DPI = 100
CAPTION_HEIGHT_PX = 30
TEXT_BGR = 40, 40, 40
BLUE_BGR = 178, 114, 0
ORANGE_BGR = 0, 94, 213


class ChartSeries(NamedTuple):
    label: str
    measured: np.ndarray  # (point, 2) of x and y, drawn as markers
    fitted: np.ndarray  # (point, 2), drawn as a line that NaN interrupts


def render_chart(title: str, x_label: str, all_series: Sequence[ChartSeries]) -> np.ndarray:
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    figure = Figure((CHART_WIDTH_PX / CHART_DPI, CHART_HEIGHT_PX / CHART_DPI), CHART_DPI, layout="constrained")
    axes = figure.subplots()
    for series in all_series:
        (line,) = axes.plot(*series.fitted.T, linewidth=1, label=series.label)
        marker_size = 3 if len(series.measured) > 50 else 6
        axes.plot(*series.measured.T, "o", color=line.get_color(), markersize=marker_size)
    axes.set_title(title, loc="left", fontsize="medium")
    axes.set_xlabel(x_label)
    axes.grid(color="0.88")
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), fontsize="small")
    rgba, (width_px, height_px) = FigureCanvasAgg(figure).print_to_buffer()  # type: ignore[no-untyped-call]
    return cv2.cvtColor(np.frombuffer(rgba, np.uint8).reshape(height_px, width_px, 4), cv2.COLOR_RGBA2BGR)


def add_caption(image: np.ndarray, caption: str) -> np.ndarray:
    """Resize `image` to half of `CHART_WIDTH_PX`, and add `caption` above it."""
    width_px = CHART_WIDTH_PX // 2
    height_px = max(round(width_px * image.shape[0] / image.shape[1]), 1)
    resized = cv2.resize(image, (width_px, height_px), interpolation=cv2.INTER_AREA)
    canvas = np.vstack([np.full((CAPTION_HEIGHT_PX, width_px, 3), 255, np.uint8), resized])
    cv2.putText(canvas, caption, (6, 20), cv2.FONT_HERSHEY_SIMPLEX, 0.45, TEXT_BGR, 1, cv2.LINE_AA)
    return canvas
