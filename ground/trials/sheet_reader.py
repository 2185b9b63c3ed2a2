"""Reading of a trial's sheet with the user's selections, and rejection of ambiguous columns."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from edge.common.errors import InputError
from ground.geo.map_files import format_names
from ground.tables.cells import format_cell, normalize_text
from ground.tables.table import ColumnAliases, Table, TableRow, TableSelection, find_alias_indices, read_table

MatchMode = Literal["plot", "position"]

# Aliases that often mean something else. Any specific alias takes precedence without ambiguity.
GENERIC_ALIASES = {"id", "name", "treatment", "n", "reading", "chlorophyll"}
# A header of a statistic other than the mean, such as "SPAD (SD)".
STATISTIC_HEADER = re.compile(
    r"[(\[]\W*(?:s\.?[de]\.?m?|std?\.? ?(?:dev|err)\w*|std|standard \w+|cv|var|variance|min|minimum|max|maximum"
    r"|range|n|count|error|ci)\b[^()\[\]]*[)\]]\s*$",
    re.IGNORECASE,
)
OCCASION_WORD = re.compile(
    r"\b(?:dates?|datum|fecha|year|yr|jahr|a[nñ]o|season|month|week|day|doy|da[spet]|stage|bbch|zadoks"
    r"|ann[eé]e|anno|ano|sampling|harvest|growth|statistic|trait|variable"
    r"|time ?point|visit|flight|campaign|site|location|trial|experiment|environment)\b"
)
# Growth stages and time points, such as "V2" and "T1". "R1" may be a stage or a replicate.
OCCASION_CODE = re.compile(r"(?<![a-z])[dtrvy][ _]?\d", re.IGNORECASE)
TIME_OF_DAY = re.compile(r"(?:^|[ t])\d{1,2}:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[ap]m|z|[+-]\d\d:?\d\d)?$")


@dataclass(frozen=True)
class SheetOptions:
    sheet_name: str | None = None
    sheet_option: str = "--sheet"
    headers_by_column: Mapping[str, Sequence[str]] = field(default_factory=dict)
    values_by_header: Mapping[str, Sequence[str]] = field(default_factory=dict)  # The row filter.
    match_mode: MatchMode | None = None


DEFAULT_SHEET_OPTIONS = SheetOptions()


def parse_assignments(option: str, assignments: Sequence[str] | None) -> dict[str, list[str]]:
    """Group the KEY=VALUE arguments of a repeatable `option` by key."""
    values_by_key: dict[str, list[str]] = {}
    for assignment in assignments or []:
        key, _, value = assignment.partition("=")
        if not key.strip() or not value.strip():
            raise InputError(f"{option} {assignment!r} is invalid. Pass a name and a value, joined by '='.")
        values_by_key.setdefault(normalize_text(key), []).append(value.strip())
    return values_by_key


def read_sheet(
    path: Path,
    required: ColumnAliases,
    optional: ColumnAliases,
    options: SheetOptions,
    numbered: Collection[str] = (),
    any_of: Collection[str] = (),
) -> Table:
    """Call `read_table` with the selections of `options`, and reject the other columns if they are ambiguous."""
    aliases = {**required, **optional}
    if unknown_columns := sorted(options.headers_by_column.keys() - aliases.keys()):
        raise InputError(f"--column has the unknown role {unknown_columns[0]!r}. Pass one of {', '.join(aliases)}.")
    selection = TableSelection(
        options.sheet_name, options.sheet_option, options.headers_by_column, "--column", STATISTIC_HEADER
    )
    table = read_table(path, required, optional, numbered, any_of, selection)
    for column in table.columns:
        _validate_single_column_group(table, column)
        if column not in options.headers_by_column:
            _validate_single_alias(table, column, aliases[column], column in numbered)
            _validate_replicate_headers(table, column)
    for header, values in options.values_by_header.items():
        _filter_rows(table, header, values)
    return table


def build_column_error(table: Table, column: str, indices: Sequence[int], cause: str) -> InputError:
    headers = format_names(table.header[index] for index in indices)
    return InputError(f"{table.path}: {column} is ambiguous in {headers}: {cause}. Pass --column {column}=HEADER.")


def split_header_words(header: str) -> str:
    """Return the lower-case words of `header`, separated by spaces."""
    return " ".join(re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", header))).casefold()


def list_column_values(rows: Sequence[TableRow], index: int) -> list[str]:
    """Return each row's normalized text without a time of day. An empty or merged cell repeats the previous value."""
    values = []
    value = ""
    for row in rows:
        text = normalize_text(format_cell(row.all_cells[index])) if index < len(row.all_cells) else ""
        value = TIME_OF_DAY.sub("", text) or value
        values.append(value)
    return values


def _filter_rows(table: Table, header: str, values: Sequence[str]) -> None:
    indices = [index for index, text in enumerate(table.header) if normalize_text(text) == header]
    if len(indices) != 1:
        raise InputError(f"--where {header!r} must name one column of {table.path}: {format_names(table.header)}.")
    row_values = list_column_values(table.rows, indices[0])
    selected_values = set(map(normalize_text, values))
    if missing_values := sorted(selected_values.difference(row_values)):
        raise InputError(
            f"{table.path} has no row with {header} {missing_values[0]!r}. "
            f"Pass --where with one of {format_names(row_values)}."
        )
    table.rows = [row for row, value in zip(table.rows, row_values, strict=True) if value in selected_values]


def _validate_single_alias(table: Table, column: str, aliases: Sequence[str], is_numbered: bool) -> None:
    """A header that is the column's own name is unambiguous. Two aliases of equal specificity are not."""
    indices = table.columns[column]
    used_indices = {index for each in table.columns.values() for index in each}
    indices_by_alias = {name: find_alias_indices(table.header, name, is_numbered) for name in (column, *aliases)}
    matched_alias = next(name for name, each in indices_by_alias.items() if indices[0] in each)
    if matched_alias == column:
        return
    other_indices = [
        index
        for name, each in indices_by_alias.items()
        if name not in GENERIC_ALIASES or matched_alias in GENERIC_ALIASES
        for index in each
        if index not in used_indices and not STATISTIC_HEADER.search(table.header[index])
    ]
    if other_indices:
        raise build_column_error(table, column, [*indices, *other_indices], "several headers match")


def _validate_replicate_headers(table: Table, column: str) -> None:
    """Columns are averaged only if their headers differ in nothing but a replicate number."""
    indices = table.columns[column]
    if len(indices) == 1:
        return
    headers = [table.header[index] for index in indices]
    words = {split_header_words(header).replace(" ", "") for header in headers}
    numbers = [re.findall(r"\d+", header) for header in headers]
    # A number that every header has, as in "SPAD-502 1", is not a replicate number.
    common_numbers = set(numbers[0]).intersection(*numbers)
    varying_numbers = [int(number) for each in numbers for number in each if number not in common_numbers]
    is_sequence = not varying_numbers or (min(varying_numbers) <= 2 and max(varying_numbers) <= 2 * len(headers))
    is_occasion = OCCASION_WORD.search(split_header_words(headers[0])) or OCCASION_CODE.search(headers[0])
    if len(words) > 1 or not is_sequence or is_occasion:
        raise build_column_error(table, column, indices, "they are not replicates numbered from 1")


def _validate_single_column_group(table: Table, column: str) -> None:
    """Reject repeated headers that the row above distinguishes, such as SPAD below both "Mean" and "SD"."""
    indices = table.columns[column]
    if len({normalize_text(table.header[index]) for index in indices}) == len(indices):
        return
    group_names = [text for text in table.upper_header[indices[0] : indices[-1] + 1] if text]
    is_numbered = group_names == [str(number) for number in range(1, len(indices) + 1)]
    if len(set(group_names)) > 1 and not is_numbered:
        raise InputError(
            f"{table.path} has columns for {column} below each of {format_names(group_names)}. "
            f"Give each column its own header, and pass --column {column}=HEADER."
        )
