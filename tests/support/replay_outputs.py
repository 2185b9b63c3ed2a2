"""Reading and scoring the outputs of a replay, and deriving inputs from a rendered flight."""

import json

import numpy as np

from firmware_bridge.logs.tlog import TlogReader, encode_tlog_entry
from sim.demo import DEMO_RIG
from sim.world.flight_renderer import LOG_EPOCH_S
from sim.world.scoring import compute_open_intervals_s, compute_spray_score


def read_summary(output_directory):
    return json.loads((output_directory / "summary.json").read_text())


def read_commands(output_directory):
    """Return (timestamp_s, packet) for each command."""
    return list(TlogReader(output_directory / "commands.tlog"))


def read_truth(flight):
    return np.loadtxt(flight.truth_path, delimiter=",", skiprows=1)


def read_open_intervals_s(output_directory):
    """Return rows of (opened_s, closed_s). Timestamps in Unix time are converted to boot time."""
    return (
        np.array(compute_open_intervals_s(TlogReader(output_directory / "commands.tlog"), DEMO_RIG.nozzle))
        % LOG_EPOCH_S
    )


def score_replay(flight, output_directory, offset_s=0):
    """`offset_s` converts the commands' clock to the flight's boot time."""
    return compute_spray_score(
        read_truth(flight), (read_open_intervals_s(output_directory) + offset_s).tolist(), DEMO_RIG.nozzle
    )


def has_assumption(summary, substring):
    return any(substring in assumption for assumption in summary["assumptions"])


def read_log_entries(flight):
    """Return (video_s, timestamp_s, packet) for each packet of the flight's log."""
    first_frame_s = LOG_EPOCH_S + flight.first_frame_boot_s
    return [(timestamp_s - first_frame_s, timestamp_s, packet) for timestamp_s, packet in TlogReader(flight.log_path)]


def write_tlog(path, entries):
    """Write the (timestamp_s, packet) `entries`, and return `path`."""
    path.write_bytes(b"".join(encode_tlog_entry(timestamp_s, packet) for timestamp_s, packet in entries))
    return path
