"""The rows of a delimited text file or an xlsx workbook, before any header is identified."""

import csv
import io
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from edge.common.errors import InputError
from edge.common.text import read_text
from ground.tables.cells import Cell, PercentCell, is_formula

MAX_UNPACKED_WORKBOOK_BYTES = 256 << 20
MAX_SHEET_ROWS = 1 << 20
MAX_SHEET_COLUMNS = 512
LEGACY_WORKBOOK_SIGNATURE = b"\xd0\xcf\x11\xe0"
SEPARATORS = ",;\t|"
SEPARATOR_SAMPLE_LENGTH = 65536
NUMBER_FORMAT_LITERAL = re.compile(r'"[^"]*"|[\\_*].')

NumberedRow = tuple[int, list[Cell]]  # the line number, from 1, and the cells of a non-empty row


class RowSource(NamedTuple):
    """One sheet of a workbook, or one way to split a text file."""

    separator: str  # empty for a sheet
    rows: Iterator[NumberedRow]
    sheet_name: str = ""
    is_hidden: bool = False


def list_row_sources(path: Path) -> list[RowSource]:
    """List the candidate tables in `path`, most likely first."""
    if path.suffix.lower() in (".ods", ".numbers") or _is_legacy_workbook(path):
        raise InputError(f"{path} is a spreadsheet in a format that cannot be read. Save it as xlsx or CSV.")
    return _read_workbook(path) if zipfile.is_zipfile(path) else _split_text(path)


def _is_legacy_workbook(path: Path) -> bool:
    """The suffix is not enough, because instruments also give .xls to tab-separated text."""
    with path.open("rb") as file:
        return file.read(len(LEGACY_WORKBOOK_SIGNATURE)) == LEGACY_WORKBOOK_SIGNATURE


def _normalize_row(values: Iterable[object]) -> list[Cell]:
    """Strip each cell and remove `write_csv`'s formula escape. Return an empty list for a blank row."""
    cells: list[Cell] = []
    for value in values:
        if isinstance(value, int | float) and not isinstance(value, bool):
            cells.append(value if isinstance(value, PercentCell) else float(value))
        else:
            text = "" if value is None else str(value).strip()
            cells.append(text[1:] if text.startswith("'") and is_formula(text[1:]) else text)
    return cells if any(cell != "" for cell in cells) else []


def _split_text(path: Path) -> list[RowSource]:
    text = read_text(path).replace("\0", "\ufffd")

    def iter_rows(separator: str) -> Iterator[NumberedRow]:
        reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
        try:
            for values in reader:
                if cells := _normalize_row(values):
                    yield reader.line_num, cells
        except csv.Error as error:
            raise InputError(f"{path}, line {reader.line_num} is not CSV ({error}). Check its quotes.") from None

    # The most frequent separator is first, so that it wins where a one-column header matches with several.
    sample = text[:SEPARATOR_SAMPLE_LENGTH]
    separators = sorted((separator for separator in SEPARATORS if separator in sample), key=sample.count, reverse=True)
    return [RowSource(separator, iter_rows(separator)) for separator in separators or ","]


def _get_cell_value(cell: Any) -> object:
    if type(cell.value) in (int, float) and "%" in NUMBER_FORMAT_LITERAL.sub("", cell.number_format or ""):
        return PercentCell(cell.value)
    return cell.value


def _read_workbook(path: Path) -> list[RowSource]:
    import openpyxl

    sources = []
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_WORKBOOK_BYTES:
                raise ValueError(f"over {MAX_UNPACKED_WORKBOOK_BYTES >> 20} MB unpacked")
        with path.open("rb") as file, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # they concern styles and extensions, which hold no values
            workbook = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
            for sheet in sorted(workbook.worksheets, key=lambda sheet: sheet.sheet_state != "visible"):
                sheet.reset_dimensions()  # some programs write incorrect dimensions
                rows = []
                for line_number, row in enumerate(islice(sheet.iter_rows(), MAX_SHEET_ROWS), 1):
                    if cells := _normalize_row(map(_get_cell_value, row[:MAX_SHEET_COLUMNS])):
                        rows.append((line_number, cells))
                sources.append(RowSource("", iter(rows), sheet.title, sheet.sheet_state != "visible"))
    except Exception as error:  # openpyxl raises arbitrary exception types for a corrupt file
        raise InputError(f"{path} cannot be read as xlsx ({str(error)[:80]!r}). Save it again, or as CSV.") from None
    return sources
