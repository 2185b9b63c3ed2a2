"""`sprayline ratios`: statistics of a trial's purple-leaf ratios against nitrogen."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from sprayline import sheet_options
from sprayline.console import print_message, print_table
from sprayline.options import JsonOption, OverwriteOption

if TYPE_CHECKING:
    from ground.trials.ratio_analysis import CurveSummary, PlotEstimate
    from models.statistics.anova import AnovaResult


def run_ratios(
    plots: Annotated[
        Path, Argument(help="The plots.csv of `sprayline predict`, or any sheet with the columns plot and ratio.")
    ],
    nitrogen: Annotated[
        Path | None,
        Option(metavar="SHEET", help="Sheet of each plot's nitrogen rate, reading or both, if PLOTS lacks them."),
    ] = None,
    sheet: sheet_options.SheetOption = None,
    column: sheet_options.ColumnOption = None,
    where: sheet_options.WhereOption = None,
    match: sheet_options.MatchOption = None,
    nitrogen_sheet: Annotated[
        str | None, Option(metavar="NAME", help="Sheet of nitrogen values to read, if several in the workbook match.")
    ] = None,
    out: Annotated[Path | None, Option(help="CSV file to write each plot's nitrogen estimate to.")] = None,
    charts: Annotated[Path | None, Option(help="SVG file to draw the plots and the fitted lines in.")] = None,
    overwrite: OverwriteOption = False,
    as_json: JsonOption = False,
) -> None:
    """Relate a trial's purple-leaf ratios to nitrogen: ANOVA, least significant difference and fitted lines."""
    from edge.common.errors import InputError
    from edge.common.output_files import staged_output_file, validate_output_file
    from ground.geo.map_files import format_names
    from ground.trials.ratio_analysis import analyse_ratios, write_estimates
    from ground.trials.ratio_sheets import read_ratio_table
    from ground.trials.sheet_reader import SheetOptions, parse_assignments

    for output_path in filter(None, (out, charts)):
        validate_output_file(output_path, overwrite)
    if charts and (charts.suffix.lower() != ".svg" or charts == out):
        raise InputError(f"--charts is {charts}. Pass a file of its own, whose name ends in .svg.")
    options = SheetOptions(
        sheet_name=nitrogen_sheet or (None if nitrogen else sheet),
        sheet_option="--nitrogen-sheet",
        headers_by_column=parse_assignments("--column", column),
        values_by_header=parse_assignments("--where", where),
        match_mode=match.value if match else None,
    )
    table = read_ratio_table(plots, nitrogen or plots, sheet, options)
    for source in table.sources:
        print_message(f"Read {source}.")
    analysis, warnings = analyse_ratios(table)
    for warning in warnings:
        print_message(f"Warning: {warning}")
    if table.unmatched_names:
        print_message(f"Warning: {nitrogen} names plots that {plots} lacks: {format_names(table.unmatched_names)}.")
    if charts:
        from ground.trials.ratio_charts import write_ratio_charts

        with staged_output_file(charts, overwrite) as staged_path:
            write_ratio_charts(staged_path, table, analysis)
    if out and analysis["plots"]:
        with staged_output_file(out, overwrite) as staged_path:
            write_estimates(staged_path, analysis["plots"])
    if as_json:
        print(json.dumps(analysis))
        return
    for variable, anova in analysis["anova"].items():
        _print_anova(variable, anova)
    if analysis["calibration"]:
        line = "rate = {intercept:.4g} {slope:+.4g} reading, R2 = {r2:.3f} on {plots} plots, p = {p:.2g}"
        print(line.format(**analysis["calibration"]))
    if analysis["curve"]:
        _print_curve(analysis["curve"], analysis["plots"])


def _print_anova(variable: str, anova: "AnovaResult") -> None:
    between_dof, within_dof = anova["freedom"]
    print(f"ANOVA of the {variable}: F({between_dof}, {within_dof}) = {anova['f']:.4g}, p = {anova['p']:.2g}")
    rows = [("N rate", "plots", "min", "max", "mean", "CV", "LSD")]
    for treatment in anova["rates"]:
        row = (
            f"{treatment['rate']:g}",
            str(treatment["plots"]),
            f"{treatment['min']:.3f}",
            f"{treatment['max']:.3f}",
            f"{treatment['mean']:.3f}",
            _format_optional(treatment["cv"], ".1%"),
            treatment["letters"],
        )
        rows.append(row)
    print_table(rows)
    print()


def _print_curve(curve: "CurveSummary", estimates: "list[PlotEstimate]") -> None:
    print(
        "ratio = {floor:.3g} + {height:.3g} exp(-{decay:.3g} ({against} - {least_nitrogen:g})), "
        "R2 = {r2:.3f} on {plots} plots, p = {p:.2g}".format(**curve)
    )
    rate_headings = ["estimated rate"] if "estimated_rate" in estimates[0] else []
    rows = [("plot", "ratio", f"estimated {curve['against']}", *rate_headings, "")]
    for estimate in estimates:
        ratio = _format_optional(estimate["ratio"], ".4g")
        nitrogen = _format_optional(estimate["estimate"], ".4g")
        rates = [_format_optional(estimate["estimated_rate"], ".0f")] if rate_headings else []
        rows.append((estimate["plot"], ratio, nitrogen, *rates, estimate["note"]))
    print_table(rows)


def _format_optional(value: float | None, format_spec: str) -> str:
    return "-" if value is None else format(value, format_spec)
