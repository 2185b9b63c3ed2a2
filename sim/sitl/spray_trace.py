"""A record of the simulator's true states and outputs, and the liquid that they would have released."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from calibration.geometry.geodesy import LocalFrame
from edge.config.rig import Rig
from sim.scenarios.deposition import SprayParcel
from sim.scenarios.sortie import SimulatedEnvironment
from sim.sitl.ground_station import GroundStation
from sim.world.autopilot.autopilot import STEP_S
from sim.world.autopilot.outputs import SERVO_COUNT, AutopilotOutputs
from sim.world.vehicle import VehicleState


class TraceSample(NamedTuple):
    at_s: float
    state: VehicleState
    pwm: list[int]
    relay_mask: int


class SprayTrace:
    """Positions are in metres from `origin`. Create it on the ground, whose altitude is that of the first sample."""

    def __init__(self, station: GroundStation, origin: LocalFrame) -> None:
        self._station = station
        self._origin = origin
        self._ground_altitude_m = station.latest_messages["SIM_STATE"].alt
        self.samples: list[TraceSample] = []
        station.sim_state_callbacks.append(self._add_sample)

    def _add_sample(self, at_s: float, message: Any) -> None:
        position = self._origin.to_position(message.lat_int / 1e7, message.lon_int / 1e7)
        state = VehicleState(
            north_m=position.real,
            east_m=position.imag,
            height_m=message.alt - self._ground_altitude_m,
            angles_rad=(message.roll, message.pitch, message.yaw),
            velocity_m_s=(message.vn, message.ve, message.vd),
        )
        servo_report = self._station.latest_messages.get("SERVO_OUTPUT_RAW")
        relay_report = self._station.latest_messages.get("RELAY_STATUS")
        pwm = [getattr(servo_report, f"servo{servo}_raw", 0) for servo in range(1, SERVO_COUNT + 1)]
        self.samples.append(TraceSample(at_s, state, pwm, relay_report.on if relay_report else 0))

    def simulate_spray(self, rig: Rig) -> SimulatedEnvironment:
        """Play the samples through the hydraulics model, in still air and with a tank that never runs dry."""
        samples = list(self.samples)
        world = SimulatedEnvironment(rig, 0j, 0, 0)
        world.wind_history_m_s = [0j]
        world.hydraulics.level_l = np.inf
        outputs = AutopilotOutputs({})
        times_s = np.array([sample.at_s for sample in samples])
        step_times_s = np.arange(times_s[0], times_s[-1], STEP_S)
        for now_s, index in zip(
            step_times_s.tolist(), np.searchsorted(times_s, step_times_s, "right") - 1, strict=True
        ):
            at_s, state, outputs.pwm, outputs.relay_mask = samples[index]
            volumes_l = world.hydraulics.advance_time(now_s, STEP_S, outputs)
            if volumes_l is not None:
                position = complex(state.north_m, state.east_m) + complex(*state.velocity_m_s[:2]) * (now_s - at_s)
                moved_state = replace(state, north_m=position.real, east_m=position.imag)
                world.parcels.append(SprayParcel(0, moved_state, volumes_l))
        return world
