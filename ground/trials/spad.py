"""Reading of SPAD chlorophyll meter sheets, rejection of outliers, and clustering of plots into grades."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from edge.common.errors import InputError
from ground.geo.grade_rates import parse_decimal
from ground.geo.map_files import format_names
from ground.trials.layout import Plot
from ground.trials.plot_sheets import PLOT_COLUMNS, match_rows_to_plots, parse_measurements
from ground.trials.sheet_reader import DEFAULT_SHEET_OPTIONS, SheetOptions, build_column_error, read_sheet
from models.grading.grader import NITROGEN_LABELS

SPAD_COLUMNS = {
    "spad": ["spad value", "spad reading", "mean spad", "spad mean", "average spad", "chlorophyll", "reading"]
}
MAX_SPAD = 100
MAX_GRADE_COUNT = 9
# A reading is an outlier if its distance from its plot's median exceeds both of these.
OUTLIER_DISTANCE_SPAD = 10
OUTLIER_DISTANCE_SIGMAS = 5
SIGMA_PER_MAD = 1.4826  # The standard deviation of a normal distribution, in median absolute deviations.
# This many plots within this distance of each other are a treatment, such as the unfertilised control.
MIN_TREATMENT_PLOTS = 3
TREATMENT_RADIUS_SPAD = 5


@dataclass
class PlotReadings:
    mean_by_plot: dict[Plot, float] = field(default_factory=dict)  # Of the valid readings.
    rejected_lines: list[int] = field(default_factory=list)  # The sheet's line number for each rejected reading.
    unmatched_names: list[str] = field(default_factory=list)  # Plots in the sheet that the trial does not have.
    source: str = ""  # The sheet, columns and matching that were used.


def read_spad(
    path: Path, plots: Sequence[Plot], keep_outliers: bool, options: SheetOptions = DEFAULT_SHEET_OPTIONS
) -> PlotReadings:
    """Average each plot's readings, which may span several rows, several columns, or both."""
    table = read_sheet(path, SPAD_COLUMNS, PLOT_COLUMNS, options, numbered=["spad"])
    if "spad" not in options.headers_by_column and "/" in table.units["spad"]:
        raise build_column_error(table, "spad", table.columns["spad"], "its unit is not that of a SPAD meter")
    rows = [row for row in table.rows if row.get_cells("spad")]
    matches, source = match_rows_to_plots(table, rows, plots, options)
    readings = PlotReadings(source=source)
    values_by_plot: dict[Plot, list[float]] = defaultdict(list)
    lines_by_plot: dict[Plot, list[int]] = defaultdict(list)
    for row, name, plot in matches:
        if plot is None:
            readings.unmatched_names.append(name)
            continue
        row_values = parse_measurements(row, "spad", -np.inf, np.inf)
        values_by_plot[plot] += row_values
        lines_by_plot[plot] += [row.line_number] * len(row_values)
    for plot, plot_values in values_by_plot.items():
        values = np.array(plot_values, float)
        is_valid = _select_valid_readings(values, keep_outliers)
        readings.rejected_lines += np.array(lines_by_plot[plot], int)[~is_valid].tolist()
        if is_valid.any():
            readings.mean_by_plot[plot] = round(float(values[is_valid].mean()), 2)
    if not readings.mean_by_plot:
        sheet_names = f"It names {format_names(readings.unmatched_names[:3])}. " if readings.unmatched_names else ""
        raise InputError(
            f"{path} has no SPAD reading of 0 to {MAX_SPAD} for any plot. {sheet_names}"
            f"Name the plots as the layout does: {format_names(plot.name for plot in plots[:3])}."
        )
    return readings


def _select_valid_readings(values: np.ndarray, keep_outliers: bool) -> np.ndarray:
    is_in_range = (values > 0) & (values < MAX_SPAD)
    if keep_outliers or is_in_range.sum() < 3:
        return is_in_range
    deviations = np.abs(values - np.median(values[is_in_range]))
    max_deviation = OUTLIER_DISTANCE_SIGMAS * SIGMA_PER_MAD * float(np.median(deviations[is_in_range]))
    return np.asarray(is_in_range & (deviations <= max(OUTLIER_DISTANCE_SPAD, max_deviation)))


def find_outlier_plots(mean_spad: np.ndarray) -> np.ndarray:
    """Return a mask of the plots that are outside Tukey's fences and are not part of a treatment."""
    lower_quartile, upper_quartile = np.percentile(mean_spad, [25, 75])
    midhinge = (lower_quartile + upper_quartile) / 2
    is_outside_fences = np.abs(mean_spad - midhinge) > 2 * (upper_quartile - lower_quartile)
    sorted_spad = np.sort(mean_spad)
    range_starts = np.searchsorted(sorted_spad, mean_spad - TREATMENT_RADIUS_SPAD)
    range_stops = np.searchsorted(sorted_spad, mean_spad + TREATMENT_RADIUS_SPAD)
    return np.asarray(is_outside_fences & (range_stops - range_starts < MIN_TREATMENT_PLOTS))


def build_grade_labels(grade_count: int) -> list[str]:
    """Return the labels from the lowest grade to the highest."""
    if grade_count == 2:
        return ["low", "high"]
    if grade_count == 3:
        return list(NITROGEN_LABELS)
    return [f"grade{number}" for number in range(1, grade_count + 1)]


def parse_grade_limits(text: str) -> list[float]:
    """Parse --limits. Each is the lowest value of a grade."""
    limits = [parse_decimal(part.strip()) or 0 for part in text.split(";" if ";" in text else ",")]
    if len(limits) >= MAX_GRADE_COUNT or (np.diff([0, *limits]) <= 0).any():
        raise InputError(f"--limits is {text!r}. Pass up to {MAX_GRADE_COUNT - 1} increasing values, such as 38,50.")
    return limits


def cluster_spad(spad: np.ndarray, cluster_count: int) -> np.ndarray:
    """Return each value's k-means cluster index, ordered from the lowest values to the highest.

    Optimal clusters in one dimension are contiguous, so dynamic programming finds them exactly.
    """
    values, value_indices, counts = np.unique(spad, return_inverse=True, return_counts=True)
    if len(values) < cluster_count:
        raise InputError(
            f"The plots have {len(values)} distinct measurements, too few for {cluster_count} grades. "
            "Measure more plots."
        )
    cumulative_counts = np.r_[0, np.cumsum(counts)]
    cumulative_sums = np.r_[0, np.cumsum(counts * values)]

    # Minimizing the within-cluster sum of squares maximizes the total of sum**2 / count over the clusters.
    # best_scores[k, stop] is that maximum for k clusters of values[:stop], and last_starts locates the last cluster.
    table_shape = (cluster_count + 1, len(values) + 1)
    best_scores = np.full(table_shape, -np.inf)
    best_scores[0, 0] = 0
    last_starts = np.zeros(table_shape, int)
    for stop in range(1, len(values) + 1):
        cluster_sums = cumulative_sums[stop] - cumulative_sums[:stop]
        cluster_sizes = cumulative_counts[stop] - cumulative_counts[:stop]
        scores = best_scores[:-1, :stop] + cluster_sums**2 / cluster_sizes
        best_scores[1:, stop] = scores.max(axis=1)
        last_starts[1:, stop] = scores.argmax(axis=1)

    cluster_stops = [len(values)]
    for k in range(cluster_count, 1, -1):
        cluster_stops.insert(0, last_starts[k, cluster_stops[0]])
    return np.searchsorted(cluster_stops, value_indices, side="right")
