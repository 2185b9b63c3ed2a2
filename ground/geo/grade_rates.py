"""Parsing of the `--rates` option, which maps nitrogen grades to application rates."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from edge.common.errors import InputError

DEFAULT_LABEL = "unknown"
SYNTAX_HINT = "Write litres per hectare as 20, or as low=30,medium=20,high=10,unknown=20."
# A semicolon or a comma. A comma is a decimal comma if only digits follow it in the entry.
ENTRY_SEPARATOR = re.compile(r";|,(?!\d+\s*(?:[,;]|$))")


@dataclass(frozen=True)
class GradeRates:
    """Application rates in L/ha by case-folded label. The rate of `DEFAULT_LABEL` applies to unlisted labels."""

    rate_by_label: Mapping[str, float]

    def get_rate_l_ha(self, label: str) -> float:
        return self.rate_by_label.get(label.casefold(), self.rate_by_label[DEFAULT_LABEL])


def parse_rates(text: str) -> GradeRates:
    """Parse a single rate, or `label=rate` entries that include `unknown`. Labels are case-insensitive."""
    rate_by_label: dict[str, float] = {}
    for entry in filter(str.strip, ENTRY_SEPARATOR.split(text)):
        label, separator, number = entry.rpartition("=")
        label = label.strip().casefold() if separator else DEFAULT_LABEL
        is_missing_label = not label or (not separator and "=" in text)
        if is_missing_label or label in rate_by_label:
            raise InputError(f"The rate {entry.strip()!r} needs a unique label. {SYNTAX_HINT}")
        rate_by_label[label] = _parse_rate(number.strip())
    if DEFAULT_LABEL not in rate_by_label:
        raise InputError(f"The rates have no base rate, {DEFAULT_LABEL!r}, for ungraded crop. {SYNTAX_HINT}")
    return GradeRates(rate_by_label)


def parse_decimal(text: str) -> float | None:
    """Parse a number with a decimal point or comma. Return None for other text, and for the ambiguous form 1,500."""
    is_decimal = re.fullmatch(r"-?(\d{1,9}([.,]\d*)?|\.\d+)", text)
    may_have_thousands_separator = re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", text)
    if not is_decimal or may_have_thousands_separator:
        return None
    return float(text.replace(",", "."))


def _parse_rate(text: str) -> float:
    rate_l_ha = parse_decimal(text)
    if rate_l_ha is None or rate_l_ha < 0:
        raise InputError(f"The rate {text!r} is not a plain number of zero or more. {SYNTAX_HINT}")
    return rate_l_ha
