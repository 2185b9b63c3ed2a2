"""Running the user's ArduCopter SITL binary in a network namespace that has only loopback."""

import ctypes
import fcntl
import os
import socket
import struct
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.resources import files
from pathlib import Path

from calibration.geometry.geodesy import LocalFrame
from edge.common.errors import InputError
from sim.world.autopilot.autopilot import HOME
from sim.world.autopilot.streams import HOME_ALTITUDE_M

STATION_ADDRESS = "tcp:127.0.0.1:5760"
COMPANION_ADDRESS = "tcp:127.0.0.1:5762"
WATCHDOG_SCRIPT = "sprayline_watchdog.lua"
BOOT_PARAMETER_FILE = "boot.parm"
# These take effect only at boot; the others are set over MAVLink. ArduCopter ignores the names that it lacks.
BOOT_PARAMETERS = {
    "FRAME_CLASS": 1,
    "FRAME_TYPE": 0,
    "ARMING_SKIPCHK": -1,  # from 4.7
    "ARMING_CHECK": 0,  # up to 4.6
    "FLTMODE_CH": 0,
    "MOT_THST_HOVER": 0.39,
    "RNGFND1_TYPE": 100,
    "SCR_ENABLE": 1,
    "SPRAY_ENABLE": 1,
    "LOG_BACKEND_TYPE": 0,
}
GPS_ACCURACY_PARAMETERS = "SIM_GPS1_ACC", "SIM_GPS_ACC"  # the name depends on the release
CLONE_NEWUSER = 0x10000000
CLONE_NEWNET = 0x40000000
SIOCSIFFLAGS = 0x8914
IFF_UP = 1


@cache  # once in a process
def enter_network_namespace() -> None:
    """Move this process and its children to a network with only loopback, because SITL listens on every interface.

    Call it before any thread starts.
    """
    user_id = os.geteuid()
    group_id = os.getegid()
    is_root = user_id == 0
    if ctypes.CDLL(None).unshare(CLONE_NEWNET if is_root else CLONE_NEWNET | CLONE_NEWUSER):
        raise InputError(
            "This system does not allow a network namespace, so SITL cannot be isolated. "
            "Start it yourself, and pass --connect."
        )
    if not is_root:
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"{user_id} {user_id} 1")
        Path("/proc/self/gid_map").write_text(f"{group_id} {group_id} 1")
    with socket.socket() as control_socket:
        fcntl.ioctl(control_socket, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))


@contextmanager
def run_ardupilot(
    binary: Path, working_directory: Path, home: LocalFrame = HOME, gps_accuracy_m: float | None = None
) -> Iterator[None]:
    """Run `binary` with the watchdog script installed, until the `with` block ends.

    `gps_accuracy_m` replaces the accuracy that the simulated GPS reports.
    """
    if not (binary.is_file() and os.access(binary, os.X_OK)):
        raise InputError(f"{binary} is not a program. Pass the path of ArduCopter's SITL binary, arducopter.")
    enter_network_namespace()
    script_directory = working_directory / "scripts"
    script_directory.mkdir(parents=True)
    (script_directory / WATCHDOG_SCRIPT).write_bytes((files("firmware_bridge") / WATCHDOG_SCRIPT).read_bytes())
    gps_parameters = {} if gps_accuracy_m is None else dict.fromkeys(GPS_ACCURACY_PARAMETERS, gps_accuracy_m)
    parameter_lines = [f"{name} {value:g}\n" for name, value in {**BOOT_PARAMETERS, **gps_parameters}.items()]
    (working_directory / BOOT_PARAMETER_FILE).write_text("".join(parameter_lines))
    command = [str(binary.absolute()), "--model", "+", "--speedup", "1", "--wipe"]
    command += ["--defaults", BOOT_PARAMETER_FILE, "--home", f"{home.lat_deg},{home.lon_deg},{HOME_ALTITUDE_M},0"]
    with (working_directory / "output.txt").open("w") as log_file:
        process = subprocess.Popen(
            command, cwd=working_directory, stdin=subprocess.DEVNULL, stdout=log_file, stderr=log_file
        )
        try:
            yield
        finally:
            process.kill()
            process.wait()
