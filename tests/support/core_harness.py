"""Flies the pure core straight over a known map, with telemetry into which a test can inject faults."""

import math

import numpy as np
import shapely

from calibration.geometry.geodesy import LocalFrame
from edge.config.job import Job
from edge.config.rig import Rig
from edge.core.events import CoverageLoaded, CropGrid, Frame, PreflightStatus, SwathSegment, TankRefilled
from edge.core.perception_spec import PerceptionSpec
from edge.core.step import ALL_CLOSED, Core
from firmware_bridge import events as telemetry
from sim.replay.playback import RUNTIME_HEALTH_CHECKS, build_output_feedback

HOME = LocalFrame(52.0, 5.0)
CELL_SIZE_M, GRID_HALF_SIZE_M = 0.2, 40
CALM_ESTIMATE_M_S = 1e-9, 0  # exactly 0 is not an estimate


def make_rig(nozzle=(), **spray):
    nozzle = {"servo": 11, "swath_m": 1, "open_delay_s": 0.12, "close_delay_s": 0.08, **dict(nozzle)}
    return Rig.model_validate(
        {"camera": {"hfov_deg": 82}, "nozzles": [nozzle], "spray": {"enable_channel": 8, **spray}}
    )


def make_boom_rig(count=4, flow_l_min=((1200, 0.15), (1500, 0.4), (1900, 0.9)), **sections):
    """Nozzles half a metre apart, from left to right."""
    nozzle = {"swath_m": 0.5, "open_delay_s": 0.12, "close_delay_s": 0.08, "flow_l_min": flow_l_min}
    settings = {
        "camera": {"hfov_deg": 100},
        "nozzles": [
            {**nozzle, "servo": 5 + index, "offset_m": (0, (index + 0.5 - count / 2) / 2, 0)} for index in range(count)
        ],
        "master": {"servo": 13},
        "pump": {"servo": 14},
        "tank": {"capacity_l": 10, "meter": 2, "refill_channel": 7},
        "spray": {"enable_channel": 8, "position_error_m": 0.3},
        "droplets": {"median_um": 450, "downwash_m_s": 5},
        "wind": {},
    }
    return Rig.model_validate({**settings, **sections})


def make_job(allowed=None, **settings):
    """Shapes have east for x and north for y."""
    wkt = (allowed or shapely.box(-500, -500, 500, 500)).wkt
    geometry = {"name": "Test", "origin_deg": (HOME.lat_deg, HOME.lon_deg), "field_wkt": wkt, "allowed_wkt": wkt}
    return Job.model_validate({**geometry, "dose": {"max_l_ha": 50, "l_ha": 30}, **settings})


def build_rc_channels(at_s, switch_pwm):
    return telemetry.RcChannels(at_s, (1500,) * 7 + (switch_pwm,))


class CoreHarness:
    """`crop_m` lists the stretches of track that are crop. `spoil` maps entry event to another, or to None."""

    def __init__(
        self, rig=None, crop_m=((-1, 99),), speed=4.0, heading=0.0, height_m=5.0, is_switch_cycled=True, job=None
    ):
        self.rig = rig or make_rig()
        self.speed = speed
        self.heading = heading
        self.height_m = height_m
        self.core = Core(self.rig, PerceptionSpec("field", 20, 4, True, (960, 540)), job=job)
        self.wind_m_s = 0, 0
        north_m, east_m = np.meshgrid(*[np.arange(-GRID_HALF_SIZE_M, GRID_HALF_SIZE_M, CELL_SIZE_M)] * 2, indexing="ij")
        along_m = north_m * math.cos(heading) + east_m * math.sin(heading)
        inside_m = np.max([np.minimum(along_m - start, end - along_m) for start, end in crop_m], axis=0)
        self.spray_scores = np.clip(0.5 + inside_m / (3 * CELL_SIZE_M), 0, 1).astype(np.float32)
        self.view_counts = np.full(self.spray_scores.shape, 4, np.uint8)
        self.event_filter = lambda event: event
        self.pending_events = [
            PreflightStatus(True),
            CoverageLoaded(0),
            TankRefilled(math.inf),
            *([build_rc_channels(0, 1000)] if is_switch_cycled else []),
        ]
        self.pending_events += [telemetry.MissionItemKind(2, True), telemetry.MissionItemKind(3, False)]
        self.now_s = 0.0
        self.frame_index = 0
        self.wake_s = math.inf
        self.log = []

    def generate_telemetry(self, time_s):
        north, east = self.speed * math.cos(self.heading), self.speed * math.sin(self.heading)
        yield telemetry.Heartbeat(time_s, True, "AUTO", False)
        yield telemetry.Attitude(time_s, (0, 0, self.heading), (0, 0, 0))
        yield telemetry.Position(
            time_s, *HOME.to_lat_lon_deg(complex(north * time_s, east * time_s)), self.height_m, (north, east, 0)
        )
        yield telemetry.RangefinderReading(time_s, self.height_m)
        yield build_rc_channels(time_s, 1900)
        yield telemetry.MissionCurrent(time_s, 2, 3)
        yield from (
            telemetry.HealthReport(time_s, check, True)
            for check in ("gps", "ekf", "radio", "airborne", *RUNTIME_HEALTH_CHECKS)
        )
        yield from build_output_feedback(self.rig.valve, self.log[-1][1] if self.log else ALL_CLOSED, time_s)
        yield telemetry.WindEstimate(time_s, self.wind_m_s if any(self.wind_m_s) else CALM_ESTIMATE_M_S)
        yield telemetry.FlowMeterReading(time_s, self.core.status.commanded_volume_l)
        yield Frame(self.frame_index, time_s)

    def run_for(self, seconds):
        """Returns the (time, decision) of entry step."""
        first_index = len(self.log)
        until_s = self.now_s + seconds
        while min(self.frame_index / 30, self.wake_s) < until_s:
            self.now_s = min(self.frame_index / 30, self.wake_s)
            events = []
            if self.now_s == self.frame_index / 30:
                events = [*self.pending_events, *self.generate_telemetry(self.now_s)]
                self.pending_events = []
                self.frame_index += 1
            decision = self.core.step(
                self.now_s, [filtered for event in events if (filtered := self.event_filter(event))]
            )
            assert decision.wake_at_s > self.now_s
            if decision.inference_request and decision.inference_request.classify:
                corner_m = complex(-GRID_HALF_SIZE_M, -GRID_HALF_SIZE_M)
                self.pending_events.append(
                    CropGrid(
                        self.now_s, corner_m, CELL_SIZE_M, self.spray_scores, self.view_counts > 0, self.view_counts
                    )
                )
            self.wake_s = decision.wake_at_s
            self.log.append((self.now_s, decision))
        return self.log[first_index:]

    def get_segments(self, state="crop"):
        coverage_events = (entry for _, decision in self.log for entry in decision.coverage_events)
        return [entry for entry in coverage_events if isinstance(entry, SwathSegment) and entry.state == state]

    def get_switch_times_s(self, nozzles=-1):
        states = [False] + [bool(decision.section_mask & nozzles) for _, decision in self.log]
        return [at_s for index, (at_s, _) in enumerate(self.log) if states[index] != states[index + 1]]
