"""Reading of each plot's purple-leaf ratio, joined to its nitrogen rate and its nitrogen readings."""

import re
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import shapely

from edge.common.errors import InputError
from ground.geo.map_files import format_names
from ground.tables.table import Table, TableRow
from ground.trials.layout import MAX_PLOT_COUNT, Plot, normalize_plot_name
from ground.trials.plot_sheets import PLOT_COLUMNS, match_rows_to_plots, parse_measurements
from ground.trials.sheet_reader import SheetOptions, build_column_error, read_sheet, split_header_words
from ground.trials.spad import SPAD_COLUMNS

# Column names, with their accepted aliases.
RATIO_COLUMNS = {"ratio": ["purple ratio", "purple leaf ratio"]}
NITROGEN_COLUMNS = {
    "rate": ["n rate", "nitrogen rate", "n applied", "n level", "n", "treatment"],
    "reading": [
        "greenseeker",
        "gs",
        "gs value",
        "ndvi",
        "n content",
        "nitrogen content",
        "spad",
        *SPAD_COLUMNS["spad"],
    ],
}
MAX_NITROGEN_VALUE = 10_000
RATE_WORD = re.compile(r"\b(?:n|nitrogen|rate|dose|fertili[sz]\w+|urea|kg|lbs?)\b")
CONTENT_UNITS = {"%", "g/kg", "mg/g", "mg/kg", "ppm"}


@dataclass(frozen=True)
class RatioTable:
    """Parallel arrays with an entry for each plot. A value that the sheets lack is NaN."""

    plot_names: list[str]
    ratios: np.ndarray
    nitrogen_rates: np.ndarray
    mean_readings: np.ndarray
    unmatched_names: list[str]  # Plots that only the nitrogen sheet has.
    sources: list[str]  # The sheets, columns and matching that were used.


def read_ratio_table(
    ratios_path: Path, nitrogen_path: Path, ratio_sheet_name: str | None, options: SheetOptions
) -> RatioTable:
    """The two paths may be the same file. `options` applies to the nitrogen sheet, except for its ratio column."""
    is_same_table = ratios_path == nitrogen_path and options.sheet_name == ratio_sheet_name
    ratio_roles = {"ratio", *PLOT_COLUMNS} if is_same_table else {"ratio"}
    selected_headers = options.headers_by_column.items()
    ratio_options = SheetOptions(
        sheet_name=ratio_sheet_name,
        headers_by_column={column: headers for column, headers in selected_headers if column in ratio_roles},
        values_by_header=options.values_by_header if is_same_table else {},
    )
    ratio_table = read_sheet(
        ratios_path,
        RATIO_COLUMNS | {"plot": PLOT_COLUMNS["plot"]},
        {"row": PLOT_COLUMNS["row"], "column": PLOT_COLUMNS["column"]},
        ratio_options,
    )
    ratio_by_plot = _parse_ratios(ratio_table)
    plots = list(ratio_by_plot)
    options = replace(
        options, headers_by_column={column: headers for column, headers in selected_headers if column != "ratio"}
    )
    table = read_sheet(
        nitrogen_path, {}, NITROGEN_COLUMNS | PLOT_COLUMNS, options, numbered=["reading"], any_of=NITROGEN_COLUMNS
    )
    if (table.path, table.sheet_name) == (ratio_table.path, ratio_table.sheet_name):
        options = replace(options, match_mode="plot")
    rows = [row for row in table.rows if row.get_cells("rate") or row.get_cells("reading")]
    rate_by_plot: dict[Plot, float] = {}
    readings_by_plot: dict[Plot, list[float]] = defaultdict(list)
    unmatched_names = []
    matches, source = match_rows_to_plots(table, rows, plots, options)
    for row, name, plot in matches:
        if plot is None:
            unmatched_names.append(name)
            continue
        readings_by_plot[plot] += parse_measurements(row, "reading", 0, MAX_NITROGEN_VALUE)
        for rate in parse_measurements(row, "rate", 0, MAX_NITROGEN_VALUE):
            if rate_by_plot.setdefault(plot, rate) != rate:
                raise row.build_error("rate", f"An earlier line gives plot {name} another rate. Keep one.")
    if not readings_by_plot:
        examples = format_names(plot.name for plot in plots[:3])
        raise InputError(f"{nitrogen_path} gives nitrogen for no plot of {ratios_path}. Name the plots {examples}.")
    if "rate" in table.columns and "rate" not in options.headers_by_column:
        _validate_rate_column(table, set(rate_by_plot.values()))
    return RatioTable(
        plot_names=[plot.name for plot in plots],
        ratios=np.array(list(ratio_by_plot.values())),
        nitrogen_rates=np.array([rate_by_plot.get(plot, np.nan) for plot in plots]),
        mean_readings=np.array([np.mean(readings_by_plot[plot] or [np.nan]) for plot in plots]),
        unmatched_names=unmatched_names,
        sources=[ratio_table.format_source(), source],
    )


def _validate_rate_column(table: Table, rates: set[float]) -> None:
    """Reject a rate column that may hold treatment codes or a nitrogen content."""
    (rate_index,) = table.columns["rate"]
    words = split_header_words(table.header[rate_index])
    if "rate" in words:
        return
    if table.units["rate"] in CONTENT_UNITS:
        raise build_column_error(table, "rate", [rate_index], "its unit is that of a reading (--column reading=HEADER)")
    if re.search(r"/|kg|lb", table.units["rate"]):
        return
    used_indices = {index for indices in table.columns.values() for index in indices}
    other_indices = [
        index
        for index, header in enumerate(table.header)
        if index not in used_indices and RATE_WORD.search(split_header_words(header))
    ]
    if other_indices and words in ("treatment", "n", "n level"):
        raise build_column_error(table, "rate", [rate_index, *other_indices], "several headers may be the rate")
    if rates and rates <= set(range(len(rates) + 1)):
        raise build_column_error(table, "rate", [rate_index], "its values are consecutive, like treatment codes")


def _parse_ratios(table: Table) -> dict[Plot, float]:
    """Return each plot's ratio as a fraction, or NaN. The plots have no geometry."""
    path = table.path
    rows = [row for row in table.rows if row.get_cells("plot") or row.get_cells("ratio")]
    if not 0 < len(rows) <= MAX_PLOT_COUNT:
        raise InputError(f"{path} has {len(rows)} plots. It must have 1 to {MAX_PLOT_COUNT}.")
    full_scale = 100 if table.units["ratio"] == "%" else 1
    ratio_by_plot = {}
    used_keys = set()
    for row in rows:
        key = normalize_plot_name(row.get_text("plot"))
        if not key or key in used_keys:
            raise row.build_error("plot", "Name every plot, and each only once.")
        used_keys.add(key)
        plot = Plot(row.get_text("plot"), shapely.Polygon(), _parse_grid_position(row))
        values = parse_measurements(row, "ratio", 0, full_scale, allow_percent=True)
        ratio_by_plot[plot] = values[0] / full_scale if values else np.nan
    return ratio_by_plot


def _parse_grid_position(row: TableRow) -> tuple[int, int] | None:
    row_text = row.get_text("row")
    column_text = row.get_text("column")
    return (int(row_text), int(column_text)) if row_text.isdecimal() and column_text.isdecimal() else None
