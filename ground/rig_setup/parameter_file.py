"""The autopilot parameters that `check` requires for a rig, as a .param file for Mission Planner or MAVProxy."""

from edge.common.errors import InputError
from edge.config.rig import Rig
from firmware_bridge.driver import ValveDriver
from firmware_bridge.required_parameters import get_battery_prefix, get_required_parameters


def build_parameter_file(rig: Rig) -> str:
    valve = rig.valve
    if valve.driver == ValveDriver.PX4_ACTUATOR:
        raise InputError("A .param file is for ArduPilot, and the rig's driver is px4_actuator. Run `sprayline check`.")
    meter = rig.tank.meter if rig.tank else None
    comments = [
        "ArduCopter parameters for one Sprayline rig. Load them with the propellers off, then restart the autopilot.",
        "First check that no output named here drives a motor or anything else.",
        "A parameter that another one enables appears only after a restart, so load the file twice.",
        "Speed, rangefinder and return settings depend on the mission; `sprayline check` audits them.",
    ]
    if valve.relay_numbers:
        pin_names = ", ".join(f"RELAY{number}_PIN" for number in valve.relay_numbers)
        comments.append(f"Set {pin_names} yourself, to match the wiring.")
    if meter:
        comments.append(f"{get_battery_prefix(meter)} must be the flow meter: this turns off its voltage failsafe.")
    lines = [f"# {comment}" for comment in comments]
    parameters = get_required_parameters(valve, meter, bool(rig.tank and rig.tank.auto_return))
    lines += [f"{name},{value:g}" for name, value in parameters.items()]
    return "\n".join(lines) + "\n"
