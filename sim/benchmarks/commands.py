"""Measure the CPU time and peak memory of the ground commands, start-up included, on simulated input."""

from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import cv2

from edge.common.video import Video
from edge.config.rig_file import save_rig
from edge.recording.schema import RecordHeader
from edge.recording.writer import RecordWriter
from sim.assets import SHIPPED_GRADER
from sim.benchmarks.big_field import BOOM_PRESET, SPEED_M_S, JobSize, build_square_scenario, start_sortie
from sim.benchmarks.flights import (
    BenchmarkFlightSpec,
    build_flight_arguments,
    get_or_render_flight,
    get_or_train_farm_model,
)
from sim.benchmarks.planning import build_obstacle_scenario
from sim.benchmarks.resource_usage import ProcessUsage, measure_python_process
from sim.datasets.trial_field import generate_trial
from sim.demo import TRAINING_FARM_SEED, make_farm_site
from sim.scenarios.scenario import to_lon_lat, write_job
from sim.scenarios.sortie import PERCEPTION_SPEC

# The sizes of the inputs at a scale of 1.
FLIGHT_DURATION_S = 60
FRAME_SIZE_PX = (480, 270)
JOB_AREA_HA = 4
OBSTACLE_JOB_AREA_HA = 50
JOB_VERTEX_COUNT = 400
SORTIE_STEP_COUNT = 2500
PLOT_COUNT = 24


class CommandInvocation(NamedTuple):
    command: str  # such as "job new"
    input_description: str
    arguments: list[object]


def measure_workload(
    workload: str, scale: int, cache_directory: Path
) -> Iterator[tuple[CommandInvocation, ProcessUsage]]:
    """Run each command of `workload`, a key of WORKLOADS. Generating the inputs is not timed."""
    with TemporaryDirectory() as working_directory:
        for invocation in WORKLOADS[workload](scale, cache_directory, Path(working_directory)):
            usage = measure_python_process("-m", "sprayline", *invocation.command.split(), *invocation.arguments)
            yield invocation, usage


def _generate_learning_workload(scale: int, cache_directory: Path, directory: Path) -> Iterator[CommandInvocation]:
    for index in range(scale):
        site = make_farm_site(TRAINING_FARM_SEED + index)
        cv2.imencode(".jpg", site.image)[1].tofile(directory / f"{index}.jpg")
        cv2.imencode(".png", site.mask)[1].tofile(directory / f"{index}.mask.png")
    area_ha = scale * site.size_m.real * site.size_m.imag / 1e4
    arguments = [directory, "--gsd", site.gsd_m, "--out", directory / "field.model"]
    yield CommandInvocation("learn", f"{area_ha:.1f} ha", arguments)


def _generate_flight_workload(scale: int, cache_directory: Path, directory: Path) -> Iterator[CommandInvocation]:
    spec = BenchmarkFlightSpec(
        FRAME_SIZE_PX, speed_m_s=4, height_m=5, tilt_deg=15, duration_s=FLIGHT_DURATION_S * scale
    )
    flight = get_or_render_flight(spec, cache_directory)
    duration = f"{Video(flight.video_path).header_duration_s:.0f} s"
    synchronised = build_flight_arguments(flight)
    unsynchronised = [flight.video_path, "--log", flight.log_path, "--config", flight.rig_path]
    models = ["--model", get_or_train_farm_model(cache_directory), "--grader", SHIPPED_GRADER]
    yield CommandInvocation("replay", duration, [*synchronised, *models, "--out", directory / "replay"])
    yield CommandInvocation(
        "replay", f"{duration}, finding the sync", [*unsynchronised, *models, "--out", directory / "synced"]
    )
    yield CommandInvocation("inspect", f"{duration} of log", [flight.log_path])
    yield CommandInvocation("inspect", f"{duration} of video", [flight.video_path])
    yield CommandInvocation("scout", duration, [*synchronised, *models, "--rates", 20, "--out", directory / "scout"])
    yield CommandInvocation("calibrate mount", duration, [*synchronised, "--dry-run"])


def _generate_job_workload(scale: int, cache_directory: Path, directory: Path) -> Iterator[CommandInvocation]:
    size = JobSize(area_ha=JOB_AREA_HA * scale, vertex_count=JOB_VERTEX_COUNT * scale, nozzle_count=8)
    scenario = build_square_scenario(size)
    job_directory = write_job(scenario, directory)
    rig_path = directory / "rig.yaml"
    save_rig(rig_path, scenario.rig)
    area = f"{size.area_ha:g} ha"
    yield CommandInvocation("job new", area, [directory / "job.yaml", "--out", directory / "new"])
    mission_options = ["--config", rig_path, "--height", BOOM_PRESET.height_m, "--speed", SPEED_M_S]
    yield CommandInvocation("job mission", area, [job_directory.path, *mission_options, "--out", directory / "mission"])

    sortie = start_sortie(scenario, job_directory)
    provenance = {"profile": PERCEPTION_SPEC.profile, "model": {"name": "none", "sha256": ""}, "grader": None}
    header = RecordHeader(
        scenario.rig.to_record_dict(), PERCEPTION_SPEC, provenance, False, job_directory.job.model_dump()
    )
    record = RecordWriter(directory, header)
    for _ in islice(sortie.simulate_flight(), SORTIE_STEP_COUNT * scale):
        record.add_entry(sortie.last_step)
    record.close(is_complete=True)
    sortie.coverage_store.end_sortie(control_ended=True)
    sortie_description = f"{sortie.world.now_s / 60:.0f} min on {area}"
    yield CommandInvocation("job records", sortie_description, [job_directory.path, "--out", directory / "records"])
    yield CommandInvocation("report", sortie_description, [record.path, "--out", directory / "report"])


def _generate_obstacle_workload(scale: int, cache_directory: Path, directory: Path) -> Iterator[CommandInvocation]:
    scenario, home = build_obstacle_scenario(OBSTACLE_JOB_AREA_HA * scale)
    job_directory = write_job(scenario, directory)
    save_rig(directory / "rig.yaml", scenario.rig)
    lon_deg, lat_deg = to_lon_lat(home).coords[0]
    options = ["--config", directory / "rig.yaml", "--height", BOOM_PRESET.height_m, "--speed", SPEED_M_S]
    options += ["--home", lat_deg, lon_deg, "--out", directory / "mission"]
    description = f"{OBSTACLE_JOB_AREA_HA * scale} ha, {len(scenario.exclusions):,} exclusions"
    yield CommandInvocation("job mission", description, [job_directory.path, *options])


def _generate_trial_workload(scale: int, cache_directory: Path, directory: Path) -> Iterator[CommandInvocation]:
    plot_count = PLOT_COUNT * scale
    row_count = 3 if scale == 1 else 12
    files = generate_trial(1, row_count, plot_count // row_count, rotation_deg=10).write_files(directory)
    plots = f"{plot_count} plots"
    yield CommandInvocation("plots", plots, [*files.plots_arguments, "--out", directory / "plots"])
    yield CommandInvocation("features", plots, [directory / "plots"])
    yield CommandInvocation(
        "predict", f"{plots}, the mosaic", [SHIPPED_GRADER, files.mosaic_path, "--out", directory / "zones"]
    )


# Each takes (scale, cache_directory, directory). An invocation runs before the next is generated, so a later command
# may read an earlier one's results.
WORKLOADS: dict[str, Callable[[int, Path, Path], Iterator[CommandInvocation]]] = {
    "learning": _generate_learning_workload,
    "flight": _generate_flight_workload,
    "job": _generate_job_workload,
    "obstacles": _generate_obstacle_workload,
    "trial": _generate_trial_workload,
}
