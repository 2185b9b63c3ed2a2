"""The analysis of `sprayline ratios`: ANOVA by nitrogen rate, a fitted curve, and a nitrogen estimate per plot."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import numpy as np
from typing_extensions import NotRequired, TypedDict

from ground.tables.table import write_csv
from ground.trials.ratio_sheets import RatioTable
from models.errors import ModelError
from models.statistics.anova import AnovaResult, compare_treatments
from models.statistics.nitrogen_curve import NitrogenCurve, fit_nitrogen_curve
from models.statistics.sensor_calibration import SensorCalibration, fit_sensor_calibration

NitrogenVariable = Literal["reading", "rate"]


class CurveSummary(TypedDict):
    """The fields of `NitrogenCurve`, under their output names."""

    floor: float
    height: float
    decay: float
    least_nitrogen: float
    r2: float
    p: float
    flat_below: float
    against: NitrogenVariable  # The independent variable.
    plots: int


class CalibrationSummary(TypedDict):
    """The fields of `SensorCalibration`, under their output names."""

    intercept: float
    slope: float
    r2: float
    p: float
    min_reading: float
    max_reading: float
    plots: int


class PlotEstimate(TypedDict):
    plot: str
    ratio: float | None
    estimate: float | None
    note: str
    estimated_rate: NotRequired[float | None]  # With a calibration: the estimated reading, as a nitrogen rate.


class RatioAnalysis(TypedDict):
    anova: dict[str, AnovaResult]  # By response variable: "ratio" and "reading".
    calibration: CalibrationSummary | None  # None unless plots have both a rate and a reading.
    curve: CurveSummary | None
    plots: list[PlotEstimate]  # Empty without a curve.


def analyse_ratios(table: RatioTable) -> tuple[RatioAnalysis, list[str]]:
    """Return the analysis, and a warning for each part that has too few plots. Raises `ModelError` if all do."""
    analysis = RatioAnalysis(anova={}, calibration=None, curve=None, plots=[])
    warnings = []
    for name, values in (("ratio", table.ratios), ("reading", table.mean_readings)):
        is_complete = np.isfinite(table.nitrogen_rates) & np.isfinite(values)
        if not is_complete.any():
            continue
        try:
            analysis["anova"][name] = compare_treatments(table.nitrogen_rates[is_complete], values[is_complete])
        except ModelError as error:
            warnings.append(str(error))

    calibration = None
    is_complete = np.isfinite(table.nitrogen_rates) & np.isfinite(table.mean_readings)
    if is_complete.any():
        try:
            calibration = fit_sensor_calibration(table.mean_readings[is_complete], table.nitrogen_rates[is_complete])
        except ModelError as error:
            warnings.append(str(error))
        else:
            analysis["calibration"] = _summarize_calibration(calibration, plot_count=int(is_complete.sum()))

    variable: NitrogenVariable = "reading" if np.isfinite(table.mean_readings).any() else "rate"
    nitrogen = table.mean_readings if variable == "reading" else table.nitrogen_rates
    is_complete = np.isfinite(nitrogen) & np.isfinite(table.ratios)
    try:
        curve = fit_nitrogen_curve(nitrogen[is_complete], table.ratios[is_complete])
    except ModelError as error:
        if not analysis["anova"]:
            raise
        warnings.append(str(error))
    else:
        analysis["curve"] = _summarize_curve(curve, variable, plot_count=int(is_complete.sum()))
        analysis["plots"] = [
            _estimate_plot(curve, name, ratio)
            for name, ratio in zip(table.plot_names, table.ratios.tolist(), strict=True)
        ]
    if calibration:
        for plot in analysis["plots"]:
            plot["estimated_rate"] = None if plot["estimate"] is None else calibration.estimate_rate(plot["estimate"])
    return analysis, list(dict.fromkeys(warnings))


def write_estimates(path: Path, estimates: Sequence[PlotEstimate]) -> None:
    write_csv(path, list(estimates[0]), [list(estimate.values()) for estimate in estimates])


def _summarize_calibration(calibration: SensorCalibration, plot_count: int) -> CalibrationSummary:
    return CalibrationSummary(
        intercept=calibration.intercept,
        slope=calibration.slope,
        r2=calibration.r_squared,
        p=calibration.p_value,
        min_reading=calibration.min_reading,
        max_reading=calibration.max_reading,
        plots=plot_count,
    )


def _summarize_curve(curve: NitrogenCurve, variable: NitrogenVariable, plot_count: int) -> CurveSummary:
    return CurveSummary(
        floor=curve.asymptote,
        height=curve.amplitude,
        decay=curve.decay_rate,
        least_nitrogen=curve.min_nitrogen,
        r2=curve.r_squared,
        p=curve.p_value,
        flat_below=curve.min_informative_ratio,
        against=variable,
        plots=plot_count,
    )


def _estimate_plot(curve: NitrogenCurve, plot_name: str, ratio: float) -> PlotEstimate:
    if np.isnan(ratio):
        return PlotEstimate(plot=plot_name, ratio=None, estimate=None, note="no ratio")
    nitrogen, status = curve.estimate_nitrogen(ratio)
    return PlotEstimate(plot=plot_name, ratio=ratio, estimate=nitrogen, note=status.value)
