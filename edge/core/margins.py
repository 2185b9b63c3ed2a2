"""How far from forbidden ground a nozzle must stay."""

from edge.config.rig import Rig
from firmware_bridge.valve import LEASE_S

REPLAN_INTERVAL_S = 0.04
TICK_S = 0.025  # the longest interval between steps, and so the longest that a stale input goes unnoticed
MAX_CLOCK_SKEW_S = 0.1  # a timestamp further than this in the future means that a clock is wrong
MIN_STEP_INTERVAL_S = 0.001  # so that a flood on the link cannot starve the other processes
LEASE_EXPIRY_DELAY_S = 0.04  # ArduPilot closes up to 30 ms after a lease ends
SECTION_CLOSE_TIMEOUT_S = LEASE_S - TICK_S  # so that a stuck section stops no later than an expired lease
MAX_LATERAL_ACCELERATION_M_S2 = 2.5  # ArduCopter's default WPNAV_ACCEL
MIN_REOPEN_HYSTERESIS_M = 0.25
POSITION_ERROR_SIGMAS = 3  # in spray.position_error_m


class Margins:
    def __init__(self, rig: Rig) -> None:
        boom = rig.nozzle
        timeout_s = LEASE_S + LEASE_EXPIRY_DELAY_S
        if boom.driver == "px4_actuator" and boom.hardware_timeout_s:
            timeout_s = boom.hardware_timeout_s
        self.shutoff_delay_s = timeout_s + boom.close_delay_s  # how long liquid runs after the last command
        # The fans of a boom overlap by half, so each reaches the middle of its neighbour's swath.
        self.fan_m = max(nozzle.swath_m for nozzle in rig.nozzles) / 2 if len(rig.nozzles) > 1 else 0.0
        # The fraction of each swath that may fall on ground that is already sprayed, or has a rate of 0.
        self.overlap_fractions = [min(rig.spray.overlap_m / nozzle.swath_m, 0.5) for nozzle in rig.nozzles]

    def compute_run_out_s(self, committed_s: float = 0.0) -> float:
        """Return how far ahead a decision to stay open commits a nozzle that is already committed for `committed_s`."""
        return max(committed_s, self.shutoff_delay_s) + REPLAN_INTERVAL_S + TICK_S

    def compute_side_margin_m(self, position_error_m: float, throw_s: float, scatter_m: float) -> float:
        """Return the margin beyond the edge of the swath, in every direction."""
        return self.fan_m + position_error_m + scatter_m + self.compute_swerve_m(throw_s)

    def compute_swerve_m(self, throw_s: float) -> float:
        """Return how far a lateral acceleration during the run-out moves the impact point."""
        swerve_s = self.compute_run_out_s()
        return MAX_LATERAL_ACCELERATION_M_S2 * swerve_s * (swerve_s / 2 + throw_s)

    def compute_reopen_margin_m(self, position_error_m: float) -> float:
        """Return the additional clearance that a nozzle needs to open after the geofence closed it."""
        return MIN_REOPEN_HYSTERESIS_M + position_error_m / 2
