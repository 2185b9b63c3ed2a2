"""Parsing of the `--rates` option."""

import pytest

from edge.common.errors import InputError
from ground.geo.grade_rates import parse_rates


@pytest.mark.parametrize(
    ("text", "expected_low", "expected_high"),
    [("20", 20, 20), ("2,5", 2.5, 2.5), ("Low=30, unknown = 20,", 30, 20), ("low=1,5,high=0;unknown=2,25", 1.5, 0)],
)
def test_parser_accepts_labels_and_decimal_commas(text, expected_low, expected_high):
    rates = parse_rates(text)
    assert rates.get_rate_l_ha("low") == expected_low
    assert rates.get_rate_l_ha("High") == expected_high


@pytest.mark.parametrize("text", ["", "low=3", "-1", "nan", "inf", "1,500", "low=1,low=2,unknown=3", "30,20,10"])
def test_parser_rejects_invalid_or_ambiguous_rates(text):
    with pytest.raises(InputError, match="litres per hectare"):
        parse_rates(text)
