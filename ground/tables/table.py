"""Reading named columns from users' CSV, TSV and xlsx files, and writing CSV that a spreadsheet opens safely."""

import csv
import math
import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import chain, islice
from pathlib import Path

from edge.common.errors import InputError
from ground.tables.cells import Cell, PercentCell, format_cell, is_formula, normalize_text, parse_number_candidates
from ground.tables.sources import NumberedRow, RowSource, list_row_sources

MAX_TABLE_FILE_BYTES = 64 << 20
HEADER_SEARCH_ROW_COUNT = 200
RATIO_UNIT = r"(?:[mk]?g|lbs?|m?l|gal)(?: n)?/[a-z\d]{1,4}"
# A header's unit is group 1, as in "Rate (L/ha)", or group 2, as in "N g/kg".
UNIT_SUFFIX = re.compile(rf"(?:[(\[\uff08]([^()\[\]]*)[)\]\uff09]|(?<=[ ,_])({RATIO_UNIT}))\s*$", re.IGNORECASE)
UNIT_CELL = re.compile(rf"[(\[][^\d][^()\[\]]*[)\]]|{RATIO_UNIT}|[-%]|m?s|sec|min|[cmk]?m|m?l|k?g|ppm|", re.IGNORECASE)

ColumnAliases = Mapping[str, Sequence[str]]  # each column's alternative names, in order of preference


@dataclass(frozen=True)
class TableSelection:
    """The user's choice of sheet and columns, and the command's options that set them, for error messages."""

    sheet_name: str | None = None
    sheet_option: str = ""
    headers_by_column: ColumnAliases = field(default_factory=dict)  # complete headers, which replace the aliases
    column_option: str = ""
    excluded_header: re.Pattern[str] | None = None  # headers that no alias matches


@dataclass
class Table:
    path: Path
    separator: str  # empty for a workbook
    columns: dict[str, list[int]]  # the cell indices of each requested column that is present
    units: dict[str, str]  # in lower case, from headers such as "Rate (L/ha)"; otherwise empty
    header: list[str]
    sheet_name: str  # empty for a text file
    upper_header: list[str]  # the row above the header, which may be a title or name groups of columns
    rows: list["TableRow"] = field(default_factory=list)
    repeated_header_lines: list[int] = field(default_factory=list)

    def format_source(self) -> str:
        """Format the file, the sheet, and the headers of each column."""
        sheet = f", sheet {self.sheet_name!r}" if self.sheet_name else ""
        columns = (
            f"{column} from {', '.join(repr(self.header[index]) for index in indices)}"
            for column, indices in self.columns.items()
        )
        return f"{self.path}{sheet}: {'; '.join(columns)}"

    @cached_property
    def decimal_mark(self) -> str | None:
        """The decimal mark of the table's unambiguous numbers, if they all use the same one."""
        cells = {cell for row in self.rows for column in self.columns for cell in row.get_cells(column)}
        marks = set[str]()
        for candidates in map(parse_number_candidates, cells):
            if len(candidates) == 1:
                marks.update(candidates)
        marks.discard("")
        return marks.pop() if len(marks) == 1 else None


@dataclass(slots=True)
class TableRow:
    table: Table = field(repr=False)
    line_number: int
    all_cells: list[Cell]

    def get_cells(self, column: str) -> list[Cell]:
        """Return the non-empty cells of `column`. Only a numbered column has several."""
        indices = self.table.columns.get(column, [])
        return [
            self.all_cells[index] for index in indices if index < len(self.all_cells) and self.all_cells[index] != ""
        ]

    def _get_first_cell(self, column: str) -> Cell:
        return next(iter(self.get_cells(column)), "")

    def get_text(self, column: str) -> str:
        """Return the cell's text, which is empty for an optional column that the table lacks."""
        return format_cell(self._get_first_cell(column))

    def get_number(
        self, column: str, low: float = -math.inf, high: float = math.inf, allow_thousands_separator: bool = True
    ) -> float:
        """Return the cell's value. Disallow thousands separators for a quantity that has none, such as a timestamp."""
        return self.parse_number(column, self._get_first_cell(column), low, high, allow_thousands_separator)

    def parse_number(
        self, column: str, cell: Cell, low: float, high: float, allow_thousands_separator: bool = True
    ) -> float:
        """Parse `cell`, which may end with the column's unit, and check that it is in range."""
        unit = self.table.units.get(column)
        if isinstance(cell, PercentCell) and unit == "%":
            cell = cell * 100
        if isinstance(cell, str) and unit and not parse_number_candidates(cell):  # "SPAD (1)" has the unit "1"
            cell = cell.lower().removesuffix(unit).strip()
        candidates = parse_number_candidates(cell)
        if len(candidates) > 1:
            value = candidates[
                self._resolve_decimal_mark(column, str(cell), allow_thousands_separator and high >= 1000)
            ]
        else:
            value = next(iter(candidates.values()), math.nan)
        if not (math.isfinite(value) and low <= value <= high):
            bounds = [f" {word} {bound:g}" for word, bound in (("from", low), ("up to", high)) if math.isfinite(bound)]
            raise self.build_error(column, f"Give a number{''.join(bounds)}.", cell)
        return value

    def _resolve_decimal_mark(self, column: str, text: str, may_exceed_thousand: bool) -> str:
        """Decide whether the mark in a number such as 1.200 is a decimal mark, or raise if that is ambiguous."""
        written_mark = "." if "." in text else ","
        if not may_exceed_thousand:
            return written_mark
        if self.table.decimal_mark:
            return self.table.decimal_mark
        conventional_mark = "," if self.table.separator == ";" else "."
        if written_mark != conventional_mark:
            raise self.build_error(
                column, "It could be a decimal or thousands: write it with another count of decimals."
            )
        return written_mark

    def build_error(self, column: str, hint: str, cell: Cell | None = None) -> InputError:
        """Build an error that names the file, line, column and value."""
        text = self.get_text(column) if cell is None else format_cell(cell)
        return InputError(f"{self.table.path}, line {self.line_number}: {column} is {text[:40]!r}. {hint}")


def read_table(
    path: Path,
    required: ColumnAliases,
    optional: ColumnAliases | None = None,
    numbered: Collection[str] = (),
    any_of: Collection[str] = (),
    selection: TableSelection | None = None,
) -> Table:
    """Read the rows below the header that has every required column and the most optional ones. There may be none.

    Header matching ignores case, spaces, punctuation and a trailing unit. A `numbered` column may be repeated, as in
    "SPAD 1" and "SPAD 2". The header must also have one of the `any_of` columns. Several matching sheets are an error.
    """
    if not path.is_file() or path.stat().st_size > MAX_TABLE_FILE_BYTES:
        raise InputError(
            f"{path} is not a CSV or xlsx file of at most {MAX_TABLE_FILE_BYTES >> 20} MB. Check the path."
        )
    selection = selection or TableSelection()
    aliases = {**required, **(optional or {})}
    required_columns = [*required, *selection.headers_by_column]
    tables: dict[str, Table] = {}  # by sheet name
    for source in _select_sources(path, selection):
        if source.is_hidden and any(table.rows and len(table.columns) > 1 for table in tables.values()):
            break
        leading_rows = list(islice(source.rows, HEADER_SEARCH_ROW_COUNT))
        previous_table = tables.get(source.sheet_name)
        table = previous_table
        for index, (_, cells) in enumerate(leading_rows):
            header = [format_cell(cell)[:200] for cell in cells]
            columns = _match_columns(header, aliases, numbered, selection)
            is_match = columns.keys() >= set(required_columns) and (not any_of or columns.keys() & set(any_of))
            if is_match and len(columns) > (len(table.columns) if table else 0):
                units = {column: _parse_unit(header[indices[0]]) for column, indices in columns.items()}
                upper_header = list(map(format_cell, leading_rows[index - 1][1])) if index else []
                table = Table(path, source.separator, columns, units, header, source.sheet_name, upper_header)
                header_cells = cells
                body_rows = chain(leading_rows[index + 1 :], source.rows)
        if table and table is not previous_table:
            _append_rows(table, body_rows, header_cells)
            tables[source.sheet_name] = table
    if not tables:
        names = [name for name in required if name not in selection.headers_by_column]
        names += [repr(header) for headers in selection.headers_by_column.values() for header in headers]
        names += [" or ".join(any_of)] if any_of else []
        hint = f" Select another header with {selection.column_option} ROLE=HEADER." if selection.column_option else ""
        raise InputError(
            f"{path} needs the columns {', '.join(names or aliases)}. Save it as CSV in UTF-8, or as xlsx.{hint}"
        )
    table = _select_table(list(tables.values()), selection)
    for column, indices in table.columns.items():
        if len(indices) > 1 and column not in numbered:
            hint = f", or pass {selection.column_option} {column}=HEADER" if selection.column_option else ""
            headers = ", ".join(repr(table.header[index]) for index in indices)
            raise InputError(f"{path} has more than one column for {column}: {headers}. Keep one{hint}.")
    _validate_no_unquoted_decimal_commas(table, len(table.header))
    return table


def _append_rows(table: Table, rows: Iterable[NumberedRow], header_cells: list[Cell]) -> None:
    """Omit repetitions of the header. A first row of only units gives the units that the header lacks."""
    for line_number, cells in rows:
        if cells == header_cells:
            table.repeated_header_lines.append(line_number)
        elif not table.rows and all(isinstance(cell, str) and UNIT_CELL.fullmatch(cell) for cell in cells):
            for column in table.columns:
                unit = TableRow(table, line_number, cells).get_text(column).strip("()[]- ").lower()
                table.units[column] = table.units[column] or unit
        else:
            table.rows.append(TableRow(table, line_number, cells))


def _select_sources(path: Path, selection: TableSelection) -> list[RowSource]:
    sources = list_row_sources(path)
    if not selection.sheet_name:
        return sources
    key = normalize_text(selection.sheet_name)
    if matches := [source for source in sources if normalize_text(source.sheet_name) == key]:
        return matches
    names = ", ".join(repr(source.sheet_name) for source in sources if source.sheet_name)
    hint = f"Pass one of {names}" if names else f"Omit {selection.sheet_option} for a text file"
    raise InputError(f"{path} has no sheet {selection.sheet_name!r}. {hint}.")


def _select_table(tables: list[Table], selection: TableSelection) -> Table:
    """Return the only table that has data. One matching cell, as in a sheet of notes, ranks below a full header."""
    ranks = [(len(table.columns) > 1, bool(table.rows)) for table in tables]
    matches = [table for table, rank in zip(tables, ranks, strict=True) if rank == max(ranks)]
    if len(matches) > 1:
        names = ", ".join(repr(table.sheet_name) for table in matches)
        hint = f"Pass {selection.sheet_option} NAME" if selection.sheet_option else "Save one of them as CSV"
        raise InputError(f"{matches[0].path} has several sheets with matching columns: {names}. {hint}.")
    return matches[0]


def read_header_and_row_count(path: Path) -> tuple[list[str], int]:
    """Return the header of a table with unknown columns, and its row count.

    The header is the first of the rows that have the most text cells.
    """
    if path.stat().st_size > MAX_TABLE_FILE_BYTES:
        raise InputError(f"{path} is larger than {MAX_TABLE_FILE_BYTES >> 20} MB. Split it.")
    header: list[str] = []
    max_name_count = 0
    row_count = 0
    for source in list_row_sources(path):
        leading_rows = [
            [format_cell(cell) for cell in cells if cell != ""]
            for _, cells in islice(source.rows, HEADER_SEARCH_ROW_COUNT)
        ]
        name_counts = [sum(map(_is_column_name, cells)) for cells in leading_rows]
        if max(name_counts, default=0) > max_name_count:
            max_name_count = max(name_counts)
            header_index = name_counts.index(max_name_count)
            header = leading_rows[header_index]
            row_count = len(leading_rows) - header_index - 1 + sum(1 for _ in source.rows)
    if not header:
        raise InputError(f"{path} has no header. Name its columns in a row above them.")
    return header, row_count


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write a table. Text that a spreadsheet would evaluate gets a leading apostrophe, which `read_table` removes."""
    with path.open("w", newline="", encoding="utf-8") as file:
        escaped_rows = ([f"'{cell}" if is_formula(cell) else cell for cell in row] for row in chain([header], rows))
        csv.writer(file).writerows(escaped_rows)


def _is_column_name(text: str) -> bool:
    return not parse_number_candidates(text) and "".join(text.split()).isprintable()


@lru_cache(maxsize=4096)
def _normalize_name(name: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", name).casefold()))


def _parse_unit(header: str) -> str:
    if re.search(r"%|\bper ?cent", header, re.IGNORECASE):
        return "%"
    match = UNIT_SUFFIX.search(header)
    return (match[1] or match[2] or "").strip().lower() if match else ""


@lru_cache(maxsize=4096)
def _list_header_names(text: str, is_numbered: bool) -> tuple[str, ...]:
    names = (_normalize_name(text), _normalize_name(UNIT_SUFFIX.sub("", text)))
    return tuple(name.rstrip("0123456789") for name in names) if is_numbered else names


def find_alias_indices(header: Sequence[str], alias: str, is_numbered: bool) -> list[int]:
    name = _normalize_name(alias)
    return [index for index, text in enumerate(header) if name in _list_header_names(text, is_numbered)]


def _match_columns(
    header: list[str], aliases: ColumnAliases, numbered: Collection[str], selection: TableSelection
) -> dict[str, list[int]]:
    """Return the indices of each column's selected headers, or else of those that match its most preferred alias."""
    columns: dict[str, list[int]] = {}
    for column, selected_headers in selection.headers_by_column.items():
        keys = list(map(normalize_text, header))
        selected_keys = set(map(normalize_text, selected_headers))
        if selected_keys.issubset(keys):
            columns[column] = [index for index, key in enumerate(keys) if key in selected_keys]
    used_indices = set(chain.from_iterable(columns.values()))
    if selection.excluded_header:
        used_indices.update(index for index, text in enumerate(header) if selection.excluded_header.search(text))
    for column, column_aliases in aliases.items():
        if column in selection.headers_by_column:
            continue
        for alias in (column, *column_aliases):
            matches = find_alias_indices(header, alias, column in numbered)
            if indices := [index for index in matches if index not in used_indices]:
                columns[column] = indices
                used_indices.update(indices)
                break
    return columns


def _validate_no_unquoted_decimal_commas(table: Table, column_count: int) -> None:
    if table.separator != ",":
        return
    for row in table.rows:
        if any(row.all_cells[column_count:]) and re.search(r"\d,\d", ",".join(map(str, row.all_cells))):
            raise InputError(
                f"{table.path}, line {row.line_number} has more cells than the header. "
                "Write decimals with a point, or put cells that hold a comma in quotes."
            )
