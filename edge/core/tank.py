"""The tank's level, and whether the flow meter agrees with the commanded volume."""

import math
from dataclasses import dataclass

from edge.config.rig import TankSettings
from edge.core.reasons import Reason
from firmware_bridge.events import FlowMeterReading

NO_FLOW_TIMEOUT_S = 0.7
NO_FLOW_MIN_VOLUME_L = 0.01
COMPARISON_WINDOW_S = 3.0  # of spraying
METER_LAG_S = 0.15
METER_RESOLUTION_L = 0.002
LEAK_THRESHOLD_L = 0.05


@dataclass(slots=True)
class _VolumeAccumulator:
    volume_l: float = 0.0
    duration_s: float = 0.0

    def add_volume(self, volume_l: float, duration_s: float) -> None:
        self.volume_l += volume_l
        self.duration_s += duration_s


class Tank:
    """A fault is latched until the pilot turns the enable switch off. Without `settings`, only volumes are counted."""

    def __init__(self, settings: TankSettings | None) -> None:
        self._settings = settings
        self.is_metered = bool(settings and settings.meter)
        self.level_l = math.nan  # unknown until it is stated
        self.commanded_l = 0.0
        self.measured_l = 0.0
        self.fault: Reason | None = None
        self.dry_from_s = math.inf  # when the flow stopped, during a Reason.NO_FLOW fault
        self.last_reading = FlowMeterReading(-math.inf, math.nan)
        self._flow_headroom = math.inf
        self._last_flow_s = -math.inf
        self._unmetered = _VolumeAccumulator()  # commanded since the meter last counted
        self._window_commanded = _VolumeAccumulator()
        self._window_measured_l = 0.0

    @property
    def is_level_known(self) -> bool:
        return self._settings is None or math.isfinite(self.level_l)

    @property
    def has_liquid(self) -> bool:
        return self._settings is None or self.level_l > self._settings.reserve_l

    def set_level(self, level_l: float) -> None:
        """`level_l` is infinity for a full tank, and NaN for an unknown level."""
        if self._settings:
            self.level_l = min(level_l, self._settings.capacity_l)

    def set_flow_headroom(self, fraction: float) -> None:
        """Set the fraction by which the flow may exceed its command before the dose passes the label's maximum."""
        self._flow_headroom = fraction

    def add_commanded_volume(self, volume_l: float, duration_s: float) -> None:
        self.commanded_l += volume_l
        if self.is_metered:
            self._window_commanded.add_volume(volume_l, duration_s)
            self._unmetered.add_volume(volume_l, duration_s)
        else:
            self.level_l -= volume_l

    def add_uncommanded_volume(self, volume_l: float) -> None:
        if not self.is_metered:
            self.level_l -= volume_l

    def handle_meter_reading(self, reading: FlowMeterReading, is_armed: bool) -> None:
        volume_l = reading.total_l - self.last_reading.total_l
        self.last_reading = reading
        if not volume_l >= 0:  # the first reading, or the autopilot has reset its counter
            self._reset_window()
            volume_l = 0
        self.level_l -= volume_l
        if volume_l or not self._unmetered.duration_s:
            self._last_flow_s = reading.at_s
            self._unmetered = _VolumeAccumulator()
        if is_armed:  # on the ground, priming and filling also turn the meter
            self.measured_l += volume_l
            self._window_measured_l += volume_l
            self._check_flow()

    def acknowledge_fault(self) -> None:
        if self.fault:
            self.fault = None
            self.dry_from_s = math.inf
            self._unmetered = _VolumeAccumulator()
            self._reset_window()

    def _check_flow(self) -> None:
        assert self._settings
        commanded = self._window_commanded
        excess_l = self._window_measured_l - commanded.volume_l
        tolerance = self._settings.mismatch
        if excess_l > 0:
            tolerance = min(tolerance, self._flow_headroom)
        tolerance_l = commanded.volume_l * (tolerance + METER_LAG_S / max(commanded.duration_s, METER_LAG_S))
        if self._unmetered.duration_s > NO_FLOW_TIMEOUT_S and self._unmetered.volume_l > NO_FLOW_MIN_VOLUME_L:
            self.fault = Reason.NO_FLOW
            self.dry_from_s = self._last_flow_s
        elif excess_l > tolerance_l + LEAK_THRESHOLD_L:
            self.fault = self.fault or Reason.FLOW_MISMATCH
        elif commanded.duration_s >= COMPARISON_WINDOW_S and not self._unmetered.duration_s:
            if abs(excess_l) > tolerance_l + METER_RESOLUTION_L:
                self.fault = self.fault or Reason.FLOW_MISMATCH
            self._reset_window()

    def _reset_window(self) -> None:
        self._window_commanded = _VolumeAccumulator()
        self._window_measured_l = 0.0
