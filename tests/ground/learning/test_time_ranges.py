"""Parsing of the table of labelled time ranges."""

import numpy as np
import pytest

from edge.common.errors import InputError
from ground.learning.label_map import SprayLabelMap
from ground.learning.time_ranges import TimeRanges
from models.fit.cell_samples import NON_SPRAY, SPRAY, UNSURE


def parse_time_ranges(directory, text, background_label=UNSURE):
    path = directory / "times.csv"
    path.write_text(text)
    return TimeRanges(path, SprayLabelMap(background_label=background_label))


@pytest.mark.parametrize(
    "text",
    [
        "start,end,label\n2.5,75,spray\n3600,3661.25,non-spray",
        "Flight 3\n\nFrom (s);To (s);Class\n3600;3661,250;No spray\n2,5 s;75 s;SPRAY",
        'start,end,label\n2.5,75,spray\n"3,600","3,661.25",non-spray',
        "start (m:ss)\tend (m:ss)\tspray\n0:02,5\t01:15\tyes\n1:00:00\t61:01.25\tno",
    ],
)
def test_parser_accepts_common_time_formats(tmp_path, text):
    time_ranges = parse_time_ranges(tmp_path, text)
    assert time_ranges.get_spans_s(SPRAY) == [(2.5, 75)]
    assert time_ranges.get_spans_s(NON_SPRAY) == [(3600, 3661.25)]
    labels = time_ranges.get_labels(np.array([2, 2.6, 40, 100, 3630]), margin_s=0.5)
    assert labels.tolist() == [UNSURE, UNSURE, SPRAY, UNSURE, NON_SPRAY]
    assert parse_time_ranges(tmp_path, text, NON_SPRAY).get_spans_s(NON_SPRAY) == [(0, 2.5), (75, np.inf)]


@pytest.mark.parametrize(
    ("rows", "expected_message"),
    [
        ("0,10,spray\n9.5,20,non-spray", "lines 2 and 3 overlap"),
        ("5,5,spray", "after its start"),
        ("0,1:75,spray", "line 2: end is '1:75'"),
        ("0,5,spray\n5,9,road", "'road'"),
        ("0,5,spray", "no time as non-spray"),
        ("0,5,", "line 2: label"),
    ],
)
def test_parser_rejects_invalid_rows(tmp_path, rows, expected_message):
    with pytest.raises(InputError, match=expected_message):
        parse_time_ranges(tmp_path, f"start,end,label\n{rows}")
