"""`sprayline ratios`: joining of the sheets, and the analysis output."""

import json
from xml.etree import ElementTree

import numpy as np
import pytest
from typer.testing import CliRunner

from edge.common.errors import InputError
from models.errors import ModelError
from models.statistics.nitrogen_curve import EstimateStatus
from models.statistics.sensor_calibration import fit_sensor_calibration
from sprayline.cli import app
from tests.support.nitrogen_response import NITROGEN_RATES_KG_HA, compute_true_ratio, make_noisy_ratios


def run_ratios(directory, ratio_sheet, nitrogen_sheet, *options):
    """Write the two sheets, run the command in this process, and return its standard output."""
    (directory / "plots.csv").write_text(ratio_sheet)
    (directory / "n.csv").write_text(nitrogen_sheet)
    arguments = ["ratios", directory / "plots.csv", "--nitrogen", directory / "n.csv", *options]
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def test_sheets_are_joined_and_unmeasured_plot_is_estimated(tmp_path):
    ratio_lines = [f"{index},{100 * ratio}" for index, ratio in enumerate(make_noisy_ratios(0))]
    ratio_sheet = "\n".join(["plot,Ratio (%)", *ratio_lines, f"unmeasured,{100 * compute_true_ratio(40)}", "blank,"])
    nitrogen_lines = [
        f"Plot {index:03};{rate:g};{0.46 + rate / 1000};{0.48 + rate / 1000}".replace(".", ",")
        for index, rate in enumerate(NITROGEN_RATES_KG_HA)
    ]
    nitrogen_sheet = "\n".join(["Plot;N rate (kg/ha);GS 1;GS 2", *reversed(nitrogen_lines)])

    analysis = json.loads(run_ratios(tmp_path, ratio_sheet, nitrogen_sheet, "--json"))
    assert [treatment["letters"] for treatment in analysis["anova"]["reading"]["rates"]] == list("dcba")
    *_, unmeasured_plot, blank_plot = analysis["plots"]
    assert unmeasured_plot["estimate"] == pytest.approx(0.51, abs=0.01)
    assert blank_plot["estimate"] is None

    stdout = run_ratios(tmp_path, ratio_sheet, nitrogen_sheet, "--out", tmp_path / "out.csv")
    assert f"R2 = {analysis['curve']['r2']:.3f}" in stdout
    assert (tmp_path / "out.csv").read_text().count(EstimateStatus.FLAT.value) >= 15


def write_sensor_sheets(readings):
    ratio_lines = [f"{index},{ratio}" for index, ratio in enumerate(make_noisy_ratios(0))]
    nitrogen_lines = [f"{index},{rate:g},{readings[index]}" for index, rate in enumerate(NITROGEN_RATES_KG_HA)]
    ratio_sheet = "\n".join(["plot,ratio", *ratio_lines, f"unmeasured,{compute_true_ratio(40)}"])
    return ratio_sheet, "\n".join(["plot,rate,reading", *nitrogen_lines])


def test_line_converts_estimated_reading_to_rate_and_both_fits_are_charted(tmp_path):
    sheets = write_sensor_sheets(0.4 + NITROGEN_RATES_KG_HA / 500)
    analysis = json.loads(run_ratios(tmp_path, *sheets, "--json"))
    assert [analysis["calibration"][key] for key in ("intercept", "slope", "r2")] == pytest.approx([-200, 500, 1])
    assert analysis["plots"][-1]["estimated_rate"] == pytest.approx(40, abs=5)

    for _ in range(2):
        options = ("--charts", tmp_path / "fits.svg", "--out", tmp_path / "out.csv", "--overwrite")
        assert "rate = -200 +500 reading" in run_ratios(tmp_path, *sheets, *options)
    assert (tmp_path / "out.csv").read_text("utf-8-sig").splitlines()[0] == "plot,ratio,estimate,note,estimated_rate"
    texts = {element.text for element in ElementTree.parse(tmp_path / "fits.svg").iter()}
    assert {"Line, R² = 1.000", f"Curve, R² = {analysis['curve']['r2']:.3f}"} <= texts


def test_line_gives_no_rate_without_trend_or_outside_its_range():
    readings = 0.4 + NITROGEN_RATES_KG_HA / 500
    assert fit_sensor_calibration(readings, NITROGEN_RATES_KG_HA).estimate_rate(0.9) is None
    assert fit_sensor_calibration(readings[::-1], NITROGEN_RATES_KG_HA).estimate_rate(0.5) is None
    assert fit_sensor_calibration(np.tile([0.4, 0.5, 0.6], 20), NITROGEN_RATES_KG_HA).estimate_rate(0.5) is None


@pytest.mark.parametrize(
    ("ratio_rows", "nitrogen_rows", "expected_message"),
    [
        ("1,0.1\n2,31", "1,0\n2,75", "up to 1"),
        ("1,0.1\n01,0.2", "1,0", "only once"),
        ("1,0.1\n2,0.2", "1,0\n1,75", "another rate"),
        ("1,0.1\n2,0.2", "A,0", "for no plot"),
        ("1,0.1\n2,0.2", "1,0\n2,75", "needs 6 plots"),
    ],
)
def test_invalid_sheets_are_rejected_with_cause(ratio_rows, nitrogen_rows, expected_message, tmp_path):
    with pytest.raises((InputError, ModelError), match=expected_message):
        run_ratios(tmp_path, f"plot,ratio\n{ratio_rows}", f"plot,rate\n{nitrogen_rows}")
