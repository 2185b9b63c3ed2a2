"""Rejection of ambiguous trial sheets, and the options that resolve them."""

import openpyxl
import pytest
import shapely
from typer.testing import CliRunner

from edge.common.errors import InputError
from ground.datasets.group_sheet import read_annotations
from ground.trials.layout import build_grid_plots
from ground.trials.leaf_nitrogen import read_leaf_nitrogen
from ground.trials.ratio_sheets import read_ratio_table
from ground.trials.sheet_reader import SheetOptions
from ground.trials.spad import read_spad
from sprayline.cli import app

PLOTS = build_grid_plots(shapely.box(15, 48, 15.001, 48.001), rotation_deg=0, shape=(2, 3), guard_plots=(0, 0))


def read_means(path, **options):
    readings = read_spad(path, PLOTS, False, SheetOptions(**options))
    return {plot.name: mean for plot, mean in readings.mean_by_plot.items()}


@pytest.mark.parametrize(
    "text",
    [
        "plot,SPAD (mean),SPAD (SD)\n1,30,2",
        "plot,SPAD (s.e.),SPAD mean\n1,2,30",
        "plot,SPAD (1),SPAD (2),SPAD mean\n1,29,31,30",
        "plot,spad\n-,(SPAD units)\n1,30",
        "plot,SPAD\uff08mean\uff09\n1,30",
        "Trial 7,Leaf\nplot,SPAD,SPAD\n1,29,31",
        ",1,2\nplot,SPAD,SPAD\n1,29,31",
        "plot,spad\n1,29\nplot,spad\n1,31",
        "plot,Leaf,Operator,Height,spad\n1,top,Ann,80,29\n1,ear,Jo,85,31",
        "plot,date,spad\n1,2026-06-10 09:00,29\n1,2026-06-10 09:01,31",
    ],
)
def test_only_replicates_are_averaged(tmp_path, text):
    (tmp_path / "s.csv").write_text(text, "utf-8")
    assert read_means(tmp_path / "s.csv") == {"1": 30}


@pytest.mark.parametrize(
    ("text", "expected_message", "options"),
    [
        ("plot,SPAD 2025,SPAD 2026\n1,30,50", "--column", {"headers_by_column": {"spad": ["spad 2025"]}}),
        ("plot,SPAD (V6),SPAD (R1)\n1,30,50", "--column", {"headers_by_column": {"spad": ["SPAD (V6)"]}}),
        ("plot,SPAD (T1),SPAD (T2)\n1,30,50", "--column", {"headers_by_column": {"spad": ["SPAD (T1)"]}}),
        ("plot,Chlorophyll (mg/g)\n1,30", "unit", {"headers_by_column": {"spad": ["Chlorophyll (mg/g)"]}}),
        ("plot,Wert,spad\n1,mean,30\n1,sd,3", "--where", {"values_by_header": {"wert": ["mean"]}}),
        ("plot,When,spad\n1,10 June,30\n1,24 June,50", "--where", {"values_by_header": {"when": ["10 June"]}}),
        ("plot,Sampling,spad\n1,1,30\n1,2,50", "--where", {"values_by_header": {"sampling": ["1"]}}),
        ("plot,Year,spad\n1,2025,30\n1,2026,50", "--where", {"values_by_header": {"year": ["2025"]}}),
        ("plot,t,spad\n1,1/6/26,30\n1,1/7/26,50", "--where", {"values_by_header": {"t": ["1/6/26"]}}),
        ("plot,row,col,spad\n5,1,1,29\n6,1,1,31", "line 3.*line 2", {"match_mode": "position"}),
        ("plot,Row,Range,spad\n6,1,1,30", "Range", {"headers_by_column": {"row": ["Range"], "column": ["Row"]}}),
    ],
)
def test_ambiguous_sheet_is_rejected_until_selected(tmp_path, text, expected_message, options):
    (tmp_path / "s.csv").write_text(text)
    with pytest.raises(InputError, match=expected_message):
        read_means(tmp_path / "s.csv")
    assert read_means(tmp_path / "s.csv", **options) == {"1": 30}


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        (",Mean,SD\nplot,SPAD,SPAD\n1,30,4", "'Mean', 'SD'"),
        (",June,,July,\nplot,SPAD 1,SPAD 2,SPAD 1,SPAD 2\n1,30,30,50,50", "'June', 'July'"),
        ("plot,spad\n1,30\n2,31\nplot,spad\n1,50\n2,51", "lines 2 and 5"),
        ("plot,spad\n10 June\n1,30\n2,31\n24 June\n1,50\n2,51", "lines 3 and 6"),
    ],
)
def test_adjacent_tables_are_not_averaged(tmp_path, text, expected_message):
    (tmp_path / "s.csv").write_text(text)
    with pytest.raises(InputError, match=expected_message):
        read_means(tmp_path / "s.csv")


@pytest.mark.parametrize(
    "text",
    [
        "plot,N g/kg\n1,8",
        "plot,Total N\n-,g/kg\n1,8",
        "plot,Total N,Unit\n1,8,g/kg",
        "plot,Total N\n1,0.8%",
        "plot;N (%)\n1;0,8 %",
    ],
)
def test_nitrogen_unit_is_read_wherever_it_is_stated(tmp_path, text):
    (tmp_path / "n.csv").write_text(text)
    assert list(read_leaf_nitrogen(tmp_path / "n.csv", PLOTS, SheetOptions()).mean_by_plot.values()) == [0.8]


def test_legacy_workbook_is_rejected_and_text_with_its_suffix_is_read(tmp_path):
    (tmp_path / "s.xls").write_text("plot\tspad\n1\t30")
    assert read_means(tmp_path / "s.xls") == {"1": 30}
    (tmp_path / "s.xls").write_bytes(b"\xd0\xcf\x11\xe0" + bytes(500))
    with pytest.raises(InputError, match="Save it as xlsx"):
        read_means(tmp_path / "s.xls")


def test_group_sheet_without_groups_is_rejected(tmp_path):
    (tmp_path / "g.csv").write_text("file,group\na,\nb,")
    with pytest.raises(InputError, match="no values"):
        read_annotations(tmp_path / "g.csv", ["a", "b"], print)


def test_several_matching_sheets_require_selection(tmp_path):
    workbook = openpyxl.Workbook()
    for row in (["SPAD", "Meter value"], ["Plot", "Number"]):
        workbook.active.append(row)
    for name, value in (("June", 30), ("July", 50)):
        sheet = workbook.create_sheet(name)
        sheet.append(["plot", "spad"])
        sheet.append([1, value])
    workbook.save(tmp_path / "s.xlsx")
    with pytest.raises(InputError, match="columns: 'June', 'July'"):
        read_means(tmp_path / "s.xlsx")
    assert read_means(tmp_path / "s.xlsx", sheet_name="july") == {"1": 50}


@pytest.mark.parametrize(
    ("header", "value", "number_format"),
    [("Ratio (%)", 0.31, "0%"), ("Ratio", 0.31, "0%"), ("Ratio", "31%", "@"), ("Ratio %", 31, '0"%"')],
)
def test_percent_cell_is_scaled_once(tmp_path, header, value, number_format):
    workbook = openpyxl.Workbook()
    workbook.active.append(["plot", header, "rate"])
    workbook.active.append([1, value, 60])
    workbook.active["B2"].number_format = number_format
    path = tmp_path / "r.xlsx"
    workbook.save(path)
    assert read_ratio_table(path, path, None, SheetOptions()).ratios == pytest.approx([0.31])


def test_treatment_codes_are_rejected_and_selected_column_is_printed(tmp_path):
    lines = [f"{index},{index // 2 + 1},{index // 2 * 60},{0.5 / (index + 1)}" for index in range(6)]
    (tmp_path / "r.csv").write_text("\n".join(["plot,Treatment,Nitrogen,ratio", *lines]))
    arguments = ["ratios", str(tmp_path / "r.csv")]
    with pytest.raises(InputError, match="'Treatment', 'Nitrogen'"):
        CliRunner().invoke(app, arguments, catch_exceptions=False)
    result = CliRunner().invoke(app, [*arguments, "--column", "rate=Nitrogen", "--match", "plot"])
    assert "rate from 'Nitrogen'" in result.stderr
    assert "\n120 " in result.stdout


def test_space_variants_name_one_group(tmp_path):
    (tmp_path / "g.csv").write_text("file,group\na,plot 1\nb,Plot\u00a01\nc,plot  1\u200b", "utf-8")
    assert set(read_annotations(tmp_path / "g.csv", ["a", "b", "c"], print).groups) == {"plot 1"}
