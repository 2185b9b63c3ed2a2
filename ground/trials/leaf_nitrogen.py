"""Reading of a laboratory's sheet of nitrogen concentrations, as per cent of dry matter."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from edge.common.errors import InputError
from ground.geo.map_files import format_names
from ground.tables.cells import PercentCell, normalize_text, parse_percent_text
from ground.tables.table import Table, TableRow
from ground.trials.layout import Plot
from ground.trials.plot_sheets import PLOT_COLUMNS, match_rows_to_plots, parse_measurements
from ground.trials.sheet_reader import SheetOptions, list_column_values, read_sheet
from ground.trials.spad import PlotReadings

COLUMN = "nitrogen"
NITROGEN_COLUMNS = {
    COLUMN: [
        *(f"{prefix} {name}" for prefix in ("leaf", "plant", "total") for name in ("n", "nitrogen")),
        *(
            f"{name} {suffix}"
            for name in ("n", "nitrogen")
            for suffix in ("content", "concentration", "pct", "percent")
        ),
        "lnc",
        "n",
    ]
}
# The keys have letters and digits only.
PERCENT_BY_UNIT = {"gkg": 0.1, "gkg1": 0.1, "mgg": 0.1, "mgg1": 0.1, "mgkg": 1e-4, "ppm": 1e-4, "g100g": 1}
UNIT_HEADERS = {"unit", "units", "uom"}
MIN_NITROGEN_PERCENT = 0.1
MAX_NITROGEN_PERCENT = 10


def read_leaf_nitrogen(path: Path, plots: Sequence[Plot], options: SheetOptions) -> PlotReadings:
    """Average each plot's samples. No sample is removed as an outlier."""
    table = read_sheet(path, NITROGEN_COLUMNS, PLOT_COLUMNS, options, numbered=[COLUMN])
    table.units[COLUMN] = table.units[COLUMN] or _read_unit_column(table)
    percent_per_unit = _resolve_unit(table)
    matches, source = match_rows_to_plots(table, [row for row in table.rows if row.get_cells(COLUMN)], plots, options)
    readings = PlotReadings(source=source)
    values_by_plot: dict[Plot, list[float]] = defaultdict(list)
    for row, name, plot in matches:
        if plot is None:
            readings.unmatched_names.append(name)
        else:
            values_by_plot[plot] += _parse_percentages(row, percent_per_unit)
    readings.mean_by_plot = {
        plot: round(float(np.mean(values)), 4) for plot, values in values_by_plot.items() if values
    }
    if not readings.mean_by_plot:
        raise InputError(
            f"{path} has no nitrogen value for any plot. "
            f"Name the plots as the layout does: {format_names(plot.name for plot in plots[:3])}."
        )
    return readings


def _read_unit_column(table: Table) -> str:
    """Return the unit that a column such as "Unit" gives the rows, or "" if there is none."""
    indices = [index for index, header in enumerate(table.header) if normalize_text(header) in UNIT_HEADERS]
    units = {unit for index in indices for unit in list_column_values(table.rows, index) if unit}
    if len(units) > 1:
        raise InputError(
            f"{table.path} has the units {format_names(sorted(units))}. Convert the values to one of them."
        )
    return next(iter(units), "")


def _resolve_unit(table: Table) -> float | None:
    """Return the per cent in one unit of the column, or None if its header states no unit."""
    header = table.header[table.columns[COLUMN][0]]
    unit = table.units.get(COLUMN, "")
    if unit == "%" or re.search(r"pct|percent", header, re.IGNORECASE):
        return 1
    if not unit and len(header.strip()) > 1:
        return None
    key = re.sub(r"\b(dm|dw|n)\b|[^a-z0-9]", "", unit)
    if key not in PERCENT_BY_UNIT:
        raise InputError(
            f"{table.path}: the column {header!r} does not state a concentration. Name it such as 'N (%)' or "
            "'N (g/kg)', or select another with --column nitrogen=HEADER."
        )
    return PERCENT_BY_UNIT[key]


def _parse_percentages(row: TableRow, percent_per_unit: float | None) -> list[float]:
    if percent_per_unit is None:
        percent_per_unit = 100 if isinstance(parse_percent_text(row.get_cells(COLUMN)[0]), PercentCell) else 1
    values = [
        value * percent_per_unit for value in parse_measurements(row, COLUMN, -np.inf, np.inf, allow_percent=True)
    ]
    if not all(MIN_NITROGEN_PERCENT <= value <= MAX_NITROGEN_PERCENT for value in values):
        raise row.build_error(
            COLUMN,
            f"Plants contain {MIN_NITROGEN_PERCENT:g}% to {MAX_NITROGEN_PERCENT:g}% nitrogen. "
            "Correct the value, or state the unit in the header, such as 'N (g/kg)'.",
        )
    return values
