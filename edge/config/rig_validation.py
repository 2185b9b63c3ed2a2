"""Checks that the sections of a rig are consistent with each other."""

from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from edge.config.rig import Rig

MAX_SWATH_OVERLAP_M = 0.02


def find_consistency_errors(rig: "Rig") -> Iterator[str]:
    yield from _find_section_errors(rig)
    yield from _find_flow_errors(rig)
    valve = rig.valve
    outputs = [
        f"relay {output.relay}" if output.driver == "relay" else f"servo {output.servo}"
        for output in (valve, *valve.sections)
    ]
    for output, use_count in Counter([*outputs, f"servo {rig.pump.servo}" if rig.pump else ""]).items():
        if use_count > 1:
            yield f"{output} is used {use_count} times; give each valve and the pump an output of its own"
    if rig.droplets and rig.spray.drift:
        yield "spray.drift is none, but droplets says how they drift; remove one of them"


def _find_section_errors(rig: "Rig") -> Iterator[str]:
    if len(rig.nozzles) > 1 and not rig.master:
        yield "several nozzles need a master valve, because only one output can be leased; add master"
    if rig.master and any(nozzle.driver in ("sprayer", "px4_actuator") for nozzle in rig.nozzles):
        yield "behind a master valve, a nozzle's driver is servo or relay"
    if (rig.master or rig.pump) and rig.nozzle.driver == "px4_actuator":
        yield "px4_actuator drives one nozzle, with no master valve or pump"
    if rig.pump and rig.nozzle.driver == "sprayer":
        yield "the sprayer driver runs its own pump; remove pump, or choose another driver"
    if any(path[0] == "nozzles" and path[-1] in ("offset_m", "swath_m") for path in rig.placeholder_paths):
        return  # the nominal values are the same for every nozzle
    for left, right in pairwise(sorted(rig.nozzles, key=lambda nozzle: nozzle.offset_m[1])):
        if right.offset_m[1] - left.offset_m[1] < (left.swath_m + right.swath_m) / 2 - MAX_SWATH_OVERLAP_M:
            yield "two nozzles' swaths overlap; give each its offset_m, and their spacing as swath_m"


def _find_flow_errors(rig: "Rig") -> Iterator[str]:
    # 0 for no flow, 1 for a constant flow, 2 for a curve.
    point_counts = {min(len(nozzle.flow_curve), 2) for nozzle in rig.nozzles}
    if len(point_counts) > 1:
        yield "give flow_l_min in the same way for every nozzle"
    if rig.pump and point_counts == {1}:
        yield "with a pump, give each nozzle's flow_l_min as [pwm, litres a minute] pairs"
    if point_counts == {2} and not rig.pump:
        yield "flow_l_min is a curve, so add the pump that it was measured with"
    pump = rig.valve.pump
    if pump and point_counts == {2} and not pump.off_pwm + 20 <= pump.min_pwm < pump.max_pwm:
        yield "the nozzles' flow curves must share a range of PWM that lies above pump.off_pwm"
    if rig.tank and point_counts == {0}:
        yield "a tank's level needs each nozzle's flow_l_min"
    if rig.tank and rig.tank.reserve_l >= rig.tank.capacity_l:
        yield "tank.reserve_l must be less than tank.capacity_l"
    if rig.tank and rig.tank.refill_channel and rig.tank.refill_channel == rig.spray.enable_channel:
        yield "tank.refill_channel must not be the enable channel"
