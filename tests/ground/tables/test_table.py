import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edge.common.errors import InputError
from ground.tables.table import read_table, write_csv

REQUIRED_COLUMNS = {"plot": ["parcel"], "rate": []}


def read_rates(tmp_path, text):
    (tmp_path / "t.csv").write_text(text, "utf-8", newline="")
    return [
        (row.get_text("plot"), row.get_number("rate")) for row in read_table(tmp_path / "t.csv", REQUIRED_COLUMNS).rows
    ]


@pytest.mark.parametrize(
    "text",
    [
        "plot,rate\nA,1.5\nB,1200\n",
        "\ufeffTrial 7, plot rates;\r\n\r\n RATE (L/ha) ;Parcel\r\n1,5;A\r\n;\r\n1.200;B\r\n",
        'plot\trate\rA\t1.5\rB\t"1,200"\r',
        "sep=|\nPlot|note|Rate [l/ha]\nA|x, y|1,5 L/ha\nPlot|note|Rate [l/ha]\nB||1\u00a0200,0",
    ],
)
def test_reader_accepts_separator_and_number_format_variants(tmp_path, text):
    assert read_rates(tmp_path, text) == [("A", 1.5), ("B", 1200)]


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ('plot,rate\n\nA,"1,200"\n', "line 3: rate is '1,200'. It could be"),
        ("plot;rate\nA;1.200\n", "line 2: rate is '1.200'. It could be"),
        ("plot,rate\nA,1,5\n", "line 2 has more cells"),
        ("plot,rate\nA,nan\n", "Give a number"),
        ("plot,rate\nA\n", "rate is ''"),
        ("plot,dose\nA,1\n", "needs the columns plot, rate"),
        ("plot,rate,Rate\nA,1,2\n", "more than one column for rate"),
        ("", "needs the columns"),
    ],
)
def test_reader_rejects_ambiguous_input_with_line_number(tmp_path, text, expected_message):
    with pytest.raises(InputError, match=expected_message):
        read_rates(tmp_path, text)


def test_reader_selects_sheet_with_required_columns(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Notes"])
    sheet = workbook.create_sheet()
    for row in (["Trial"], [], ["Plot", "Rate 1 (kg)", "Rate 2"], [101, 1.234, "2,5"]):
        sheet.append(row)
    workbook.save(tmp_path / "t.xlsx")
    table = read_table(tmp_path / "t.xlsx", REQUIRED_COLUMNS, numbered=["rate"])
    (row,) = table.rows
    assert (row.line_number, row.get_text("plot"), table.units["rate"]) == (4, "101", "kg")
    assert [row.parse_number("rate", cell, 0, 9) for cell in row.get_cells("rate")] == [1.234, 2.5]


@settings(max_examples=40, deadline=None)
@given(st.text('=+-@a1,;"\n', min_size=1).filter(lambda t: t == t.strip()), st.floats(-1e9, 1e9))
def test_writer_escapes_formulas_and_round_trips(tmp_path_factory, text, number):
    path = tmp_path_factory.mktemp("table") / "t.csv"
    write_csv(path, ["plot", "rate"], [(text, number)])
    assert not path.read_text().split("\n", 1)[1].removeprefix('"').startswith(("=", "@", "+a", "-a"))
    assert [(row.get_text("plot"), row.get_number("rate")) for row in read_table(path, REQUIRED_COLUMNS).rows] == [
        (text, number)
    ]
