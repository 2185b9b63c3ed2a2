"""An `Alarm` entry for the onset of each fault of an output or of the flow meter."""

from calibration.geometry.position import round_position
from edge.core.events import Alarm
from edge.core.pose_estimator import PoseEstimator
from edge.core.state import ControllerState


class AlarmLog:
    def __init__(self, nozzle_count: int, estimator: PoseEstimator) -> None:
        self._estimator = estimator
        self._sources = ["flow meter", "valve", *(f"section {index + 1}" for index in range(nozzle_count))]
        self._faults: list[str | None] = [None] * len(self._sources)
        self._has_faults = False

    def collect_new_alarms(self, state: ControllerState) -> list[Alarm]:
        if not (self._has_faults or state.tank.fault or any(state.outputs.faults)):
            return []
        faults = [state.tank.fault, state.outputs.valve.fault, *(section.fault for section in state.outputs.sections)]
        alarms = []
        for index, fault in enumerate(faults):
            if fault and fault != self._faults[index]:
                pose = self._estimator.estimate_pose(state, state.now_s)
                position_m = round_position(complex(pose.north_m, pose.east_m)) if pose else None
                alarms.append(Alarm(state.now_s, fault, self._sources[index], position_m))
            self._faults[index] = fault
        self._has_faults = any(faults)
        return alarms
