"""The SITL harness: a simulated autopilot, a ground station, a camera and the real `fly` process."""

import json
import math
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from calibration.geometry.geodesy import LocalFrame
from edge.common.errors import InputError
from edge.config.rig import Rig
from edge.config.rig_file import save_rig
from edge.runtime.aircraft_state import FULL_TANK_L, STATE_DIRECTORY_VARIABLE, AircraftState
from edge.runtime.supervisor import PIDS_FILE
from firmware_bridge.address import parse_address
from firmware_bridge.mission import MissionCommand
from firmware_bridge.mission_speed import SPEED_PARAMETER_SCALES
from firmware_bridge.required_parameters import get_range_scales, get_required_parameters
from firmware_bridge.telemetry import EKF_REQUIRED_FLAGS
from sim.sitl.ground_station import GroundStation
from sim.sitl.live_camera import LiveCamera
from sim.sitl.worker import wait_until
from sim.world.autopilot.navigator import build_survey_mission
from sim.world.camera import Site
from sim.world.flight_renderer import RANGEFINDER_MAX_M, Route

ENABLE_CHANNEL = 8
SETUP_SPEEDUP = 10
ARM_AND_TAKE_OFF_IN_AUTO = 3  # the bits of AUTO_OPTIONS
FINAL_LEG_LENGTH_M = 20_000  # northwards, clear of the lanes
FIRST_WAYPOINT_SEQ = 2  # after home and the takeoff
OUTPUT_REPORT_RATE_HZ = 100
LIFTOFF_HEIGHT_M = 0.3
LIFTOFF_TIMEOUT_S = 20.0
SWITCH_OFF_DURATION_S = 0.4
MIN_OPEN_DURATION_S = 0.3


def replace_rig_settings(rig: Rig, **sections: dict[str, Any]) -> Rig:
    """Return a copy of `rig` with keys of its sections replaced. `nozzle` means the master valve, if there is one."""
    settings = rig.model_dump()
    for name, changes in sections.items():
        section = (settings["master"] or settings["nozzles"][0]) if name == "nozzle" else settings[name]
        section.update(changes)
    return Rig.model_validate(settings)


class SitlHarness(ExitStack):
    """`scene` is a site for the simulated camera to render, the path of a video to play in a loop, or None."""

    def __init__(
        self, rig: Rig, scene: Site | Path | None, station_address: str, companion_address: str, directory: Path
    ) -> None:
        super().__init__()
        self.directory = directory
        self.records_directory = directory / "records"
        # Separate from any real aircraft's state on this computer. The simulated air is calm.
        self.state = AircraftState(directory.absolute() / "state")
        self.state.set_wind(0, 0)
        self.state.set_tank_level(FULL_TANK_L)
        self.environment = {STATE_DIRECTORY_VARIABLE: str(self.state.directory)}
        if isinstance(scene, Path):
            camera_source = {"backend": "file", "source": str(scene.absolute())}
        else:
            socket_directory = self.enter_context(tempfile.TemporaryDirectory())  # a socket's path must be short
            camera_source = {"backend": "socket", "source": str(Path(socket_directory, "camera"))}
        if scene is not None:
            rig = replace_rig_settings(
                rig, camera={**camera_source, "lock_exposure": False, "lock_white_balance": False}
            )
        self.rig = replace_rig_settings(
            rig,
            link={"address": companion_address, "system_id": None, "signing_key_file": None},
            spray={"enable_channel": ENABLE_CHANNEL, "modes": ["AUTO"], "boundary": "none"},
        )
        self.station = GroundStation(parse_address(station_address), self.rig.valve, ENABLE_CHANNEL)
        self.camera = self.enter_context(LiveCamera(self.rig.camera, scene)) if isinstance(scene, Site) else None
        self.enter_context(self.station)

    def prepare_route(self, route: Route) -> None:
        """Set the parameters, and upload the route followed by a long straight leg."""
        corners_m = (*route.waypoints_m, route.waypoints_m[-1] + FINAL_LEG_LENGTH_M)
        self.prepare_mission(lambda home: build_survey_mission(home, corners_m, route.height_m), route.speed_m_s)

    def prepare_mission(self, build_mission: Callable[[LocalFrame], list[MissionCommand]], speed_m_s: float) -> None:
        """Set the parameters, and upload the mission that `build_mission` returns for the simulator's home."""
        station = self.station
        station.verify_simulator()
        if station.is_armed:
            raise InputError("The simulator is already armed. Restart it, so that the test begins on the ground.")
        station.set_switch(True)
        station.set_parameters({"SIM_SPEEDUP": SETUP_SPEEDUP})
        self._configure_autopilot(speed_m_s)
        if mission := build_mission(self._wait_for_position()):
            station.upload_mission(mission)
        station.request_stream("MISSION_CURRENT", 5)
        station.set_parameters({"SIM_SPEEDUP": 1})
        if self.rig.valve.relay_numbers:
            station.request_stream("RELAY_STATUS", OUTPUT_REPORT_RATE_HZ)
        if self.rig.valve.servo_channels:
            station.request_stream("SERVO_OUTPUT_RAW", OUTPUT_REPORT_RATE_HZ)
        if self.camera:
            station.sim_state_callbacks = [self.camera.handle_sim_state]

    def _configure_autopilot(self, speed_m_s: float) -> None:
        station = self.station
        station.set_parameters({"FS_GCS_ENABLE": 0, "AUTO_OPTIONS": ARM_AND_TAKE_OFF_IN_AUTO})
        station.set_renamed_parameter(SPEED_PARAMETER_SCALES, speed_m_s)
        station.set_renamed_parameter(get_range_scales(1, "MAX"), RANGEFINDER_MAX_M)
        tank = self.rig.tank
        meter = tank.meter if tank else None
        station.set_parameters(get_required_parameters(self.rig.valve, meter, bool(tank and tank.auto_return)))
        station.set_parameters({f"RELAY{relay}_PIN": relay for relay in self.rig.valve.relay_numbers})

    def _wait_for_position(self) -> LocalFrame:
        """Wait until the EKF has a position, and return the frame at the vehicle's true position."""
        messages = self.station.latest_messages
        self.station.request_stream("EKF_STATUS_REPORT", 2)
        if not wait_until(lambda: messages["EKF_STATUS_REPORT"].flags & EKF_REQUIRED_FLAGS == EKF_REQUIRED_FLAGS, 90):
            raise InputError("The simulator's EKF found no position. Restart it with default parameters.")
        sim_state = messages["SIM_STATE"]
        return LocalFrame(sim_state.lat_int / 1e7, sim_state.lon_int / 1e7)

    def start_mission(self) -> None:
        self.station.set_mode("AUTO")
        self.station.arm_vehicle()

    def validate_liftoff(self) -> None:
        """Raise InputError unless the armed vehicle leaves the ground within LIFTOFF_TIMEOUT_S."""
        messages = self.station.latest_messages
        min_altitude_m = messages["SIM_STATE"].alt + LIFTOFF_HEIGHT_M
        if not wait_until(lambda: messages["SIM_STATE"].alt > min_altitude_m, LIFTOFF_TIMEOUT_S):
            raise InputError(
                f"The simulator armed but did not take off within {LIFTOFF_TIMEOUT_S:g} s. ArduCopter 4.7 built "
                "without CAN never lets its motors spool up: use a SITL binary built with CAN, which is the default."
            )

    def fast_forward_takeoff(self) -> None:
        """Fly past the first waypoint faster than real time. Call it before `start_fly`."""
        self.station.set_parameters({"SIM_SPEEDUP": SETUP_SPEEDUP})
        self.start_mission()
        wait_until(lambda: self.station.mission_seq > FIRST_WAYPOINT_SEQ, 30)
        self.station.set_parameters({"SIM_SPEEDUP": 1})

    def start_fly(self, options: Sequence[object]) -> None:
        """Start `sprayline fly` with `options`, and wait for its first status text."""
        rig_path = self.directory / "rig.yaml"
        log_path = self.directory / "fly.txt"
        save_rig(rig_path, self.rig)
        command = [
            sys.executable,
            "-m",
            "sprayline",
            "fly",
            "--config",
            rig_path,
            "--out",
            self.records_directory,
            *options,
        ]
        log_file = self.enter_context(log_path.open("a"))
        started_s = time.monotonic()
        self.fly_process = subprocess.Popen(
            [str(argument) for argument in command],
            stdin=subprocess.DEVNULL,
            stdout=log_file,
            stderr=log_file,
            env=os.environ | self.environment,
        )
        self.callback(self.stop_fly)
        wait_until(
            lambda: self.fly_process.poll() is not None or self.station.has_received_text(" off: ", started_s), 30
        )
        if self.fly_process.returncode is not None:
            _, _, error_text = log_path.read_text().rpartition("Error: ")
            first_line, _, _ = error_text.partition("\n")
            raise InputError(f"`fly` did not start. {first_line}")

    def stop_fly(self) -> int:
        """Terminate `fly`, and return its exit status."""
        self.fly_process.terminate()
        return self.fly_process.wait()

    def read_worker_pids(self) -> dict[str, int]:
        """Return the process id of each of `fly`'s workers, by name."""
        return dict(json.loads((self.records_directory / PIDS_FILE).read_text()))

    def cycle_switch(self) -> None:
        self.station.set_switch(False)
        time.sleep(SWITCH_OFF_DURATION_S)
        self.station.set_switch(True)

    def wait_until_spraying(self, timeout_s: float = 20) -> bool:
        """Wait until the output has been open for MIN_OPEN_DURATION_S. Return False on a timeout."""
        station = self.station
        return wait_until(
            lambda: station.is_valve_open and time.monotonic() - station.edges_s[-1] > MIN_OPEN_DURATION_S, timeout_s
        )

    def measure_close_delay_s(self, since_s: float, timeout_s: float = 3) -> float:
        """Return the seconds from `since_s` to the output's next closing, or infinity if there is none."""
        station = self.station
        wait_until(lambda: not station.is_valve_open, timeout_s)
        closings_s = station.edges_s[1::2]
        return next((closed_s - since_s for closed_s in closings_s if closed_s >= since_s), math.inf)
