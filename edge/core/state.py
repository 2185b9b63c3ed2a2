"""The latest value of every input that the interlocks and the controllers evaluate."""

import math
from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from calibration.geometry.position import VelocityNE
from edge.config.job import Job
from edge.config.rig import Rig
from edge.core.events import (
    CoverageLoaded,
    CoverageTile,
    Event,
    Frame,
    Hazard,
    OperatorStop,
    PreflightStatus,
    StatedWind,
    TankRefilled,
)
from edge.core.hazard_zones import HazardZones
from edge.core.impact_point import Ballistics
from edge.core.margins import POSITION_ERROR_SIGMAS
from edge.core.output_monitor import OutputMonitor
from edge.core.pose import PoseHistory
from edge.core.status import CoreStatus
from edge.core.tank import Tank
from edge.core.vehicle_state import AutopilotState
from edge.core.wind import WindSelector
from firmware_bridge import events as telemetry

if TYPE_CHECKING:
    from edge.core.geofence import Geofence

MAX_PENDING_REQUESTS = 64


class PerceptionProgress:
    """The newest frame, and the frames whose classification is outstanding. Times are those of exposure."""

    def __init__(self) -> None:
        self.latest_frame_s = -math.inf
        self.oldest_pending_s = math.inf
        self._pending_s: deque[float] = deque()

    def handle_frame(self, frame: Frame) -> None:
        self.latest_frame_s = frame.exposed_s

    def add_request(self, exposed_s: float) -> None:
        # Only the oldest request matters, so the queue stays bounded when perception has stopped.
        if len(self._pending_s) < MAX_PENDING_REQUESTS:
            self._pending_s.append(exposed_s)
            self.oldest_pending_s = self._pending_s[0]

    def complete_requests(self, exposed_s: float) -> None:
        """Remove the requests for every frame up to the one exposed at `exposed_s`."""
        while self._pending_s and self._pending_s[0] <= exposed_s:
            self._pending_s.popleft()
        self.oldest_pending_s = self._pending_s[0] if self._pending_s else math.inf


class CoverageProgress:
    """Whether every coverage tile of a job's earlier sorties has arrived."""

    def __init__(self, has_job: bool) -> None:
        self._received_tile_count = 0
        self._expected_tile_count = math.inf if has_job else 0

    @property
    def is_loaded(self) -> bool:
        return self._received_tile_count >= self._expected_tile_count

    def handle_event(self, event: CoverageTile | CoverageLoaded) -> None:
        if isinstance(event, CoverageTile):
            self._received_tile_count += 1
        else:
            self._expected_tile_count = event.tile_count


class ControllerState:
    """Routes each event to the part that it concerns. A part's attributes are written only by its own methods."""

    def __init__(self, rig: Rig, dry_run: bool = False, job: Job | None = None, uses_perception: bool = True) -> None:
        self.uses_perception = uses_perception
        self.limits = rig.spray
        self.geofence = _build_geofence(job)
        self.ballistics = Ballistics(rig, computes_scatter=self.geofence is not None)

        self.tank = Tank(rig.tank)
        self.vehicle = AutopilotState(rig)
        self.outputs = OutputMonitor(rig, dry_run)
        self.poses = PoseHistory(rig.spray.height_from, job.origin if job else None)
        self.wind_selector = WindSelector(rig.wind.limit_m_s)
        self.perception = PerceptionProgress()
        self.hazards = HazardZones(rig.spray.hazard_clearance_m)
        self.coverage_progress = CoverageProgress(has_job=job is not None)

        self.position_error_m = rig.spray.position_error_m
        self.is_preflight_passed = False
        self.is_stop_latched = False
        self._handler_by_type = self._build_handler_table()
        self.advance_time(-math.inf)

    @property
    def wind(self) -> VelocityNE:
        return self.wind_selector.velocity

    def advance_time(self, now_s: float) -> None:
        self.now_s = now_s
        self.pose = self.poses.get_pose(now_s)
        self.wind_selector.update(now_s)

    def build_status(self) -> CoreStatus:
        vehicle = self.vehicle
        return CoreStatus(
            now_s=self.now_s,
            pose=self.pose,
            pose_measured_s=self.poses.measured_s,
            origin=self.poses.origin,
            has_heartbeat=math.isfinite(vehicle.heartbeat.at_s),
            is_armed=vehicle.heartbeat.armed,
            is_switch_on=vehicle.enable_switch.is_on,
            was_switch_off=vehicle.enable_switch.was_off,
            tank_level_l=self.tank.level_l,
            commanded_volume_l=self.tank.commanded_l,
            wind=self.wind_selector.velocity,
            is_wind_known=bool(self.wind_selector.candidates),
            wind_candidates=self.wind_selector.candidates,
            is_valve_reported_open=self.outputs.valve.output.is_open,
            hazard_stop_count=self.hazards.stop_count,
        )

    def handle_event(self, event: Event) -> None:
        handler = self._handler_by_type.get(type(event))
        if handler:
            handler(event)

    def _build_handler_table(self) -> dict[type, Callable[[Any], None]]:
        return {
            telemetry.Attitude: self.poses.add_report,
            telemetry.Position: self.poses.add_report,
            telemetry.RangefinderReading: self.poses.add_report,
            telemetry.HealthReport: self.vehicle.handle_health_report,
            telemetry.Heartbeat: self.vehicle.handle_report,
            telemetry.MissionCurrent: self.vehicle.handle_report,
            telemetry.MissionItemKind: self.vehicle.handle_report,
            telemetry.ValveFeedback: self.outputs.handle_report,
            telemetry.SectionOutputs: self.outputs.handle_report,
            telemetry.RcChannels: self._handle_rc_channels,
            telemetry.WindEstimate: self.wind_selector.handle_event,
            telemetry.GpsAccuracy: self._handle_gps_accuracy,
            telemetry.FlowMeterReading: self._handle_meter_reading,
            telemetry.Rebooted: self._handle_reboot,
            StatedWind: self.wind_selector.handle_event,
            Frame: self.perception.handle_frame,
            Hazard: self.hazards.handle_hazard,
            PreflightStatus: self._handle_preflight_status,
            OperatorStop: self._handle_operator_stop,
            TankRefilled: lambda event: self.tank.set_level(event.level_l),
            CoverageTile: self.coverage_progress.handle_event,
            CoverageLoaded: self.coverage_progress.handle_event,
        }

    def _handle_preflight_status(self, status: PreflightStatus) -> None:
        self.is_preflight_passed = status.passed

    def _handle_operator_stop(self, stop: OperatorStop) -> None:
        self.is_stop_latched = stop.is_latched

    def _handle_reboot(self, _: telemetry.Rebooted) -> None:
        self.poses.reset()
        self.vehicle.reset()

    def _handle_gps_accuracy(self, accuracy: telemetry.GpsAccuracy) -> None:
        self.position_error_m = max(self.limits.position_error_m, POSITION_ERROR_SIGMAS * accuracy.sigma_m)

    def _handle_meter_reading(self, reading: telemetry.FlowMeterReading) -> None:
        if self.tank.is_metered:
            self.tank.handle_meter_reading(reading, self.vehicle.heartbeat.armed)

    def _handle_rc_channels(self, channels: telemetry.RcChannels) -> None:
        self.vehicle.handle_rc_channels(channels)
        if self.vehicle.enable_switch.is_off:
            self.tank.acknowledge_fault()
        if self.vehicle.poll_refill_switch(channels.at_s):
            self.tank.set_level(math.inf)


def _build_geofence(job: Job | None) -> "Geofence | None":
    if job is None:
        return None
    from edge.core.geofence import Geofence  # shapely is loaded only for a job

    return Geofence(job.allowed_wkt)
