"""Compare the time to load an autopilot log with that of pymavlink's message loop."""

import copy
import math
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from time import process_time
from typing import Any

from pymavlink import mavutil
from typing_extensions import TypedDict

from firmware_bridge.framing import decode_packet, mavlink
from firmware_bridge.logs import open_log
from firmware_bridge.logs.tlog import encode_tlog_entry
from sim.world.dataflash_writer import build_copter_tables, encode_dataflash
from sim.world.flight_renderer import LOG_EPOCH_S, Route, simulate_route

POSE_MESSAGE_TYPES = ["GLOBAL_POSITION_INT", "ATTITUDE", "DISTANCE_SENSOR", "POS", "ATT", "XKF1", "RFND"]
LAP_ROUTE = Route((60j, 20 + 60j, 20, 0))
LAP_GAP_S = 0.02

TimedMessage = tuple[float, Any]  # a boot time, and a pymavlink message


class LogLoadingComparison(TypedDict):
    """The dictionaries are keyed by loader."""

    log: str
    megabytes: float
    positions: dict[str, int]  # the number of position messages read
    cpu_s: dict[str, float]  # the minimum over the rounds
    speed_up: dict[str, float]


def write_simulated_logs(directory: Path, duration_s: float) -> list[Path]:
    """Repeat one simulated lap for `duration_s`. Return the paths of its tlog and its DataFlash log."""
    messages = [
        (autopilot.aircraft.boot_s, decode_packet(packet))
        for autopilot, packets in simulate_route(LAP_ROUTE, 8)
        for packet in packets
    ]
    first_boot_s = messages[0][0]
    tlog_path = directory / "flight.tlog"
    write_repeated_tlog(tlog_path, messages, (first_boot_s, messages[-1][0] + LAP_GAP_S), first_boot_s + duration_s)
    return [tlog_path, write_dataflash_copy(tlog_path, directory)]


def write_repeated_tlog(
    path: Path,
    messages: Sequence[TimedMessage],
    lap_s: tuple[float, float],
    end_boot_s: float,
    shift_deg: tuple[float, float] = (0, 0),
) -> None:
    """Write `messages` up to the lap, which is a range of boot times, and then repeat the lap until `end_boot_s`.

    Each repetition adds `shift_deg` to the latitude and longitude.
    """
    lap_start_s, lap_end_s = lap_s
    lap_duration_s = lap_end_s - lap_start_s
    encoder = mavlink.MAVLink(None, 1, 1)
    with path.open("wb") as file:
        for lap_index in range(math.ceil((end_boot_s - lap_start_s) / lap_duration_s)):
            offset_s = lap_index * lap_duration_s
            for boot_s, message in messages:
                if boot_s >= min(lap_end_s, end_boot_s - offset_s):
                    break
                if lap_index and boot_s < lap_start_s:
                    continue
                shifted_message = copy.copy(message)
                shifted_message.time_boot_ms = getattr(message, "time_boot_ms", 0) + round(offset_s * 1e3)
                if hasattr(message, "lat"):
                    shifted_message.lat += round(lap_index * shift_deg[0] * 1e7)
                    shifted_message.lon += round(lap_index * shift_deg[1] * 1e7)
                file.write(encode_tlog_entry(LOG_EPOCH_S + boot_s + offset_s, shifted_message.pack(encoder)))


def write_dataflash_copy(tlog_path: Path, directory: Path) -> Path:
    """Write the first boot of a tlog as a DataFlash log in `directory`, and return its path."""
    path = directory / "flight.BIN"
    path.write_bytes(encode_dataflash(build_copter_tables(open_log(tlog_path).segments[0])))
    return path


def compare_log_loaders(path: Path, round_count: int) -> LogLoadingComparison:
    """pymavlink is timed twice, because it does not decode the messages that a type filter excludes."""
    baselines: dict[str, Callable[[Path], int]] = {
        "pymavlink": partial(_load_with_pymavlink, message_types=None),
        "pymavlink_poses_only": partial(_load_with_pymavlink, message_types=POSE_MESSAGE_TYPES),
    }
    loaders = {"sprayline": _load_with_sprayline, **baselines}
    min_cpu_s = dict.fromkeys(loaders, math.inf)
    position_counts = {}
    for _ in range(round_count):
        for name, load_log in loaders.items():
            started_s = process_time()
            position_counts[name] = load_log(path)
            min_cpu_s[name] = min(min_cpu_s[name], process_time() - started_s)
    return {
        "log": path.name,
        "megabytes": round(path.stat().st_size / 1e6, 1),
        "positions": position_counts,
        "cpu_s": {name: round(cpu_s, 3) for name, cpu_s in min_cpu_s.items()},
        "speed_up": {name: round(min_cpu_s[name] / min_cpu_s["sprayline"], 1) for name in baselines},
    }


def _load_with_sprayline(path: Path) -> int:
    """Load the log and build its trajectory. Return the number of positions."""
    log = open_log(path)
    log.build_trajectory()
    return sum(len(segment.position) for segment in log.segments)


def _load_with_pymavlink(path: Path, message_types: list[str] | None) -> int:
    """Read the messages of `message_types`, or all of them for None. Return the number of positions."""
    connection = mavutil.mavlink_connection(str(path.absolute()))
    positions = []
    while message := connection.recv_match(type=message_types):
        if message.get_type() == "POS":
            positions.append((message.Lat, message.Lng))
        elif message.get_type() == "GLOBAL_POSITION_INT":
            positions.append((message.lat, message.lon))
    connection.close()
    return len(positions)
