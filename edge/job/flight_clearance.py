"""The distance that the aircraft's track must keep from a no-fly area."""

from edge.config.rig import Rig

MIN_AIRCRAFT_RADIUS_M = 1.0
RADIUS_PER_ROTOR_DIAMETER = 1.5  # to the rotor tips of a hexacopter
TRACK_DEVIATION_M = 0.5  # of the aircraft from a straight leg, including its overshoot at a stop


def compute_aircraft_radius_m(rig: Rig) -> float:
    """Return the distance from the autopilot to the outermost nozzle or rotor tip."""
    rotor_radius_m = RADIUS_PER_ROTOR_DIAMETER * rig.airframe.rotor_diameter_m if rig.airframe else 0
    nozzle_radius_m = max(abs(complex(*nozzle.offset_m[:2])) for nozzle in rig.nozzles)
    return max(MIN_AIRCRAFT_RADIUS_M, rotor_radius_m, nozzle_radius_m)


def compute_flight_clearance_m(rig: Rig) -> float:
    return compute_aircraft_radius_m(rig) + rig.spray.position_error_m + TRACK_DEVIATION_M
