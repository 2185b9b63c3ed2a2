"""Rendering of a simulated mission to the files of a real flight (video, telemetry log and rig), with ground truth."""

import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import yaml

from calibration.geometry.camera import compute_world_from_body
from calibration.geometry.position import PositionNE, VelocityNE
from edge.common.video import create_video_writer
from edge.config.rig import Rig
from edge.config.rig_file import save_rig
from firmware_bridge.logs.tlog import encode_tlog_entry
from firmware_bridge.mission_speed import SPEED_PARAMETER_SCALES
from firmware_bridge.required_parameters import get_range_scales
from sim.world.autopilot.autopilot import HOME, Autopilot
from sim.world.autopilot.navigator import RETURN, build_survey_mission
from sim.world.autopilot.parameters import set_si_value
from sim.world.camera import UNLABELLED, SimCamera, Site
from sim.world.vehicle import VehicleState

FPS = 30
RANGEFINDER_MAX_M = 40
LOG_EPOCH_S = 1.8e9  # the log's Unix time at boot
STREAM_RATES_HZ = {
    "ATTITUDE": 50,
    "GLOBAL_POSITION_INT": 25,
    "DISTANCE_SENSOR": 20,
    "RC_CHANNELS": 10,
    "GPS_RAW_INT": 2,
    "SYS_STATUS": 2,
    "EKF_STATUS_REPORT": 2,
    "EXTENDED_SYS_STATE": 2,
    "MISSION_CURRENT": 2,
}
FIRST_WAYPOINT_INDEX = 2  # after home and takeoff
SWATH_SAMPLE_COUNT = 21

TimedState = tuple[float, VehicleState]  # boot time in seconds, and the state at that time


@dataclass(frozen=True)
class Route:
    waypoints_m: tuple[PositionNE, ...]
    height_m: float = 5.0
    speed_m_s: float = 4.0
    wind_m_s: VelocityNE = 0j


@dataclass(frozen=True)
class FlightFiles:
    """The files of one flight."""

    directory: Path
    first_frame_boot_s: float

    @property
    def video_path(self) -> Path:
        return self.directory / "video.mp4"

    @property
    def log_path(self) -> Path:
        return self.directory / "flight.tlog"

    @property
    def rig_path(self) -> Path:
        return self.directory / "rig.yaml"

    @property
    def truth_path(self) -> Path:
        return self.directory / "truth.csv"


def generate_lane_waypoints(size_m: complex, lane_count: int) -> tuple[complex, ...]:
    """Return the waypoints of evenly spaced east-west lanes in alternating directions, starting in the south-west."""
    waypoints_m: list[PositionNE] = []
    for lane_index in range(lane_count):
        north_m = (lane_index + 0.5) / lane_count * size_m.real
        lane_ends_m = [complex(north_m, 0), complex(north_m, size_m.imag)]
        waypoints_m += reversed(lane_ends_m) if lane_index % 2 else lane_ends_m
    return tuple(waypoints_m)


def simulate_route(route: Route, enable_channel: int | None) -> Iterator[tuple[Autopilot, list[bytes]]]:
    """Yield the autopilot and the packets that it sent after each step, until the return to launch begins."""
    autopilot = Autopilot(route.wind_m_s)
    set_si_value(autopilot.parameters, SPEED_PARAMETER_SCALES, route.speed_m_s)
    set_si_value(autopilot.parameters, get_range_scales(1, "MAX"), RANGEFINDER_MAX_M)
    channel_count = max(enable_channel or 0, 16)
    autopilot.transmitter_pwm = [*autopilot.transmitter_pwm, 1000, 1000][:channel_count]
    if enable_channel:
        autopilot.transmitter_pwm[enable_channel - 1] = 1800
    port = autopilot.open_port()
    port.intervals_s |= {name: 1 / rate_hz for name, rate_hz in STREAM_RATES_HZ.items()}
    navigator = autopilot.navigator
    navigator.mission = build_survey_mission(HOME, route.waypoints_m, route.height_m)
    navigator.armed = True
    navigator.set_mode("AUTO")
    while navigator.mission[navigator.seq].command != RETURN:
        autopilot.step()
        yield autopilot, port.drain_packets()


def render_flight(
    site: Site, rig: Rig, route: Route, directory: Path, size_px: tuple[int, int], seed: int = 0
) -> FlightFiles:
    """Simulate `route` over `site` and write its files. The video starts one second before the first waypoint."""
    directory.mkdir(parents=True)
    flight = FlightFiles(directory, first_frame_boot_s=math.nan)
    states: list[TimedState] = []
    with flight.log_path.open("wb") as log_file:
        for autopilot, packets in simulate_route(route, rig.spray.enable_channel):
            boot_s = autopilot.aircraft.boot_s
            log_file.writelines(encode_tlog_entry(LOG_EPOCH_S + boot_s, packet) for packet in packets)
            states.append((boot_s, autopilot.aircraft.state))
            if autopilot.navigator.seq == FIRST_WAYPOINT_INDEX:
                flight = FlightFiles(directory, first_frame_boot_s=round(boot_s - 1, 2))
    states = [(boot_s, state) for boot_s, state in states if boot_s >= flight.first_frame_boot_s]
    _write_video(flight, SimCamera(site, rig.camera.build_camera(*size_px), seed), states, size_px)
    truth = compute_ground_truth(site, rig, states)
    np.savetxt(flight.truth_path, truth, fmt="%.3f,%.3f,%d", header="boot_s,flown_m,label", comments="")
    save_rig(flight.rig_path, rig)
    (directory / "flight.yaml").write_text(yaml.safe_dump({"first_frame_boot_s": flight.first_frame_boot_s}))
    return flight


def compute_ground_truth(site: Site, rig: Rig, states: list[TimedState]) -> np.ndarray:
    """Return a row for each state: boot time, distance flown by the nozzle, and the majority label under its swath."""
    lever_arms_m = np.array([compute_world_from_body(state.angles_rad) @ rig.nozzle.offset_m for _, state in states])
    vehicle_track_m = np.array([complex(state.north_m, state.east_m) for _, state in states])
    nozzle_track_m = vehicle_track_m + lever_arms_m[:, 0] + 1j * lever_arms_m[:, 1]
    displacements_m = np.gradient(nozzle_track_m)
    right_directions = 1j * np.exp(1j * np.angle(displacements_m))[:, None]
    swath_offsets_m = right_directions * np.linspace(-0.5, 0.5, SWATH_SAMPLE_COUNT) * rig.nozzle.swath_m
    swath_points_m = nozzle_track_m[:, None] + swath_offsets_m
    labels = site.sample_labels(swath_points_m.real, swath_points_m.imag)
    is_crop = (labels == 1).mean(axis=1) > 0.5
    is_non_crop = (labels == 0).mean(axis=1) > 0.5
    majority_labels = np.select([is_crop, is_non_crop], [1, 0], UNLABELLED)
    return np.column_stack([[boot_s for boot_s, _ in states], np.cumsum(np.abs(displacements_m)), majority_labels])


def _write_video(flight: FlightFiles, camera: SimCamera, states: list[TimedState], size_px: tuple[int, int]) -> None:
    """Each frame is encoded on another thread while the next is rendered."""
    writer = create_video_writer(flight.video_path, FPS, size_px)

    def write_frame(frame: np.ndarray) -> None:
        writer.write(frame)

    with ThreadPoolExecutor(1) as executor:
        encoding = executor.submit(lambda: None)
        for frame in _render_frames(flight.first_frame_boot_s, camera, states):
            encoding.result()
            encoding = executor.submit(write_frame, frame)
        encoding.result()
    writer.release()


def _render_frames(first_frame_boot_s: float, camera: SimCamera, states: list[TimedState]) -> Iterator[np.ndarray]:
    """Render each frame from the nearest state, with the position extrapolated to the frame's time."""
    frame_count = 0
    for boot_s, state in states:
        until_frame_s = first_frame_boot_s + frame_count / FPS - boot_s
        if until_frame_s < 0.005:
            north_m = state.north_m + state.velocity_m_s[0] * until_frame_s
            east_m = state.east_m + state.velocity_m_s[1] * until_frame_s
            yield camera.render_frame(replace(state, north_m=north_m, east_m=east_m), boot_s)
            frame_count += 1
