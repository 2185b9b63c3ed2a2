"""The simulated camera in real time: it renders the simulator's true pose, and serves the frames to `fly`."""

import time
from collections import deque
from enum import Enum
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from calibration.geometry.geodesy import LocalFrame
from calibration.geometry.position import to_north_east
from edge.cameras import FrameServer
from edge.config.rig import CameraSettings
from sim.sitl.worker import BackgroundThread
from sim.world.camera import SimCamera, Site
from sim.world.vehicle import VehicleState

MAX_STATE_COUNT = 60_000  # ten minutes at 100 Hz
INJECTED_LAG_S = 1


class CameraFault(str, Enum):
    BLOCK = "block"  # no frames
    REPEAT = "repeat"  # the same image with new timestamps
    LAG = "lag"  # timestamps that are INJECTED_LAG_S old


class SiteOrigin(NamedTuple):
    frame: LocalFrame
    altitude_m: float


class LiveCamera(BackgroundThread):
    def __init__(self, settings: CameraSettings, site: Site) -> None:
        self._settings = settings
        self._server = FrameServer(Path(settings.source))
        self.states: deque[tuple[float, VehicleState]] = deque(maxlen=MAX_STATE_COUNT)  # arrival times and true states
        self.fault: CameraFault | None = None
        self.origin: SiteOrigin | None = None
        self._frame: np.ndarray | None = None
        self._next_frame_s = time.monotonic()
        self.set_site(site)

    def set_site(self, site: Site) -> None:
        """Render `site` from the next frame onwards."""
        self._camera = SimCamera(site, self._settings.build_camera(*self._settings.size_px), 0)

    def handle_sim_state(self, at_s: float, message: Any) -> None:
        """Store the vehicle's true state. The first position received becomes the site's origin."""
        lat_deg = message.lat_int / 1e7
        lon_deg = message.lon_int / 1e7
        if self.origin is None:
            self.origin = SiteOrigin(LocalFrame(lat_deg, lon_deg), message.alt)
        north_m, east_m = to_north_east(self.origin.frame.to_position(lat_deg, lon_deg))
        angles_rad = message.roll, message.pitch, message.yaw
        velocity_m_s = message.vn, message.ve, message.vd
        state = VehicleState(north_m, east_m, message.alt - self.origin.altitude_m, angles_rad, velocity_m_s)
        self.states.append((at_s, state))

    def run_once(self) -> None:
        self._next_frame_s = max(self._next_frame_s + 1 / self._settings.fps, time.monotonic())
        time.sleep(max(self._next_frame_s - time.monotonic(), 0))
        if not self.states or self.fault == CameraFault.BLOCK:
            return
        exposed_s, state = self.states[-1]
        if self._frame is None or self.fault != CameraFault.REPEAT:
            self._frame = self._camera.render_frame(state, exposed_s)
        lag_s = INJECTED_LAG_S if self.fault == CameraFault.LAG else 0
        self._server.publish_frame(self._frame, exposed_s - lag_s)

    def close(self) -> None:
        self._server.close()
