"""The core's interpretation of events, for callers that need the aircraft's state but no spray decision."""

from edge.config.job import Job
from edge.config.rig import Rig
from edge.core.events import Event
from edge.core.interlocks import INTERLOCKS
from edge.core.pose import Pose
from edge.core.reasons import Reason
from edge.core.state import ControllerState
from edge.core.status import CoreStatus


class StateTracker:
    def __init__(self, rig: Rig, job: Job | None = None) -> None:
        self._state = ControllerState(rig, job=job)

    @property
    def status(self) -> CoreStatus:
        """The status as of the latest `advance_time`."""
        return self._state.build_status()

    def handle_event(self, event: Event) -> None:
        self._state.handle_event(event)

    def advance_time(self, now_s: float) -> None:
        self._state.advance_time(now_s)

    def is_interlock_active(self, reason: str) -> bool:
        return not INTERLOCKS[Reason(reason)](self._state)

    def get_pose(self, time_s: float) -> Pose:
        return self._state.poses.get_pose(time_s)

    def compute_drift(self, pose: Pose) -> complex:
        """Return the offset from below the boom to the impact point, in the current wind."""
        return self._state.ballistics.compute_drift(pose, self._state.wind)
