"""The text and the numeric value of a table cell."""

import re
import unicodedata

PLAIN_NUMBER = re.compile(r"[+-]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][+-]?\d+)?", re.ASCII)
# Group 1 is the thousands separator, and group 2 the decimal mark.
GROUPED_NUMBER = re.compile(r"[+-]?[1-9]\d{0,2}([., '\u2019])\d{3}(?:\1\d{3})*(?:(?!\1)([.,])\d+)?", re.ASCII)
DECIMAL_MARK_BY_THOUSANDS_SEPARATOR = {".": ",", ",": "."}

Cell = str | float  # a workbook stores numbers in binary, so only strings can be ambiguous


class PercentCell(float):
    """The fraction that a workbook stores for a cell in per-cent format: 0.31 for 31%."""


def normalize_text(text: str) -> str:
    """Return a comparison key that ignores case, invisible characters, and the type and count of spaces."""
    visible_text = "".join(character for character in text if unicodedata.category(character) != "Cf")
    return " ".join(unicodedata.normalize("NFC", visible_text).casefold().split())


def parse_number_candidates(cell: Cell) -> dict[str, float]:
    """Return each value that `cell` could mean, keyed by the decimal mark that it implies ("" for none)."""
    if not isinstance(cell, str):
        return {"": cell}
    text = unicodedata.normalize("NFKC", cell).replace("\u2212", "-")
    candidates = {}
    if PLAIN_NUMBER.fullmatch(text):
        decimal_mark = next((mark for mark in ".," if mark in text), "")
        candidates[decimal_mark] = float(text.replace(",", "."))
    if match := GROUPED_NUMBER.fullmatch(text):
        decimal_mark = match[2] or DECIMAL_MARK_BY_THOUSANDS_SEPARATOR.get(match[1], "")
        candidates[decimal_mark] = float(text.replace(match[1], "").replace(",", "."))
    return candidates


def parse_percent_text(cell: Cell) -> Cell:
    """Convert text such as "31%", as a spreadsheet saves a `PercentCell` in CSV. Other cells are unchanged."""
    if isinstance(cell, str) and cell.endswith("%") and PLAIN_NUMBER.fullmatch(number := cell[:-1].rstrip()):
        return PercentCell(float(number.replace(",", ".")) / 100)
    return cell


def format_cell(cell: Cell) -> str:
    return cell if isinstance(cell, str) else f"{cell:.15g}"


def is_formula(cell: object) -> bool:
    """Return whether a spreadsheet would evaluate `cell` as a formula."""
    if not isinstance(cell, str):
        return False
    return cell.lstrip().startswith(("=", "+", "-", "@")) and not PLAIN_NUMBER.fullmatch(cell)
