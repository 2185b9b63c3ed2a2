"""Scoring of valve commands against ground truth. The command packets are executed by the built-in autopilot."""

from dataclasses import dataclass

import numpy as np

from edge.config.rig import Nozzle
from firmware_bridge.logs.tlog import TlogReader
from sim.world.autopilot.autopilot import STEP_S, Autopilot
from sim.world.flight_renderer import LOG_EPOCH_S


@dataclass(frozen=True)
class SprayScore:
    """Each value is a fraction of the distance flown."""

    crop_covered: float
    non_crop_sprayed: float
    chemical_saved: float  # relative to spraying the whole labelled track

    @property
    def balanced_accuracy(self) -> float:
        return (self.crop_covered + 1 - self.non_crop_sprayed) / 2


def compute_open_intervals_s(commands: TlogReader, nozzle: Nozzle) -> list[list[float]]:
    """Return each [start, end] during which `commands` hold the output open, in a simulated flight's boot time."""
    autopilot = Autopilot()
    autopilot.parameters[f"SERVO{nozzle.servo}_TRIM"] = nozzle.closed_pwm
    port = autopilot.open_port()
    aircraft = autopilot.aircraft
    intervals_s: list[list[float]] = []

    def record_transition(boot_s: float) -> None:
        is_open = aircraft.outputs.pwm[nozzle.valve.servo - 1] == nozzle.open_pwm
        was_open = bool(intervals_s) and intervals_s[-1][1] == np.inf
        if is_open and not was_open:
            intervals_s.append([boot_s, np.inf])
        elif was_open and not is_open:
            intervals_s[-1][1] = boot_s

    for timestamp_s, packet in commands:
        command_boot_s = timestamp_s - LOG_EPOCH_S
        while aircraft.boot_s + STEP_S <= command_boot_s:
            autopilot.step()
            record_transition(aircraft.boot_s)
        autopilot.receive_packet(port, packet)
        port.drain_packets()
        record_transition(command_boot_s)
    return intervals_s


def compute_spray_score(truth: np.ndarray, open_intervals_s: list[list[float]], nozzle: Nozzle) -> SprayScore:
    """Score the intervals, shifted by the nozzle's delays. `truth` has rows of (boot_s, flown_m, label)."""
    boot_s, flown_m, labels = truth.T
    is_sprayed = np.zeros(len(boot_s), bool)
    for opened_s, closed_s in open_intervals_s:
        start, end = np.searchsorted(boot_s, [opened_s + nozzle.open_delay_s, closed_s + nozzle.close_delay_s])
        is_sprayed[start:end] = True
    distances_m = np.gradient(flown_m)

    def compute_sprayed_fraction(row_mask: np.ndarray) -> float:
        return float(np.average(is_sprayed[row_mask], weights=distances_m[row_mask]))

    return SprayScore(
        crop_covered=compute_sprayed_fraction(labels == 1),
        non_crop_sprayed=compute_sprayed_fraction(labels == 0),
        chemical_saved=1 - compute_sprayed_fraction(labels <= 1),
    )
