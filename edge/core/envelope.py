"""What a rig can do in steady, level flight at a given height, speed and wind. For checks before a flight.

`wind` is the air's velocity. Without `heading_rad`, the result is the worst over all headings.
"""

import cmath
import math
from dataclasses import dataclass

from calibration.geometry.position import VelocityNE
from edge.config.rig import Rig
from edge.core.crop_lookup import MIN_VIEW_COUNT
from edge.core.frame_scheduler import EDGE_MARGIN_M, HAZARD_RANGE_M, PERCEPTION_LATENCY_S, compute_corridor
from edge.core.impact_point import Ballistics
from edge.core.margins import Margins
from edge.core.pose import Pose

TILT_RAD_PER_M_S = math.radians(2.1)  # of airspeed; measured on ArduCopter SITL's quadcopter
HEADING_COUNT = 24
FULL_VIEW_COUNT = 4  # the views in one decision of a `field` model
CANDIDATE_TILTS_DEG = range(0, 61, 5)  # up to the limit of camera.tilt_deg


@dataclass(frozen=True)
class MarginParts:
    """The distances that the geofence keeps between the edge of a swath and forbidden ground."""

    position_m: float
    drift_m: float  # fine droplets in a gust; without `droplets`, the whole drift
    fan_m: float
    swerve_m: float
    reopen_m: float  # additional, before a nozzle that the geofence closed opens again
    run_out_m: float  # additional, ahead only

    @property
    def side_m(self) -> float:
        """The margin in every direction."""
        return self.position_m + self.drift_m + self.fan_m + self.swerve_m


def _build_poses(height_m: float, speed_m_s: float, wind: VelocityNE, heading_rad: float | None) -> list[Pose]:
    """A multicopter tilts toward its velocity through the air."""
    all_headings = [math.tau * index / HEADING_COUNT for index in range(HEADING_COUNT)]
    poses = []
    for heading in all_headings if heading_rad is None else [heading_rad]:
        forward = cmath.rect(1, heading)
        velocity = speed_m_s * forward
        tilt_rad = TILT_RAD_PER_M_S * (velocity - wind) / forward
        angles_rad = tilt_rad.imag, -tilt_rad.real, heading
        poses.append(Pose(0, 0, height_m, angles_rad, (velocity.real, velocity.imag, 0), (0, 0, 0)))
    return poses


def compute_margin_parts(
    rig: Rig, height_m: float, speed_m_s: float, wind: VelocityNE, heading_rad: float | None = None
) -> MarginParts:
    margins, ballistics = Margins(rig), Ballistics(rig)
    impacts = [
        ballistics.predict_impact(0, pose, wind) for pose in _build_poses(height_m, speed_m_s, wind, heading_rad)
    ]
    return MarginParts(
        position_m=rig.spray.position_error_m,
        drift_m=max(impact.scatter_m for impact in impacts),
        fan_m=margins.fan_m,
        swerve_m=margins.compute_swerve_m(impacts[0].throw_s),
        reopen_m=margins.compute_reopen_margin_m(rig.spray.position_error_m),
        run_out_m=speed_m_s * margins.compute_run_out_s(),
    )


def compute_visible_range_m(
    rig: Rig, height_m: float, speed_m_s: float, wind: VelocityNE, heading_rad: float | None = None
) -> float:
    """Return how far ahead of its liquid every nozzle's track is classified; -infinity if one is not in the frame."""
    camera = rig.camera.build_camera(*rig.camera.size_px)
    ballistics = Ballistics(rig)
    range_m = math.inf
    for pose in _build_poses(height_m, speed_m_s, wind, heading_rad):
        pixel_from_ground = camera.compute_pixel_from_ground(0, 0, height_m, pose.angles_rad)
        drift = ballistics.compute_drift(pose, wind)
        for nozzle in rig.nozzles:
            corridor = compute_corridor(nozzle, camera, pose, drift, pixel_from_ground)
            if corridor is None:
                return -math.inf
            range_m = min(range_m, corridor.visible_m[1] - EDGE_MARGIN_M)
    return range_m


def _compute_lead_s(rig: Rig, view_count: int) -> float:
    """Return the time from a cell's first view to the valve's response, if every frame is classified."""
    nozzle = rig.nozzle
    return max(nozzle.open_delay_s, nozzle.close_delay_s) + PERCEPTION_LATENCY_S + view_count / rig.camera.fps


def is_track_visible(
    rig: Rig, height_m: float, speed_m_s: float, wind: VelocityNE, heading_rad: float | None = None
) -> bool:
    """Whether the camera sees the ground where each nozzle's liquid will land, early enough to switch its valve."""
    range_m = compute_visible_range_m(rig, height_m, speed_m_s, wind, heading_rad)
    return range_m >= speed_m_s * _compute_lead_s(rig, MIN_VIEW_COUNT)


def compute_required_range_m(rig: Rig, speed_m_s: float) -> float:
    """Return the visible range at which each cell gets all of its views, and the hazard stop has its clearance."""
    range_m = speed_m_s * _compute_lead_s(rig, FULL_VIEW_COUNT) + rig.spray.shortest_run_m
    if not rig.spray.hazard_stop:
        return range_m
    close_lead_s = rig.nozzle.close_delay_s + PERCEPTION_LATENCY_S + MIN_VIEW_COUNT / rig.camera.fps
    return max(range_m, speed_m_s * close_lead_s + HAZARD_RANGE_M)


def find_min_tilt_deg(
    rig: Rig, height_m: float, speed_m_s: float, wind: VelocityNE, heading_rad: float | None = None
) -> int | None:
    """Return the smallest of CANDIDATE_TILTS_DEG that gives the required range, or None if none does."""
    required_m = compute_required_range_m(rig, speed_m_s)
    for tilt_deg in CANDIDATE_TILTS_DEG:
        tilted_rig = rig.model_copy(update={"camera": rig.camera.model_copy(update={"tilt_deg": tilt_deg})})
        if compute_visible_range_m(tilted_rig, height_m, speed_m_s, wind, heading_rad) >= required_m:
            return tilt_deg
    return None
