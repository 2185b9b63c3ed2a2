"""A rig with a pump and a job whose rate follows a patch classifier, for replaying a model in flight."""

import numpy as np
import yaml
from pymavlink import mavutil

from edge.config.rig import Rig
from edge.config.rig_file import save_rig
from ground.geo.feature import Feature
from ground.geo.geojson import write_geojson
from sim.demo import DEMO_RIG
from sim.scenarios.scenario import to_lon_lat
from tests.support.training import invoke_cli

VALVE_SERVO = 11
PUMP_SERVO = 12


def write_pump_rig(path, flow_curve_l_min):
    """`flow_curve_l_min` is the nozzle's (PWM, flow) points."""
    settings = DEMO_RIG.model_dump(exclude_defaults=True)
    settings["nozzles"][0]["flow_l_min"] = flow_curve_l_min
    settings["pump"] = {"servo": PUMP_SERVO, "delay_s": 0.1}
    settings["spray"] = {"enable_channel": 8, "drift": "none"}
    save_rig(path, Rig.model_validate(settings))


def create_graded_job(directory, boundary_m, base_rate_l_ha, rates_by_grade):
    write_geojson(directory / "field.geojson", [Feature(to_lon_lat(boundary_m), {}, "")])
    rate = {"l_ha": base_rate_l_ha, "max_l_ha": 80, "by_grade": rates_by_grade}
    settings = {"boundary": "field.geojson", "spray": "everywhere", "rate": rate}
    (directory / "job.yaml").write_text(yaml.safe_dump(settings))
    invoke_cli("job", "new", directory / "job.yaml", "--out", directory / "job")
    return directory / "job"


def read_tlog_messages(path, message_type):
    log = mavutil.mavlogfile(str(path))
    messages = list(iter(lambda: log.recv_match(type=message_type), None))
    log.close()
    return messages


def read_servo_commands(path, servo):
    """Return the times and the PWM values of the commands to one servo."""
    commands = [message for message in read_tlog_messages(path, "COMMAND_LONG") if message.param1 == servo]
    return np.array([command._timestamp for command in commands]), np.array([command.param2 for command in commands])


def compute_rate_l_ha(pump_pwm, flow_curve_l_min, speed_m_s):
    flow_l_min = np.interp(pump_pwm, *np.transpose(flow_curve_l_min))
    return flow_l_min / 60 / (speed_m_s * DEMO_RIG.nozzle.swath_m) * 10_000
