"""One flight of a job, faster than real time: the real core and journal, with noisy sensors and simulated hydraulics.

The aircraft holds its estimated position on the lane, so the estimation error displaces the liquid, not the track that
the core receives. The camera always works, and every frame is classified as crop.
"""

import math
import random
from collections.abc import Callable, Iterator
from dataclasses import replace
from time import thread_time

from calibration.geometry.position import VelocityNE
from edge.config.rig import Rig
from edge.core.events import Decision, Event, Frame, FrameClassification, PreflightStatus, TankRefilled
from edge.core.perception_spec import PerceptionSpec
from edge.core.step import Core
from edge.job.coverage_store import CoverageStore
from edge.recording.schema import ControlStep
from firmware_bridge import events as ev
from firmware_bridge.mission import MissionCommand, is_transit_leg
from sim.replay.playback import RUNTIME_HEALTH_CHECKS
from sim.scenarios.deposition import SprayParcel
from sim.world.autopilot.autopilot import HOME, STEP_S
from sim.world.autopilot.hydraulics import HydraulicsModel, is_valve_energised
from sim.world.autopilot.navigator import RETURN, WAYPOINT, Navigator
from sim.world.autopilot.outputs import AutopilotOutputs, create_output_parameters
from sim.world.vehicle import Vehicle

PERCEPTION_SPEC = PerceptionSpec("paper", 20, 4, False, (960, 540))
POSITION_ERROR_TIME_CONSTANT_S = 20.0
TURBULENCE_INTENSITY = 0.15
MIN_GUST_SIGMA_M_S = 0.1
GUST_TIME_CONSTANT_S = 3.0
WIND_ESTIMATE_TIME_CONSTANT_S = 2.0
WIND_BIAS_SIGMA_M_S = 0.2
VELOCITY_SIGMA_M_S = 0.01
RANGE_SIGMA_M = 0.03
POSE_INTERVAL_STEPS = 4
STATUS_INTERVAL_STEPS = 12
SWITCH_OFF_CHANNELS_PWM = (1000,) * 8
SWITCH_ON_CHANNELS_PWM = (1900,) * 8
BOOT_UNIX_S = 1.8e9


class GaussMarkovNoise:
    """A first-order Gauss-Markov process on two independent axes, as a complex number."""

    def __init__(self, rng: random.Random, sigma: float, time_constant_s: float) -> None:
        self._rng = rng
        self._correlation = math.exp(-STEP_S / time_constant_s)
        self._innovation_sigma = sigma * math.sqrt(1 - self._correlation**2)
        self._value = _sample_complex_gaussian(rng, sigma)

    def sample_next(self) -> complex:
        """Advance by STEP_S and return the new value."""
        self._value = self._value * self._correlation + _sample_complex_gaussian(self._rng, self._innovation_sigma)
        return self._value


class SimulatedEnvironment:
    """The state that persists across sorties: the clock, the wind, the hydraulics and all released liquid."""

    def __init__(
        self,
        rig: Rig,
        wind_m_s: VelocityNE,
        position_sigma_m: float,
        seed: int,
        stores_history: bool = True,
        shifting_wind: Callable[[float], VelocityNE] | None = None,
    ) -> None:
        """Without `stores_history`, the wind history and the spray parcels are not stored, so memory stays constant.

        `shifting_wind` gives the mean wind at each time, in place of the constant `wind_m_s`.
        """
        rng = random.Random(seed)
        self.rig = rig
        self.rng = rng
        # The true flow, valve delays and downwash differ slightly from the rig's, as after any calibration.
        self.hydraulics = HydraulicsModel(
            rig, flow_scale=rng.uniform(0.98, 1.02), extra_delay_s=rng.uniform(-0.01, 0.01)
        )
        self.downwash_m_s = (rig.downwash_m_s or 0.0) * rng.uniform(0.9, 1.1)
        self._compute_mean_wind = shifting_wind or (lambda time_s: wind_m_s)
        gust_sigma_m_s = TURBULENCE_INTENSITY * abs(wind_m_s) + MIN_GUST_SIGMA_M_S
        self._gust_noise = GaussMarkovNoise(rng, gust_sigma_m_s, GUST_TIME_CONSTANT_S)
        self._position_noise = GaussMarkovNoise(rng, position_sigma_m, POSITION_ERROR_TIME_CONSTANT_S)
        self._wind_bias_m_s = _sample_complex_gaussian(rng, WIND_BIAS_SIGMA_M_S)
        self.wind_estimate_m_s = wind_m_s + self._wind_bias_m_s
        self.stated_level_l = math.inf  # the tank level given to the next sortie's core; infinity means full
        self.step_count = 0
        self._stores_history = stores_history
        self.wind_history_m_s: list[VelocityNE] = []  # one for each step
        self.parcels: list[SprayParcel] = []

    @property
    def now_s(self) -> float:
        return self.step_count * STEP_S

    def advance_step(self, vehicle: Vehicle, outputs: AutopilotOutputs) -> None:
        wind_m_s = self._compute_mean_wind(self.now_s) + self._gust_noise.sample_next()
        vehicle.wind_m_s = wind_m_s
        self.step_count += 1
        estimate_error_m_s = wind_m_s + self._wind_bias_m_s - self.wind_estimate_m_s
        self.wind_estimate_m_s += estimate_error_m_s * STEP_S / WIND_ESTIMATE_TIME_CONSTANT_S
        true_position_m = vehicle.position_ne_m + self._position_noise.sample_next()
        outputs.advance_time(self.now_s)
        volumes_l = self.hydraulics.advance_time(self.now_s, STEP_S, outputs)
        if not self._stores_history:
            return
        self.wind_history_m_s.append(wind_m_s)
        if volumes_l is not None:
            true_state = replace(vehicle.state, north_m=true_position_m.real, east_m=true_position_m.imag)
            self.parcels.append(SprayParcel(self.step_count - 1, true_state, volumes_l))


class SimulatedSortie:
    last_step: ControlStep  # set by each step of the core

    def __init__(
        self,
        world: SimulatedEnvironment,
        coverage_store: CoverageStore,
        mission: list[MissionCommand],
        speed_m_s: float,
        configured_rig: Rig | None = None,
    ) -> None:
        """The core is given `configured_rig`, which defaults to the true rig of `world`."""
        self.world = world
        self.coverage_store = coverage_store
        self.core = Core(configured_rig or world.rig, PERCEPTION_SPEC, job=coverage_store.directory.job)
        self._speed_m_s = speed_m_s
        self._valve = world.rig.valve
        self._outputs = AutopilotOutputs(
            create_output_parameters() | {f"SERVO{self._valve.servo}_TRIM": self._valve.closed_pwm}
        )
        self._navigator = _start_mission(mission)
        items = self._navigator.mission
        self._wake_at_s = 0.0
        coverage_store.start_sortie("simulated")
        coverage_store.sync_journal()
        self._pending_events: list[Event] = [
            PreflightStatus(True),
            TankRefilled(world.stated_level_l),
            ev.RcChannels(world.now_s, SWITCH_OFF_CHANNELS_PWM),
            *(
                ev.MissionItemKind(index, item.command == WAYPOINT and not is_transit_leg(items, index))
                for index, item in enumerate(items)
            ),
        ]

    def simulate_flight(self) -> Iterator[Decision]:
        """Yield each decision of the core, until the return to launch begins."""
        navigator = self._navigator
        while navigator.mission[navigator.seq].command != RETURN:
            self.advance_without_control(STEP_S)
            self.coverage_store.send_coverage(self._enqueue_event)
            now_s = self.world.now_s
            events = self._pending_events
            self._pending_events = []
            if self.world.step_count % POSE_INTERVAL_STEPS == 0:
                events += self._build_sensor_events(now_s)
            if self.world.step_count % STATUS_INTERVAL_STEPS == 0:
                events += self._build_status_events(now_s)
            if events or now_s >= self._wake_at_s:
                yield self._step_core(now_s, events)

    def advance_without_control(self, duration_s: float) -> None:
        """Advance the aircraft and the world with no step of the core, and so with no new command."""
        for _ in range(round(duration_s / STEP_S)):
            self._navigator.advance_time(self._speed_m_s, STEP_S)
            self.world.advance_step(self._navigator.vehicle, self._outputs)

    def _enqueue_event(self, event: Event) -> bool:
        """Return True, which tells the coverage store that `event` was delivered."""
        self._pending_events.append(event)
        return True

    def _step_core(self, now_s: float, events: list[Event]) -> Decision:
        started_s = thread_time()
        decision = self.core.step(now_s, events)
        cpu_time_s = thread_time() - started_s
        self.last_step = ControlStep(
            now_s, tuple(events), decision, decision.send, boot_s=now_s, system_id=1, duration_s=cpu_time_s
        )
        self._wake_at_s = decision.wake_at_s
        if decision.send:
            section_commands = self._valve.build_section_commands(
                decision.section_mask, decision.pump_pwm, decision.resend_mask
            )
            for command_id, *parameters in [*section_commands, *self._valve.build_valve_commands(decision.open)]:
                self._outputs.execute_command(now_s, int(command_id), parameters)
        if decision.inference_request:
            self._pending_events.append(
                FrameClassification(decision.inference_request.frame.exposed_s, spray=True, similarity=(0, 1))
            )
        self.coverage_store.write_step(self.last_step)
        return decision

    def _build_sensor_events(self, now_s: float) -> list[Event]:
        """Return the pose, the output feedback and a camera frame."""
        rng = self.world.rng
        valve = self._valve
        outputs = self._outputs
        state = self._navigator.vehicle.state
        north_m_s, east_m_s, down_m_s = (rng.gauss(component, VELOCITY_SIGMA_M_S) for component in state.velocity_m_s)
        lat_deg, lon_deg = HOME.to_lat_lon_deg(complex(state.north_m, state.east_m))
        roll_rad, pitch_rad, _ = state.angles_rad
        slant_range_m = state.height_m / math.cos(roll_rad) / math.cos(pitch_rad)
        pump_pwm = outputs.pwm[valve.pump.servo - 1] if valve.pump else None
        return [
            ev.Attitude(now_s, state.angles_rad, state.rates_rad_s),
            ev.Position(now_s, lat_deg, lon_deg, state.height_m, (north_m_s, east_m_s, down_m_s)),
            ev.RangefinderReading(now_s, rng.gauss(slant_range_m, RANGE_SIGMA_M)),
            ev.ValveFeedback(now_s, is_valve_energised(valve, outputs)),
            ev.SectionOutputs(
                now_s, tuple(is_valve_energised(section, outputs) for section in valve.sections), pump_pwm
            ),
            Frame(self.world.step_count // POSE_INTERVAL_STEPS, now_s),
        ]

    def _build_status_events(self, now_s: float) -> list[Event]:
        wind_estimate_m_s = self.world.wind_estimate_m_s
        return [
            *(
                ev.HealthReport(now_s, check, True)
                for check in ("gps", "ekf", "radio", "airborne", *RUNTIME_HEALTH_CHECKS)
            ),
            ev.Heartbeat(now_s, armed=True, mode="AUTO", failsafe=False),
            ev.RcChannels(now_s, SWITCH_ON_CHANNELS_PWM),
            ev.WallTime(now_s, BOOT_UNIX_S + now_s),
            ev.MissionCurrent(now_s, self._navigator.seq, 0),
            ev.FlowMeterReading(now_s, self.world.hydraulics.meter_ml / 1e3),
            ev.WindEstimate(now_s, (wind_estimate_m_s.real, wind_estimate_m_s.imag)),
        ]


def _start_mission(mission: list[MissionCommand]) -> Navigator:
    """Return an armed navigator in AUTO, on the ground at the position of `mission[2]` to skip the transit."""
    navigator = Navigator(Vehicle(), HOME, lambda text: None, lambda item: None)
    navigator.vehicle.position_ne_m = HOME.to_position(mission[2].lat_deg, mission[2].lon_deg)
    navigator.mission = [MissionCommand(WAYPOINT), *mission]  # item 0 is the home position
    navigator.armed = True
    navigator.set_mode("AUTO")
    return navigator


def _sample_complex_gaussian(rng: random.Random, sigma: float) -> complex:
    return complex(rng.gauss(0, sigma), rng.gauss(0, sigma))
