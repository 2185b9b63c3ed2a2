"""The charts of `sprayline ratios`: the plots with each fitted line, as in the rapeseed paper's Figure 9."""

from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from edge.common.errors import InputError
from ground.trials.ratio_analysis import CalibrationSummary, CurveSummary, RatioAnalysis
from ground.trials.ratio_sheets import RatioTable

AXIS_LABELS = {"reading": "sensor reading", "rate": "nitrogen rate", "ratio": "purple-leaf ratio"}
CHART_SIZE_IN = (4.5, 3.6)
POINT_COLOUR = "#3b3f8f"
LINE_COLOUR = "#d95f02"


def write_ratio_charts(path: Path, table: RatioTable, analysis: RatioAnalysis) -> None:
    """Write an SVG file with a chart for each fit in `analysis`."""
    calibration = analysis["calibration"]
    curve = analysis["curve"]
    chart_count = (calibration is not None) + (curve is not None)
    if not chart_count:
        raise InputError("Neither the line nor the curve could be fitted, so there is no chart. Remove --charts.")
    width_in, height_in = CHART_SIZE_IN
    figure = Figure(figsize=(chart_count * width_in, height_in), layout="constrained")
    if calibration:
        _draw_calibration(figure.add_subplot(1, chart_count, 1), table, calibration)
    if curve:
        _draw_curve(figure.add_subplot(1, chart_count, chart_count), table, curve)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "sprayline"}):
        figure.savefig(path, format="svg", metadata={"Date": None, "Creator": None})


def _draw_calibration(axes: Axes, table: RatioTable, calibration: CalibrationSummary) -> None:
    readings = np.array([calibration["min_reading"], calibration["max_reading"]])
    axes.plot(table.mean_readings, table.nitrogen_rates, ".", color=POINT_COLOUR)
    axes.plot(readings, calibration["intercept"] + calibration["slope"] * readings, color=LINE_COLOUR)
    axes.set(xlabel=AXIS_LABELS["reading"], ylabel=AXIS_LABELS["rate"], title=f"Line, R² = {calibration['r2']:.3f}")


def _draw_curve(axes: Axes, table: RatioTable, curve: CurveSummary) -> None:
    nitrogen = table.mean_readings if curve["against"] == "reading" else table.nitrogen_rates
    grid = np.linspace(curve["least_nitrogen"], np.nanmax(nitrogen), 100)
    fitted_ratios = curve["floor"] + curve["height"] * np.exp(-curve["decay"] * (grid - curve["least_nitrogen"]))
    axes.plot(nitrogen, table.ratios, ".", color=POINT_COLOUR)
    axes.plot(grid, fitted_ratios, color=LINE_COLOUR)
    axes.set(xlabel=AXIS_LABELS[curve["against"]], ylabel=AXIS_LABELS["ratio"], title=f"Curve, R² = {curve['r2']:.3f}")
