"""Sets the pump's PWM from the ground speed and the target rate, and finds the nozzles that cannot achieve that rate.

One pump sets one pressure, so a boom takes the median of its nozzles' rates, or less if that would overdose one of
them. A rig with no pump has a constant flow. A flow factor is the flow in L/min that gives 1 L/ha.
"""

import math
from bisect import bisect_right
from collections.abc import Sequence
from statistics import median_low
from typing import NamedTuple

import numpy as np

from edge.config.rig import Rig
from edge.core.impact_point import ImpactPrediction
from edge.core.target_rate import TargetRates

L_MIN_PER_L_HA_M2_S = 60 / 10_000
MAX_TARGET_RATE_FRACTION = 0.95  # the highest target rate, as a fraction of the label's maximum
CLOSE_RATE_TOLERANCE = 0.1
REOPEN_RATE_TOLERANCE = 0.08  # the rate tolerance for a closed nozzle
MIN_PWM_CHANGE = 3
PUMP_SETTLING_TIME_CONSTANTS = 3  # time constants of the pump
EXTRA_LOOKAHEAD_S = 0.5
REOPEN_SPEED_RATIO = 1.05  # hysteresis at the dose ceiling that applies without a rate


class _FlowTable(NamedTuple):
    pwms: Sequence[float]
    flows_l_min: Sequence[float]


def _interpolate(x: float, xs: Sequence[float], ys: Sequence[float]) -> float:
    """Equivalent to `np.interp`, and faster for a scalar."""
    upper = bisect_right(xs, x)
    if not 0 < upper < len(xs):
        return ys[min(upper, len(xs) - 1)]
    lower = upper - 1
    return ys[lower] + (ys[upper] - ys[lower]) * (x - xs[lower]) / (xs[upper] - xs[lower])


def _compute_flow_factors(impact: ImpactPrediction, acceleration: complex, lookahead_s: float) -> list[float]:
    """A change of speed also changes the throw, so the impact point changes speed sooner than the aircraft."""
    velocity_change = acceleration * (lookahead_s + impact.throw_s)
    return [
        abs(velocity + velocity_change) * width_m * L_MIN_PER_L_HA_M2_S
        for velocity, width_m in zip(impact.velocities, impact.widths_m, strict=True)
    ]


class RateController:
    def __init__(self, rig: Rig, target_rates: TargetRates | None, has_job: bool) -> None:
        self._target_rates = target_rates
        self._pump = rig.valve.pump
        self._pump_delay_s = rig.pump.delay_s if rig.pump else 0.0
        self._close_delay_s = rig.nozzle.close_delay_s
        curves = [nozzle.flow_curve or ((0, 0.0),) for nozzle in rig.nozzles]
        self._flow_tables = [_FlowTable(*zip(*curve, strict=True)) for curve in curves]
        # With neither, the rig cannot fly: this is a replay that evaluates a model alone.
        self.limits_dose = has_job or rig.spray.boundary == "none"
        min_speed_m_s = rig.spray.min_speed_without_rate_m_s
        self._min_flow_factors = [min_speed_m_s * nozzle.swath_m * L_MIN_PER_L_HA_M2_S for nozzle in rig.nozzles]

        self.pump_pwm = 0  # off
        self._effective_pwm = float(self._pump.min_pwm if self._pump else 0)  # the pressure lags the command
        self.flows_l_min = self._compute_flows_l_min(self._effective_pwm)
        self._started_s = math.inf
        self._updated_s = math.inf
        self._target_l_ha = median_low(target_rates.dose.rates_l_ha) if target_rates else 0.0
        self._is_rate_achievable = [True] * len(curves)

    @property
    def flow_headroom(self) -> float:
        """The fraction by which the flow could rise before the dose passed the label's maximum."""
        return self._target_rates.dose.max_l_ha / self._target_l_ha - 1 if self._target_rates else math.inf

    def stop_pump(self) -> None:
        self.pump_pwm = 0
        self._started_s = math.inf
        self._updated_s = math.inf

    def is_pump_ready(self, now_s: float) -> bool:
        return not self._pump or now_s - self._started_s >= PUMP_SETTLING_TIME_CONSTANTS * self._pump_delay_s

    def update_pump(self, impact: ImpactPrediction, acceleration: complex) -> list[bool]:
        """Set `pump_pwm`, and return for each nozzle whether it achieves the target rate."""
        self._update_pressure(impact.at_s)
        if self._target_rates is None:
            self.pump_pwm = self._pump.min_pwm if self._pump else 0
            self._apply_dose_ceiling(impact, acceleration)
            return self._is_rate_achievable
        max_l_ha = self._target_rates.dose.max_l_ha
        upcoming_l_ha = self._find_upcoming_rate(self._target_rates, impact)
        self._target_l_ha = min(upcoming_l_ha or self._target_l_ha, MAX_TARGET_RATE_FRACTION * max_l_ha)
        flow_factors = _compute_flow_factors(impact, acceleration, self._pump_delay_s)
        self._select_pwm(flow_factors)
        # Liquid runs on for the close delay, so the label's maximum is checked at the speed predicted for then.
        closing_factors = _compute_flow_factors(impact, acceleration, self._close_delay_s)
        for index, settled_flow in enumerate(self._compute_flows_l_min(self.pump_pwm)):
            target_flow = self._target_l_ha * flow_factors[index]
            tolerance = CLOSE_RATE_TOLERANCE if self._is_rate_achievable[index] else REOPEN_RATE_TOLERANCE
            self._is_rate_achievable[index] = (
                self.flows_l_min[index] <= max_l_ha * closing_factors[index]
                and settled_flow <= max_l_ha * flow_factors[index]
                and abs(settled_flow - target_flow) <= tolerance * target_flow
            )
        return self._is_rate_achievable

    def _select_pwm(self, flow_factors: list[float]) -> None:
        if not self._pump:
            return
        required_pwms = [
            _interpolate(self._target_l_ha * factor, table.flows_l_min, table.pwms)
            for factor, table in zip(flow_factors, self._flow_tables, strict=True)
        ]
        pwm = min(max(round(median_low(required_pwms)), self._pump.min_pwm), self._pump.max_pwm)
        if abs(pwm - self.pump_pwm) >= MIN_PWM_CHANGE:
            self.pump_pwm = pwm

    def _compute_flows_l_min(self, pwm: float) -> list[float]:
        return [_interpolate(pwm, table.pwms, table.flows_l_min) for table in self._flow_tables]

    def _apply_dose_ceiling(self, impact: ImpactPrediction, acceleration: complex) -> None:
        """At a constant flow, the dose is inversely proportional to the area that a nozzle covers per second."""
        if not self.limits_dose:
            return
        current_factors = _compute_flow_factors(impact, 0j, 0)
        closing_factors = _compute_flow_factors(impact, acceleration, self._close_delay_s)
        for index, minimum in enumerate(self._min_flow_factors):
            threshold = minimum if self._is_rate_achievable[index] else minimum * REOPEN_SPEED_RATIO
            self._is_rate_achievable[index] = (
                current_factors[index] >= threshold and closing_factors[index] >= threshold
            )

    def _update_pressure(self, now_s: float) -> None:
        """The pressure follows the command with a first-order lag of `pump.delay_s`."""
        if self._pump and self.pump_pwm and now_s > self._updated_s:
            response_fraction = -math.expm1((self._updated_s - now_s) / self._pump_delay_s)
            self._effective_pwm += (self.pump_pwm - self._effective_pwm) * response_fraction
            self.flows_l_min = self._compute_flows_l_min(self._effective_pwm)
        self._started_s = min(self._started_s, now_s)
        self._updated_s = now_s

    def _find_upcoming_rate(self, target_rates: TargetRates, impact: ImpactPrediction) -> float:
        """Return the nearest non-zero rate ahead in L/ha, so that the pressure is right on reaching it; or 0."""
        lookaheads_s = np.array([[self._pump_delay_s], [self._pump_delay_s + EXTRA_LOOKAHEAD_S]])
        positions = np.array(impact.positions) + lookaheads_s * np.array(impact.velocities)
        for nozzle_rates_l_ha in target_rates.sample_rates_l_ha(positions).tolist():
            rates_l_ha = [rate for rate in nozzle_rates_l_ha if rate]
            if rates_l_ha:
                return float(min(median_low(rates_l_ha), min(rates_l_ha) * (1 + REOPEN_RATE_TOLERANCE)))
        return 0.0
