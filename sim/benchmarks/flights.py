"""Simulated flights for the benchmarks. Each is cached in a directory, and generated only if that is missing."""

import cmath
import shutil
import tempfile
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import yaml

from sim.demo import DEMO_RIG, TEST_FARM_SEED, TRAINING_FARM_SEED, make_farm_site, train_farm_models
from sim.sitl.harness import replace_rig_settings
from sim.world.flight_renderer import FPS, FlightFiles, Route, render_flight

BEARING_RAD = 0.6  # a corridor at an angle to the cell grid costs more than one along it
MAX_LANE_LENGTH_M = 200.0
LANE_SPACING_M = 3.0
METADATA_NAME = "flight.yaml"  # written last, so a directory that contains it is complete


class BenchmarkFlightSpec(NamedTuple):
    size_px: tuple[int, int]
    speed_m_s: float
    height_m: float
    tilt_deg: float
    duration_s: float  # at full speed

    def __str__(self) -> str:
        width, height = self.size_px
        return f"{width}x{height}, {self.speed_m_s:g} m/s at {self.height_m:g} m, tilt {self.tilt_deg:g}"


def open_flight(directory: Path) -> FlightFiles:
    return FlightFiles(directory, yaml.safe_load((directory / METADATA_NAME).read_text())["first_frame_boot_s"])


def get_or_train_farm_model(cache_directory: Path) -> Path:
    path = cache_directory / "farm" / "field.model"
    return path if path.exists() else train_farm_models(TRAINING_FARM_SEED, path.parent)["field"]


def get_or_render_flight(case: BenchmarkFlightSpec, cache_directory: Path) -> FlightFiles:
    """Render a flight in lanes over the farm, which is mirrored at its edges."""
    width, height = case.size_px
    directory = cache_directory / f"{width}x{height}-{case.speed_m_s}-{case.height_m}-{case.tilt_deg}-{case.duration_s}"
    if not (directory / METADATA_NAME).exists():
        rig = replace_rig_settings(DEMO_RIG, camera={"tilt_deg": case.tilt_deg})
        cache_directory.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".sprayline-", dir=cache_directory) as temporary_directory:
            staging_directory = Path(temporary_directory, "flight")
            render_flight(make_farm_site(TEST_FARM_SEED), rig, _build_route(case), staging_directory, case.size_px)
            staging_directory.rename(directory)  # fails if `directory` contains anything
    return open_flight(directory)


def _build_route(case: BenchmarkFlightSpec) -> Route:
    distance_m = case.speed_m_s * case.duration_s
    lane_length_m = min(distance_m / 2, MAX_LANE_LENGTH_M)
    corners_m = []  # along + across the lanes * 1j
    for lane_index in range(round(distance_m / lane_length_m)):
        ends_m = (lane_length_m, 0) if lane_index % 2 else (0, lane_length_m)
        corners_m += [complex(end_m, lane_index * LANE_SPACING_M) for end_m in ends_m]
    rotated_corners_m = tuple(1 + corner_m * cmath.rect(1, BEARING_RAD) for corner_m in corners_m)
    return Route(rotated_corners_m, case.height_m, case.speed_m_s, wind_m_s=2 + 1j)


def get_or_resize_flight(flight: FlightFiles, size_px: tuple[int, int], cache_directory: Path) -> FlightFiles:
    """Transcode the video of `flight` to H.264 at `size_px`. It must have a constant frame rate of `FPS`."""
    import av

    width, height = size_px
    directory = cache_directory / f"{flight.directory.name}-{width}x{height}"
    if not (directory / METADATA_NAME).exists():
        directory.mkdir(parents=True, exist_ok=True)
        with av.open(str(flight.video_path)) as source, av.open(str(directory / flight.video_path.name), "w") as target:
            stream = target.add_stream("libx264", FPS, options={"preset": "veryfast", "threads": "1"})
            stream.width = width
            stream.height = height
            for index, source_frame in enumerate(source.decode(video=0)):
                frame = source_frame.reformat(width, height)
                frame.pts = index
                frame.time_base = Fraction(1, FPS)
                frame.pict_type = 0  # let the encoder select the frame type
                target.mux(stream.encode(frame))
            target.mux(stream.encode())
        for name in (flight.log_path.name, flight.rig_path.name, METADATA_NAME):
            shutil.copyfile(flight.directory / name, directory / name)
    return open_flight(directory)


def build_flight_arguments(flight: FlightFiles) -> list[object]:
    """Return the command-line arguments that select `flight`."""
    return [
        flight.video_path,
        "--log",
        flight.log_path,
        "--first-frame-at",
        flight.first_frame_boot_s,
        "--config",
        flight.rig_path,
    ]
