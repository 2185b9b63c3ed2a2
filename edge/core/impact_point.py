"""Where the liquid that leaves each nozzle now will land."""

import math
from typing import NamedTuple

from calibration.geometry.position import PositionNE, VelocityNE
from edge.config.rig import Rig
from edge.core.droplet_model import ASSUMED_DOWNWASH_M_S, ASSUMED_DROPLETS, FINE_DIAMETER_RATIO, DropletModel
from edge.core.pose import Pose

MIN_SPEED_M_S = 0.01  # a stationary nozzle still needs a direction


class ImpactPrediction(NamedTuple):
    """The lists have an entry for each nozzle."""

    at_s: float
    positions: list[PositionNE]
    velocities: list[VelocityNE]
    widths_m: list[float]  # across each nozzle's track
    throw_s: float  # a droplet lands this many seconds of the nozzle's velocity ahead
    scatter_m: float  # the radius around each position in which droplets may land

    def extrapolate_position(self, nozzle_index: int, time_s: float) -> PositionNE:
        return self.positions[nozzle_index] + self.velocities[nozzle_index] * (time_s - self.at_s)


NO_IMPACT = ImpactPrediction(at_s=0, positions=[], velocities=[], widths_m=[], throw_s=0, scatter_m=0)


def compute_cos_crab_angle(pose: Pose) -> float:
    """Return the fraction of a boom's width that lies across the track."""
    north_m_s, east_m_s, _ = pose.velocity_m_s
    return abs(math.cos(math.atan2(east_m_s, north_m_s) - pose.angles_rad[2]))


class Ballistics:
    """Without `droplets` the aim is straight down, and the whole drift of an assumed spray counts as scatter."""

    def __init__(self, rig: Rig, computes_scatter: bool = True) -> None:
        """Only the geofence needs the scatter. If it is not computed, it is infinite."""
        self._computes_scatter = computes_scatter
        self._offsets_m = [nozzle.offset_m for nozzle in rig.nozzles]
        self._swaths_m = [nozzle.swath_m for nozzle in rig.nozzles]
        self._boom_down_m = rig.nozzle.offset_m[2]
        self._aims_downwind = rig.droplets is not None
        droplets = rig.droplets or ASSUMED_DROPLETS
        downwash_m_s = rig.downwash_m_s or (0.0 if rig.droplets else ASSUMED_DOWNWASH_M_S)
        self._droplet_model = DropletModel(droplets, downwash_m_s)
        fine_droplets = droplets.model_copy(update={"median_um": droplets.median_um * FINE_DIAMETER_RATIO})
        self._fine_droplet_model = DropletModel(fine_droplets, downwash_m_s)

    def compute_drift(self, pose: Pose, wind: VelocityNE) -> complex:
        """Return the offset from below the boom to where its liquid lands."""
        if not self._aims_downwind:
            return 0j
        drift_s, throw_s = self._droplet_model.compute_fall_times_s(pose.height_m - self._boom_down_m)
        return wind * drift_s + complex(*pose.velocity_m_s[:2]) * throw_s

    def compute_fine_drift(self, pose: Pose, wind: VelocityNE) -> complex:
        """Return the offset from the predicted impact point to where fine droplets land in the mean wind."""
        drift_s, throw_s = self._fine_droplet_model.compute_fall_times_s(pose.height_m - self._boom_down_m)
        return wind * drift_s + complex(*pose.velocity_m_s[:2]) * throw_s - self.compute_drift(pose, wind)

    def predict_impact(
        self, now_s: float, pose: Pose, wind: VelocityNE, candidate_winds: tuple[VelocityNE, ...] = ()
    ) -> ImpactPrediction:
        """Aim for `wind`. The scatter covers each of `candidate_winds`, or `wind` alone if there are none."""
        lever_arms = [pose.get_lever_arm(offset_m) for offset_m in self._offsets_m]
        velocity = complex(*pose.velocity_m_s[:2])
        rotation_rate = 1j * pose.angle_rates_rad_s[2]
        positions = [complex(pose.north_m, pose.east_m) + arm for arm in lever_arms]
        velocities = [velocity + rotation_rate * arm or MIN_SPEED_M_S for arm in lever_arms]
        # A single nozzle wets the same width in any direction. A boom's nozzles overlap as it crabs.
        width_fraction = compute_cos_crab_angle(pose) if len(lever_arms) > 1 else 1
        fall_height_m = pose.height_m - self._boom_down_m
        drift_s = throw_s = 0.0
        if self._aims_downwind:
            drift_s, throw_s = self._droplet_model.compute_fall_times_s(fall_height_m)
            positions = [
                position + wind * drift_s + nozzle_velocity * throw_s
                for position, nozzle_velocity in zip(positions, velocities, strict=True)
            ]
        scatter_m = math.inf
        if self._computes_scatter:
            aim_m = wind * drift_s + velocity * throw_s
            winds = candidate_winds or (wind,)
            scatter_m = self._droplet_model.compute_scatter_m(fall_height_m, velocity, winds, aim_m)
        widths_m = [swath_m * width_fraction for swath_m in self._swaths_m]
        return ImpactPrediction(now_s, positions, velocities, widths_m, throw_s, scatter_m)
