"""`calibrate nozzle`: the flow from a catch test, and the valve delays from the edges of the wetted ground."""

from collections.abc import Mapping
from pathlib import Path
from typing import Literal, NamedTuple, cast

import numpy as np

from calibration.solvers.nozzle import DelayFit, FlowFit, fit_delay, fit_flow
from edge.common.errors import InputError
from edge.config.rig import Rig
from ground.rig_setup.charts import CHART_WIDTH_PX, ChartSeries, render_chart
from ground.rig_setup.result import CalibrationResult
from ground.tables.table import Table, TableRow, read_table

MAX_RELATIVE_SPREAD = 0.1
MIN_SPEED_RANGE_M_S = 0.5
MAX_DELAY_S = 2
MAX_DELAY_DEVIATION_S = 0.03
MAX_ROW_COUNT = 10_000
# Column names, each with its accepted aliases.
NOZZLE_COLUMNS = {"nozzle": ["nozzle number", "nozzle no", "section"]}
DURATION_COLUMNS = {"seconds": ["time_s", "duration_s", "time", "duration", "s"]}
PWM_COLUMNS = {"pump_pwm": ["pwm", "pump"]}
QUANTITY_COLUMNS = {
    "millilitres": ["milliliters", "ml", "volume_ml", "caught_ml", "volume"],
    "grams": ["g", "mass_g", "weight_g", "caught_g", "mass", "weight"],
}
EDGE_COLUMNS = {
    "speed_m_s": ["speed"],
    "start_m": ["start", "start_offset_m", "open_offset_m"],
    "end_m": ["end", "end_offset_m", "close_offset_m"],
    "flown_open_delay_s": ["open_delay_s", "flown open delay"],
    "flown_close_delay_s": ["close_delay_s", "flown close delay"],
}
# The factor from a unit in a column's heading to the unit in the column's name, which is the default.
TIME_UNIT_FACTORS = {"s": 1, "sec": 1, "ms": 1e-3, "min": 60}
LENGTH_UNIT_FACTORS = {"m": 1, "cm": 0.01, "mm": 1e-3}
UNIT_FACTORS: Mapping[str, Mapping[str, float]] = {
    "millilitres": {"ml": 1, "l": 1000},
    "grams": {"g": 1, "kg": 1000},
    "speed_m_s": {"m/s": 1, "km/h": 1 / 3.6},
    **dict.fromkeys(("start_m", "end_m"), LENGTH_UNIT_FACTORS),
    **dict.fromkeys(("seconds", "flown_open_delay_s", "flown_close_delay_s"), TIME_UNIT_FACTORS),
}


class _NozzleGroup(NamedTuple):
    label: str
    nozzle_indices: list[int]  # the rig's nozzles to which `rows` apply
    rows: list[TableRow]


def calibrate_from_tables(
    catch_path: Path | None, edges_path: Path | None, density_kg_l: float, rig: Rig
) -> CalibrationResult:
    result = CalibrationResult({}, {}, [], np.zeros((0, CHART_WIDTH_PX, 3), np.uint8))
    if catch_path:
        table = read_table(catch_path, DURATION_COLUMNS, {**QUANTITY_COLUMNS, **PWM_COLUMNS, **NOZZLE_COLUMNS})
        _add_flow(result, table, density_kg_l, rig)
        result.messages.append(f"Read {table.format_source()}.")
    if edges_path:
        table = read_table(edges_path, EDGE_COLUMNS, NOZZLE_COLUMNS)
        _add_delay(result, table, "open", "start_m", rig)
        _add_delay(result, table, "close", "end_m", rig)
        result.messages.append(f"Read {table.format_source()}.")
    return result


def _add_flow(result: CalibrationResult, table: Table, density_kg_l: float, rig: Rig) -> None:
    quantity_column = next((name for name in QUANTITY_COLUMNS if name in table.columns), None)
    if quantity_column is None:
        raise InputError(f"{table.path} needs a column of millilitres or of grams. Add it.")
    has_pwm = "pump_pwm" in table.columns
    if rig.pump and not has_pwm:
        raise InputError(f"The rig has a pump, so {table.path} needs a pump_pwm column. Add it.")
    quantity_per_litre = 1000 * (density_kg_l if quantity_column == "grams" else 1)
    all_series = []
    relative_errors = []
    for label, nozzle_indices, rows in _group_rows_by_nozzle(table, rig):
        pwm = np.array([round(row.get_number("pump_pwm", 800, 2200)) if has_pwm else 0 for row in rows])
        durations_s = _read_column(rows, "seconds", 1, 3600)
        volumes_l = _read_column(rows, quantity_column, 0, 1e6) / quantity_per_litre
        is_pumping = pwm >= pwm[volumes_l > 0].min(initial=9999)  # a pump stalls at its lowest settings
        fit = _fit_valid_flow(
            pwm[is_pumping], durations_s[is_pumping], volumes_l[is_pumping], f"{table.path}, {label}", bool(rig.pump)
        )
        curve = np.column_stack([fit.pwm, fit.litres_per_minute])
        flow_setting: float | list[list[float]]
        if rig.pump:
            flow_setting = [[int(pwm_level), float(f"{flow_l_min:.4g}")] for pwm_level, flow_l_min in curve]
        else:
            flow_setting = round(curve[0, 1].item(), 4)
        for index in nozzle_indices:
            result.settings["nozzles", index, "flow_l_min"] = flow_setting
        result.messages.append(
            f"The flow of {label} is from {is_pumping.sum()} catches, with standard error {fit.relative_error:.1%}."
        )
        all_series.append(ChartSeries(label, np.column_stack([pwm, 60 * volumes_l / durations_s]), curve))
        relative_errors.append(fit.relative_error)
    result.deviations["flow_sd_percent"] = 100 * max(relative_errors)
    result.image = np.vstack([result.image, render_chart("Flow, L/min", "pump PWM", all_series)])


def _fit_valid_flow(
    pwm: np.ndarray, durations_s: np.ndarray, volumes_l: np.ndarray, error_prefix: str, has_pump: bool
) -> FlowFit:
    if not (len(volumes_l) and volumes_l.all()):
        raise InputError(f"{error_prefix}: nothing was caught where liquid should flow. Prime the line, and repeat it.")
    fit = fit_flow(pwm, durations_s, volumes_l)
    if fit.relative_spread > MAX_RELATIVE_SPREAD:
        raise InputError(
            f"{error_prefix}: repeats differ by {fit.relative_spread:.0%}. Check for a typing error or air in the line."
        )
    if has_pump and len(fit.pwm) == 1:
        raise InputError(f"{error_prefix}: a pump's curve needs two or more PWM values. Add catches at another.")
    if not has_pump and len(fit.pwm) > 1:
        raise InputError(f"{error_prefix}: there are several PWM values, but the rig has no pump. Add a pump section.")
    non_rising_indices = np.flatnonzero(np.diff(fit.litres_per_minute) <= 0)
    if len(non_rising_indices):
        low_pwm = fit.pwm[non_rising_indices[0]]
        high_pwm = fit.pwm[non_rising_indices[0] + 1]
        raise InputError(
            f"{error_prefix}: the flow does not rise from PWM {low_pwm} to {high_pwm}. Repeat both, or omit {high_pwm}."
        )
    return fit


def _add_delay(
    result: CalibrationResult, table: Table, action: Literal["open", "close"], offset_column: str, rig: Rig
) -> None:
    all_series = []
    deviations_s = []
    for label, nozzle_indices, rows in _group_rows_by_nozzle(table, rig):
        error_prefix = f"{table.path}, {label}"
        speeds_m_s = _read_column(rows, "speed_m_s", 0.1, 30)
        if np.ptp(speeds_m_s) < MIN_SPEED_RANGE_M_S:
            raise InputError(f"{error_prefix}: the passes are all at one speed. Add some at twice or half of it.")
        offsets_m = _read_column(rows, offset_column, -30, 30)
        lead_times_s = _read_column(rows, f"flown_{action}_delay_s", 0, MAX_DELAY_S)
        lags_m = offsets_m + speeds_m_s * lead_times_s
        fit = fit_delay(speeds_m_s, lags_m)
        summary = f"the {action} delay is {fit.delay_s:.3f} s (standard deviation {fit.deviation_s:.3f} s)"
        _validate_delay(fit, f"{error_prefix}: {summary}")
        for index in nozzle_indices:
            result.settings["nozzles", index, f"{action}_delay_s"] = round(max(fit.delay_s, 0.0), 3)
        result.messages.append(f"For {label}, {summary}. The edge's offset at zero speed is {fit.intercept_m:+.2f} m.")
        line_speeds_m_s = np.array([0, speeds_m_s.max()])
        line = np.column_stack([line_speeds_m_s, fit.intercept_m + fit.delay_s * line_speeds_m_s])
        all_series.append(ChartSeries(label, np.column_stack([speeds_m_s, lags_m]), line))
        deviations_s.append(fit.deviation_s)
    result.deviations[f"{action}_delay_sd_s"] = max(deviations_s)
    title = f"Distance from the {action} command to the edge of the wetted ground, m"
    result.image = np.vstack([result.image, render_chart(title, "speed, m/s", all_series)])


def _validate_delay(fit: DelayFit, error_prefix: str) -> None:
    if fit.deviation_s > MAX_DELAY_DEVIATION_S:
        raise InputError(f"{error_prefix}, which is too imprecise. Add passes, over a wider range of speeds.")
    if not -2 * fit.deviation_s <= fit.delay_s <= MAX_DELAY_S:
        raise InputError(
            f"{error_prefix}, which is outside 0 to {MAX_DELAY_S} s. Enter an edge beyond its marker as positive."
        )


def _group_rows_by_nozzle(table: Table, rig: Rig) -> list[_NozzleGroup]:
    """Without a nozzle column, all rows form one group that applies to every nozzle."""
    if not 0 < len(table.rows) <= MAX_ROW_COUNT:
        raise InputError(f"{table.path} has {len(table.rows)} rows below its header. It needs 1 to {MAX_ROW_COUNT}.")
    nozzle_count = len(rig.nozzles)
    if "nozzle" not in table.columns:
        label = "each nozzle" if nozzle_count > 1 else "the nozzle"
        return [_NozzleGroup(label, list(range(nozzle_count)), table.rows)]
    rows_by_number: dict[int, list[TableRow]] = {}
    for row in table.rows:
        number = row.get_number("nozzle", 1, nozzle_count)
        if not number.is_integer():
            raise row.build_error("nozzle", "Enter the nozzle's index in the rig's list, starting at 1.")
        rows_by_number.setdefault(int(number), []).append(row)
    return [_NozzleGroup(f"nozzle {number}", [number - 1], rows_by_number[number]) for number in sorted(rows_by_number)]


def _read_column(rows: list[TableRow], name: str, minimum: float, maximum: float) -> np.ndarray:
    """Convert the column to the unit in `name`, which is also the unit of `minimum` and `maximum`."""
    table = rows[0].table
    unit = table.units[name]
    if unit and unit not in UNIT_FACTORS[name]:
        raise InputError(f"{table.path} gives {name} in {unit[:20]!r}. Use {' or '.join(UNIT_FACTORS[name])}.")
    factor = UNIT_FACTORS[name].get(unit, 1)
    return cast(
        np.ndarray, factor * np.array([row.get_number(name, minimum / factor, maximum / factor) for row in rows])
    )
