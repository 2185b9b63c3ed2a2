"""A rendered flight with its optical flow, for the tests of synchronization and mount calibration."""

from types import SimpleNamespace

from edge.common.video import open_video
from firmware_bridge.logs import open_log
from ground.footage.optical_flow import GroundTracker, track_video
from sim.demo import DEMO_RIG
from sim.sitl.harness import replace_rig_settings
from sim.world.flight_renderer import Route, render_flight

MOUNT_ANGLES_DEG = {"tilt_deg": 15, "roll_deg": 3, "yaw_deg": -4}
FRAME_PERIOD_S = 1 / 30


def render_tracked_flight(crop, directory):
    """Render a long leg and a short return with `MOUNT_ANGLES_DEG`, and track them with the default rig."""
    rig = replace_rig_settings(DEMO_RIG, camera=MOUNT_ANGLES_DEG)
    route = Route((1j, 40j, 4 + 40j, 4 + 30j))
    flight = render_flight(crop, rig, route, directory / "flight", (320, 180))
    tracker = GroundTracker(DEMO_RIG.camera, (320, 180))
    point_matches = list(track_video(open_video(flight.video_path), tracker))
    segment = open_log(flight.log_path).segments[0]
    return SimpleNamespace(
        flight=flight,
        segment=segment,
        point_matches=point_matches,
        camera=tracker.camera,
        start_s=flight.first_frame_boot_s,
    )
