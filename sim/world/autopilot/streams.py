"""The telemetry messages that the built-in autopilot can stream."""

import cmath
import math
import operator
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from firmware_bridge.framing import mavlink
from firmware_bridge.required_parameters import FLOW_METER_MONITOR, get_battery_prefix, get_range_scales
from firmware_bridge.telemetry import COPTER_MODES
from sim.world.autopilot.hydraulics import HydraulicsModel
from sim.world.autopilot.navigator import Navigator
from sim.world.autopilot.outputs import RELAY_COUNT, SERVO_COUNT, AutopilotOutputs
from sim.world.autopilot.parameters import BATTERY_MONITOR_COUNT, RANGEFINDER_COUNT, get_si_value
from sim.world.vehicle import VehicleState

MODE_NUMBERS = {name: number for number, name in COPTER_MODES.items()}
HOME_ALTITUDE_M = 584
HEALTHY_EKF_FLAGS = 895
EKF_VARIANCE = 0.01
RC_CHANNEL_COUNT = 18
FLOW_METER_VOLTS = 1.0
DRAG_PARAMETERS = "EK3_DRAG_BCOEF_X", "EK3_DRAG_BCOEF_Y", "EK3_DRAG_MCOEF"
MONITOR_PARAMETERS = {
    monitor: f"{get_battery_prefix(monitor)}_MONITOR" for monitor in range(1, BATTERY_MONITOR_COUNT + 1)
}


@dataclass
class SimulatedAircraft:
    """The state from which telemetry is built."""

    navigator: Navigator
    outputs: AutopilotOutputs
    parameters: dict[str, float]
    boot_s: float = 0.0
    unix_at_boot_s: float = 0.0
    failsafe: bool = False
    hydraulics: HydraulicsModel | None = None
    radio_pwm: list[int] = field(default_factory=list)  # empty while the radio is lost

    @property
    def boot_ms(self) -> int:
        return round(self.boot_s * 1e3)

    @property
    def flow_meter_monitor(self) -> int | None:
        """The number of the battery monitor that is configured as a flow meter."""
        monitors = MONITOR_PARAMETERS.items()
        return next((monitor for monitor, name in monitors if self.parameters[name] == FLOW_METER_MONITOR), None)

    @property
    def state(self) -> VehicleState:
        return self.navigator.vehicle.state

    @property
    def lat_lon_e7(self) -> tuple[int, int]:
        lat_deg, lon_deg = self.navigator.home.to_lat_lon_deg(complex(self.state.north_m, self.state.east_m))
        return round(lat_deg * 1e7), round(lon_deg * 1e7)


def _build_heartbeat(aircraft: SimulatedAircraft) -> Any:
    base_mode = mavlink.MAV_MODE_FLAG_CUSTOM_MODE_ENABLED
    if aircraft.navigator.armed:
        base_mode |= mavlink.MAV_MODE_FLAG_SAFETY_ARMED
    status = mavlink.MAV_STATE_ACTIVE if aircraft.state.height_m > 0 else mavlink.MAV_STATE_STANDBY
    return mavlink.MAVLink_heartbeat_message(
        type=mavlink.MAV_TYPE_QUADROTOR,
        autopilot=mavlink.MAV_AUTOPILOT_ARDUPILOTMEGA,
        base_mode=base_mode,
        custom_mode=MODE_NUMBERS[aircraft.navigator.mode],
        system_status=mavlink.MAV_STATE_CRITICAL if aircraft.failsafe else status,
        mavlink_version=3,
    )


def _build_attitude(aircraft: SimulatedAircraft) -> Any:
    return mavlink.MAVLink_attitude_message(aircraft.boot_ms, *aircraft.state.angles_rad, *aircraft.state.rates_rad_s)


def _build_global_position(aircraft: SimulatedAircraft) -> Any:
    state = aircraft.state
    altitude_mm = round((HOME_ALTITUDE_M + state.height_m) * 1e3)
    height_mm = round(state.height_m * 1e3)
    velocity_cm_s = (round(component * 100) for component in state.velocity_m_s)
    heading_cdeg = round(math.degrees(state.angles_rad[2]) * 100) % 36000
    return mavlink.MAVLink_global_position_int_message(
        aircraft.boot_ms, *aircraft.lat_lon_e7, altitude_mm, height_mm, *velocity_cm_s, heading_cdeg
    )


def _build_distance_sensors(aircraft: SimulatedAircraft) -> list[Any]:
    """One message for each rangefinder, with the distance from the sensor, not from the body origin."""
    parameters = aircraft.parameters
    roll, pitch, _ = aircraft.state.angles_rad
    down_in_body = -math.sin(pitch), math.sin(roll) * math.cos(pitch), math.cos(roll) * math.cos(pitch)
    messages = []
    for sensor in range(1, RANGEFINDER_COUNT + 1):
        if not parameters[f"RNGFND{sensor}_TYPE"]:
            continue
        offset_m = (parameters[f"RNGFND{sensor}_POS_{axis}"] for axis in "XYZ")
        height_m = max(aircraft.state.height_m - sum(map(operator.mul, offset_m, down_in_body)), 0)
        message = mavlink.MAVLink_distance_sensor_message(
            time_boot_ms=aircraft.boot_ms,
            min_distance=round(100 * get_si_value(parameters, get_range_scales(sensor, "MIN"))),
            max_distance=round(100 * get_si_value(parameters, get_range_scales(sensor, "MAX"))),
            current_distance=round(100 * height_m / down_in_body[2]),
            type=mavlink.MAV_DISTANCE_SENSOR_LASER,
            id=sensor - 1,
            orientation=mavlink.MAV_SENSOR_ROTATION_PITCH_270,
            covariance=0,
        )
        messages.append(message)
    return messages


def _build_system_status(aircraft: SimulatedAircraft) -> Any:
    radio_bit = mavlink.MAV_SYS_STATUS_SENSOR_RC_RECEIVER
    outputs_bit = mavlink.MAV_SYS_STATUS_SENSOR_MOTOR_OUTPUTS
    present = radio_bit | outputs_bit
    enabled = radio_bit if aircraft.outputs.safety_engaged else present
    healthy = present if aircraft.radio_pwm else outputs_bit
    battery = 12600, -1, 90  # millivolts, unknown current, percent remaining
    error_counts = [0] * 6
    return mavlink.MAVLink_sys_status_message(present, enabled, healthy, 0, *battery, *error_counts)


def _build_gps(aircraft: SimulatedAircraft) -> Any:
    is_disabled = aircraft.parameters["SIM_GPS_DISABLE"]
    fix_type = mavlink.GPS_FIX_TYPE_NO_FIX if is_disabled else mavlink.GPS_FIX_TYPE_RTK_FIXED
    return mavlink.MAVLink_gps_raw_int_message(
        aircraft.boot_ms * 1000,
        fix_type,
        *aircraft.lat_lon_e7,
        alt=0,
        eph=121,
        epv=200,
        vel=0,
        cog=0,
        satellites_visible=10,
    )


def _build_ekf_status(aircraft: SimulatedAircraft) -> Any:
    return mavlink.MAVLink_ekf_status_report_message(HEALTHY_EKF_FLAGS, *[EKF_VARIANCE] * 5)


def _build_extended_state(aircraft: SimulatedAircraft) -> Any:
    return mavlink.MAVLink_extended_sys_state_message(vtol_state=0, landed_state=aircraft.navigator.landed_state)


def _build_mission_current(aircraft: SimulatedAircraft) -> Any:
    item_count = max(len(aircraft.navigator.mission) - 1, 0)  # ArduPilot does not count the home item
    return mavlink.MAVLink_mission_current_message(aircraft.navigator.seq, item_count)


def _build_system_time(aircraft: SimulatedAircraft) -> Any:
    unix_us = round((aircraft.unix_at_boot_s + aircraft.boot_s) * 1e6)
    return mavlink.MAVLink_system_time_message(unix_us, aircraft.boot_ms)


def _build_rc_channels(aircraft: SimulatedAircraft) -> Any:
    pwms = (aircraft.radio_pwm + [0] * RC_CHANNEL_COUNT)[:RC_CHANNEL_COUNT]
    return mavlink.MAVLink_rc_channels_message(aircraft.boot_ms, len(aircraft.radio_pwm), *pwms, rssi=255)


def _build_servo_outputs(aircraft: SimulatedAircraft) -> Any:
    pwms = [0] * SERVO_COUNT if aircraft.outputs.safety_engaged else aircraft.outputs.pwm
    return mavlink.MAVLink_servo_output_raw_message(aircraft.boot_ms * 1000 % 2**32, 0, *pwms)


def _build_relay_status(aircraft: SimulatedAircraft) -> Any:
    present_mask = sum(1 << index for index in range(RELAY_COUNT) if aircraft.parameters[f"RELAY{index + 1}_FUNCTION"])
    return mavlink.MAVLink_relay_status_message(aircraft.boot_ms, aircraft.outputs.relay_mask, present_mask)


def _build_wind(aircraft: SimulatedAircraft) -> Any:
    """Without drag coefficients the EKF estimates no wind, but WIND is still sent, with a speed of 0."""
    has_estimate = any(aircraft.parameters[name] > 0 for name in DRAG_PARAMETERS)
    speed_m_s, from_rad = cmath.polar(-aircraft.navigator.vehicle.wind_m_s if has_estimate else 0j)
    return mavlink.MAVLink_wind_message(math.degrees(from_rad), speed_m_s, speed_z=0)


def _build_battery_status(aircraft: SimulatedAircraft) -> Any:
    """A flow meter reports millilitres in `current_consumed`."""
    monitor_index = 0
    consumed_ml = 0
    if aircraft.hydraulics and (monitor := aircraft.flow_meter_monitor):
        monitor_index = monitor - 1
        consumed_ml = aircraft.hydraulics.meter_ml
    return mavlink.MAVLink_battery_status_message(
        id=monitor_index,
        battery_function=0,
        type=0,
        temperature=0,
        voltages=[round(FLOW_METER_VOLTS * 1e3)] * 10,
        current_battery=0,
        current_consumed=consumed_ml,
        energy_consumed=0,
        battery_remaining=-1,
    )


def _build_home_position(aircraft: SimulatedAircraft) -> Any:
    home = aircraft.navigator.home
    position = round(home.lat_deg * 1e7), round(home.lon_deg * 1e7), HOME_ALTITUDE_M * 1000
    return mavlink.MAVLink_home_position_message(*position, 0, 0, 0, (1, 0, 0, 0), 0, 0, 0)


def _build_sim_state(aircraft: SimulatedAircraft) -> Any:
    """The true state. The quaternion, the acceleration and the standard deviations are not filled in."""
    state = aircraft.state
    quaternion = 1, 0, 0, 0
    motion = (*state.angles_rad, 0, 0, 0, *state.rates_rad_s)
    position = (*aircraft.lat_lon_e7, HOME_ALTITUDE_M + state.height_m, 0, 0)
    return mavlink.MAVLink_sim_state_message(*quaternion, *motion, *position, *state.velocity_m_s, *aircraft.lat_lon_e7)


# Each function returns one message, or a list of messages.
STREAMS: dict[str, Callable[[SimulatedAircraft], Any]] = {
    "HEARTBEAT": _build_heartbeat,
    "ATTITUDE": _build_attitude,
    "GLOBAL_POSITION_INT": _build_global_position,
    "DISTANCE_SENSOR": _build_distance_sensors,
    "RC_CHANNELS": _build_rc_channels,
    "SYS_STATUS": _build_system_status,
    "GPS_RAW_INT": _build_gps,
    "EKF_STATUS_REPORT": _build_ekf_status,
    "EXTENDED_SYS_STATE": _build_extended_state,
    "MISSION_CURRENT": _build_mission_current,
    "SYSTEM_TIME": _build_system_time,
    "SERVO_OUTPUT_RAW": _build_servo_outputs,
    "RELAY_STATUS": _build_relay_status,
    "WIND": _build_wind,
    "BATTERY_STATUS": _build_battery_status,
    "HOME_POSITION": _build_home_position,
    "SIM_STATE": _build_sim_state,
}
