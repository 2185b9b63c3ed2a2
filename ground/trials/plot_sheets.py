"""Matching of spreadsheet rows to the plots of a trial, by plot name or by grid row and column."""

import re
from bisect import bisect
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from edge.common.errors import InputError
from ground.geo.map_files import format_names
from ground.tables.cells import normalize_text, parse_number_candidates, parse_percent_text
from ground.tables.table import Table, TableRow
from ground.trials.layout import Plot, normalize_plot_name
from ground.trials.sheet_reader import OCCASION_WORD, SheetOptions, list_column_values, split_header_words

# Column names, with their accepted aliases.
PLOT_COLUMNS = {
    "plot": [
        "plot id",
        "plot no",
        "plot number",
        "plot name",
        "parcel",
        "parcela",
        "parcelle",
        "parzelle",
        "id",
        "name",
    ],
    "row": ["range"],
    "column": ["col"],
}
POSITION_HEADERS = {"row", "range", "column", "col", "pass", "bed", "tier"}
PLOT_ATTRIBUTE_HEADERS = {"block", "treatment", "variety", "cultivar", "genotype", "field"}
# Headers of columns that describe one reading of a plot, and so may differ between its replicates.
REPLICATE_WORD = re.compile(
    r"\b(?:lea(?:f|ves)|plants?|(?:sub)?samples?|rep|replicate|reading|point|position|side|row|id|file|operator|observer"
    r"|person|by|meter|device|notes?|comments?|remarks?)\b"
)
MAX_FACTOR_LEVELS = 12
DATE_VALUE = re.compile(r"\d{1,4}([-/.])(?:\d{1,2}|[a-z]{3})\1\d{1,4}")
MATCH_HINT = "or pass --match plot to match by plot name"
MISSING_VALUE_MARKERS = {"na", "n/a", "#n/a", "nan", "nd", "-", "\u2013", "."}


class RowMatch(NamedTuple):
    row: TableRow
    plot_name: str  # As the sheet writes it.
    plot: Plot | None  # None if the trial has no such plot.


def match_rows_to_plots(
    table: Table, rows: list[TableRow], plots: Sequence[Plot], options: SheetOptions
) -> tuple[list[RowMatch], str]:
    """Return each row's plot, and a description of the sheet, columns, filter and matching that were used."""
    by_position = options.match_mode != "plot" and _should_match_by_position(table, rows, plots, options)
    if not by_position and "plot" not in table.columns:
        raise InputError(
            f"{table.path} has no column that names the plot. Add plot, or for a --grid row and column, "
            "or pass --column plot=HEADER."
        )
    plot_by_key = {}
    for plot in plots:
        name = f"{plot.grid_position[0]} {plot.grid_position[1]}" if by_position and plot.grid_position else plot.name
        if by_position and normalize_plot_name(name) in plot_by_key:
            raise InputError(f"Plot {plot.name!r} has the row and column of another plot. Correct it, {MATCH_HINT}.")
        plot_by_key[normalize_plot_name(name)] = plot
    matches = []
    for row in rows:
        name = _format_grid_position(row) if by_position else row.get_text("plot")
        if not name:
            raise row.build_error("plot", "Name the plot on every row that has a reading.")
        matches.append(RowMatch(row, name, plot_by_key.get(normalize_plot_name(name))))
    _validate_single_occasion(table, matches, options)
    _validate_single_section(table, matches)
    filters = "".join(f"; {header} = {format_names(values)}" for header, values in options.values_by_header.items())
    return matches, f"{table.format_source()}{filters}; matched by {'row and column' if by_position else 'plot name'}"


def parse_measurements(
    row: TableRow, column: str, min_value: float, max_value: float, allow_percent: bool = False
) -> list[float]:
    """Parse all the cells of a repeated `column`, ignoring missing-value markers."""
    cells = [cell for cell in row.get_cells(column) if str(cell).lower() not in MISSING_VALUE_MARKERS]
    if allow_percent:
        cells = list(map(parse_percent_text, cells))
    return [row.parse_number(column, cell, min_value, max_value, False) for cell in cells]


def _validate_single_occasion(table: Table, matches: list[RowMatch], options: SheetOptions) -> None:
    """Reject rows of one plot that differ in date, site or treatment, because they are not replicates."""
    used_indices = {index for indices in table.columns.values() for index in indices}
    for index, header in enumerate(table.header):
        if index in used_indices or normalize_text(header) in options.values_by_header:
            continue
        words = split_header_words(header)
        is_factor = words in PLOT_ATTRIBUTE_HEADERS or (OCCASION_WORD.search(words) and "leaf" not in words)
        values = list_column_values(table.rows, index)
        is_factor = is_factor or (not REPLICATE_WORD.search(words) and _has_text_levels(table.rows, index, values))
        value_by_line = {row.line_number: value for row, value in zip(table.rows, values, strict=True)}
        value_by_plot: dict[Plot, str] = {}
        for row, name, plot in matches:
            value = value_by_line[row.line_number]
            is_comparable = value and (is_factor or DATE_VALUE.fullmatch(value))
            if plot and is_comparable and value_by_plot.setdefault(plot, value) != value:
                raise InputError(
                    f"{table.path}, line {row.line_number}: plot {name!r} has rows with {header!r} "
                    f"{value_by_plot[plot]!r} and {value!r}. Select one with --where {f'{header}={value}'!r}, "
                    "or repeat --where to average several."
                )


def _has_text_levels(rows: list[TableRow], index: int, values: list[str]) -> bool:
    """Whether column `index` gives every row one of a few names, as a factor does whatever its header's language."""
    levels = set(values)
    is_filled = all(index < len(row.all_cells) and row.all_cells[index] != "" for row in rows)
    is_text = not any(parse_number_candidates(parse_percent_text(level)) for level in levels)
    return is_filled and is_text and len(levels) <= MAX_FACTOR_LEVELS


def _validate_single_section(table: Table, matches: list[RowMatch]) -> None:
    """Reject tables of the same plots, one below another. A page break divides only one plot's rows."""
    plot_names = {normalize_text(match.plot_name) for match in matches}
    section_lines = list(table.repeated_header_lines)
    for row in table.rows:
        title, *other_cells = [cell for cell in row.all_cells if cell != ""]
        if not other_cells and isinstance(title, str) and normalize_text(title) not in plot_names:
            section_lines.append(row.line_number)
    section_lines.sort()
    lines_by_plot: dict[Plot, dict[int, int]] = defaultdict(dict)  # The first line in each section.
    for row, _, plot in matches:
        if plot:
            lines_by_plot[plot].setdefault(bisect(section_lines, row.line_number), row.line_number)
    divided_plots = {plot: list(lines.values()) for plot, lines in lines_by_plot.items() if len(lines) > 1}
    if len(divided_plots) > max(len(lines_by_plot) / 2, 1):
        plot, lines = next(iter(divided_plots.items()))
        raise InputError(
            f"{table.path} has several tables of the same plots: plot {plot.name!r} is on lines {lines[0]} and "
            f"{lines[1]}. Keep one table, or join them with a date column and pass --where."
        )


def _should_match_by_position(table: Table, rows: list[TableRow], plots: Sequence[Plot], options: SheetOptions) -> bool:
    """Row and column take precedence over the sheet's plot names, and must correspond to them one to one.

    If most plots have several positions, the positions number the plants within a plot instead.
    """
    is_grid = plots[0].grid_position is not None
    if not (is_grid and table.columns.keys() >= {"row", "column"}):
        if options.match_mode == "position":
            raise InputError(f"--match position needs a grid, and the columns row and column in {table.path}.")
        if is_grid:
            _validate_partial_position(table, rows, plots)
        return False
    if options.match_mode == "position" or "plot" not in table.columns:
        return True
    if not any(row.get_cells("row") or row.get_cells("column") for row in rows):
        return False
    if _has_positions_within_plots(rows):
        return False
    first_row_by_key: dict[tuple[str, ...], TableRow] = {}
    for row in rows:
        keys = _get_row_keys(row)
        for key in keys:
            first_row = first_row_by_key.setdefault(key, row)
            if _get_row_keys(first_row) != keys:
                raise InputError(
                    f"{table.path}, line {row.line_number} has plot {row.get_text('plot')!r} at row/column "
                    f"{_format_grid_position(row)!r}, but line {first_row.line_number} has plot "
                    f"{first_row.get_text('plot')!r} at {_format_grid_position(first_row)!r}. "
                    f"Correct one, pass --match position, {MATCH_HINT}."
                )
    return True


def _get_row_keys(row: TableRow) -> tuple[tuple[str, ...], tuple[str, ...]]:
    return ("plot", *normalize_plot_name(row.get_text("plot"))), ("position", _format_grid_position(row))


def _has_positions_within_plots(rows: list[TableRow]) -> bool:
    positions_by_name = defaultdict(set)
    for row in rows:
        if row.get_cells("row") or row.get_cells("column"):
            name, position = _get_row_keys(row)
            positions_by_name[name].add(position)
    return 2 * sum(len(positions) > 1 for positions in positions_by_name.values()) > len(positions_by_name)


def _validate_partial_position(table: Table, rows: list[TableRow], plots: Sequence[Plot]) -> None:
    """Reject position columns that are not a row and a column, and that matching by name would ignore."""
    if _has_positions_within_plots(rows):
        return
    headers = [header for header in table.header if split_header_words(header) in POSITION_HEADERS]
    if len(headers) > 1:
        raise InputError(
            f"{table.path} has the positions {format_names(headers)}, whose directions on the grid are ambiguous. "
            f"Pass --column row=HEADER --column column=HEADER, {MATCH_HINT}."
        )
    position_by_name = {normalize_plot_name(plot.name): plot.grid_position for plot in plots}
    for axis, column in enumerate(("row", "column")):
        if len({row.get_text(column) for row in rows}) < 2:
            continue
        for row in rows:
            position = position_by_name.get(normalize_plot_name(row.get_text("plot")))
            if position and row.get_text(column).isdecimal() and int(row.get_text(column)) != position[axis]:
                hint = f"The grid has this plot in {column} {position[axis]}. Give both row and column, {MATCH_HINT}."
                raise row.build_error(column, hint)


def _format_grid_position(row: TableRow) -> str:
    return "/".join([*normalize_plot_name(row.get_text("row")), *normalize_plot_name(row.get_text("column"))])
