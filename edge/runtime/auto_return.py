"""The optional return to launch when the tank is empty (`tank.auto_return`).

RTL flies straight, so it is commanded only from a position whose straight path home is clear of the no-fly area. Until
then the aircraft continues its mission, which avoids that area.
"""

import math
from collections.abc import Callable

from calibration.geometry.position import PositionNE, to_xy
from edge.config.job import Job
from edge.config.rig import Rig
from edge.core.margins import MAX_LATERAL_ACCELERATION_M_S2
from edge.core.reasons import Reason
from edge.core.status import CoreStatus
from edge.job.flight_clearance import compute_flight_clearance_m
from firmware_bridge.session import Session

CHECK_INTERVAL_S = 0.5
MAX_REQUEST_COUNT = 3  # in one flight
BRAKING_DELAY_S = 1.5  # the command's latency, and the time to reach full deceleration
TRIGGERING_INTERLOCKS = Reason.TANK_EMPTY, Reason.NO_FLOW
# With any of these, the aircraft is not on a spray leg under its own control, or its position or level is in doubt.
BLOCKING_INTERLOCKS = (
    Reason.NO_HEARTBEAT,
    Reason.TANK_LEVEL_UNKNOWN,
    Reason.FAILSAFE,
    Reason.POSE_TOO_OLD,
    Reason.FAR_FROM_FIELD,
    Reason.MISSION_ITEM,
    Reason.TAKING_OFF_OR_LANDING,
    Reason.SWITCH_OFF,
    Reason.NO_GPS_FIX,
    Reason.EKF_UNHEALTHY,
    Reason.POSITION_JUMPED,
    Reason.PREFLIGHT_NOT_PASSED,
)


class AutoReturn:
    """Requests one return in each flight. If the pilot then selects AUTO again, it does not intervene."""

    def __init__(self, rig: Rig, job: Job | None, session: Session) -> None:
        self._session = session
        self.is_enabled = bool(rig.tank and rig.tank.auto_return)
        self._clearance_m = compute_flight_clearance_m(rig)
        self._no_fly_area = None
        if self.is_enabled and job:
            from edge.job.geometry import build_no_fly_area  # shapely is loaded only for a job

            self._no_fly_area = build_no_fly_area(job)
            self._is_path_clear(0j, 0j, 0j)  # builds the spatial index before the first control step
        self._request_count = 0
        self._next_check_s = -math.inf

    def request_if_due(self, now_s: float, status: CoreStatus, is_interlock_active: Callable[[str], bool]) -> None:
        session = self._session
        if not self.is_enabled:
            return
        if not session.is_armed_in_auto:
            has_returned = self._request_count > 0 and not session.is_disarmed
            self._request_count = MAX_REQUEST_COUNT if has_returned else 0
            return
        if now_s < self._next_check_s or self._request_count >= MAX_REQUEST_COUNT:
            return
        self._next_check_s = now_s + CHECK_INTERVAL_S
        if not any(map(is_interlock_active, TRIGGERING_INTERLOCKS)) or any(
            map(is_interlock_active, BLOCKING_INTERLOCKS)
        ):
            return
        if status.origin is None or session.home_deg is None:
            return
        position = complex(status.pose.north_m, status.pose.east_m)
        velocity = complex(*status.pose.velocity_m_s[:2])
        stop_position = position + velocity * (abs(velocity) / 2 / MAX_LATERAL_ACCELERATION_M_S2 + BRAKING_DELAY_S)
        if self._is_path_clear(position, stop_position, status.origin.to_position(*session.home_deg)):
            self._request_count += 1
            session.request_return(now_s)

    def _is_path_clear(self, position: PositionNE, stop_position: PositionNE, home: PositionNE) -> bool:
        """The aircraft turns for home somewhere between `position` and `stop_position`."""
        if self._no_fly_area is None:
            return True
        import shapely

        shapely.prepare(self._no_fly_area)
        swept_area = shapely.multipoints([to_xy(position), to_xy(stop_position), to_xy(home)]).convex_hull
        return not shapely.intersects(self._no_fly_area, swept_area.buffer(self._clearance_m))
