"""A physical model of the valves, pump, tank and flow meter, driven by the autopilot's outputs."""

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from edge.config.rig import Rig
from firmware_bridge.driver import ValveDriver
from firmware_bridge.valve import Valve
from sim.world.autopilot.outputs import AutopilotOutputs

ML_PER_PULSE = 0.5
DEFAULT_FLOW_CURVE = ((0, 1.0),)  # 1 L/min, for a nozzle whose flow is not given


class FlowTransition(NamedTuple):
    at_s: float
    is_flowing: bool


def is_valve_energised(valve: Valve, outputs: AutopilotOutputs) -> bool:
    """Whether the autopilot's output energises `valve`."""
    if valve.driver == ValveDriver.RELAY:
        return outputs.is_relay_on(valve.relay - 1)
    return outputs.pwm[valve.servo - 1] == valve.open_pwm and not outputs.safety_engaged


class HydraulicsModel:
    """The optional arguments scale the flow of every nozzle, and add to the delays of every valve."""

    def __init__(self, rig: Rig, flow_scale: float = 1.0, extra_delay_s: float = 0.0) -> None:
        self._rig = rig
        self._valve = rig.valve
        self.flow_scale = flow_scale
        self._extra_delay_s = extra_delay_s
        self.level_l = rig.tank.capacity_l if rig.tank else math.inf
        self.dispensed_l = 0.0
        nozzle_count = len(rig.nozzles)
        self._is_energised = [False] * nozzle_count
        self._is_flowing = [False] * nozzle_count
        self._transitions: list[deque[FlowTransition]] = [deque() for _ in rig.nozzles]
        # For each nozzle, an array of shape (2, points): PWM, and L/min.
        self._flow_curves = [np.array(nozzle.flow_curve or DEFAULT_FLOW_CURVE).T for nozzle in rig.nozzles]
        self._pump_pwm = -1
        self._steady_flows_l_min = np.zeros(nozzle_count)
        self._available_flows_l_min = np.zeros(nozzle_count)  # at the present pressure, if the nozzle is open

    @property
    def meter_ml(self) -> int:
        return int(self.dispensed_l * 1e3 // ML_PER_PULSE * ML_PER_PULSE)

    def advance_time(self, now_s: float, step_s: float, outputs: AutopilotOutputs) -> np.ndarray | None:
        """Return the litres that leave each nozzle in this step, or None if there is no flow."""
        self._update_pressure(step_s, outputs)
        self._update_valves(now_s, step_s, outputs)
        if self.level_l <= 0 or not any(self._is_flowing):
            return None
        volumes_l = self._available_flows_l_min * self._is_flowing * (self.flow_scale * step_s / 60)
        total_l = float(volumes_l.sum())
        self.level_l -= total_l
        self.dispensed_l += total_l
        return np.asarray(volumes_l)

    def _update_valves(self, now_s: float, step_s: float, outputs: AutopilotOutputs) -> None:
        """Flow follows each output after the nozzle's delay. A transition cancels any that would come later."""
        sections = self._valve.sections
        is_master_open = is_valve_energised(self._valve, outputs)
        for index, nozzle in enumerate(self._rig.nozzles):
            is_energised = is_master_open and (not sections or is_valve_energised(sections[index], outputs))
            transitions = self._transitions[index]
            if is_energised != self._is_energised[index]:
                self._is_energised[index] = is_energised
                delay_s = nozzle.open_delay_s if is_energised else nozzle.close_delay_s
                transition_s = now_s + self._extra_delay_s + delay_s - step_s / 2
                while transitions and transitions[-1].at_s >= transition_s:
                    transitions.pop()
                transitions.append(FlowTransition(transition_s, is_energised))
            while transitions and transitions[0].at_s <= now_s:
                self._is_flowing[index] = transitions.popleft().is_flowing

    def _update_pressure(self, step_s: float, outputs: AutopilotOutputs) -> None:
        """The flow approaches its steady value with the pump's time constant, or at once if there is no pump."""
        pump = self._rig.pump
        pwm = outputs.pwm[pump.servo - 1] if pump else 0
        if pwm != self._pump_pwm:
            self._pump_pwm = pwm
            is_running = pump is None or pwm > pump.off_pwm
            flows_l_min = [np.interp(pwm, *curve) if is_running else 0.0 for curve in self._flow_curves]
            self._steady_flows_l_min = np.array(flows_l_min)
        gain = step_s / pump.delay_s if pump else 1
        self._available_flows_l_min += (self._steady_flows_l_min - self._available_flows_l_min) * gain
