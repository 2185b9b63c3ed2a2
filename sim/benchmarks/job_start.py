"""Compare how soon `fly` has a job's coverage, on a new job and on one with many sorties."""

import cmath
import os
import random
import statistics
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import shapely
from typing_extensions import TypedDict

from edge.common.errors import InputError
from edge.config.job import JOB_FORMAT_VERSION, ApplicationRate, Job
from edge.config.rig import LinkConfig, Rig
from edge.config.rig_file import save_rig
from edge.core.events import CoverageLoaded, Decision, SwathSegment
from edge.core.reasons import Reason
from edge.job.coverage_store import CoverageStore
from edge.job.directory import JobDirectory, save_job
from edge.job.journal_writer import JournalWriter
from edge.recording.reader import FlightRecord
from edge.recording.schema import ControlStep
from edge.runtime.aircraft_state import STATE_DIRECTORY_VARIABLE
from sim.scenarios.scenario import BOOM_PRESETS, MAX_RATE_L_HA, RATES_L_HA, make_boom_rig
from sim.sitl.server import AutopilotServer
from sim.world.autopilot.autopilot import HOME

BOOM_PRESET = BOOM_PRESETS["narrow"]
NOZZLE_COUNT = 8
SPEED_M_S = 8.0
STRIP_DURATION_S = 0.5
LANE_LENGTH_M = 1600  # a sortie flies one lane, 0.64 ha, which takes a 16 L tank
LANE_BEARING_RAD = 0.4
TRACK_SIGMA_M = 0.05
POLL_INTERVAL_S = 0.5
START_TIMEOUT_S = 300


class JobStartTimes(TypedDict):
    """Times are medians, from the launch of `fly` until its core has the whole coverage."""

    sortie_count: int
    rebuild_cpu_s: float  # reading every journal, as after an amendment or a retraction
    new_job_s: float
    long_job_s: float  # with one journal that the snapshot lacks, as after a flight
    ratio: float


def measure_job_start(directory: Path, sortie_count: int, round_count: int) -> JobStartTimes:
    rig = make_boom_rig(BOOM_PRESET, NOZZLE_COUNT, SPEED_M_S, capacity_l=16, has_flow_meter=False)
    new_job = _create_job(directory / "new")
    long_job = _create_job(directory / "long")
    for lane_index in range(sortie_count):
        _write_sortie(long_job, rig, lane_index)
    started_s = time.process_time()
    CoverageStore(long_job, rig)
    rebuild_cpu_s = time.process_time() - started_s
    new_times_s = []
    long_times_s = []
    for round_index in range(round_count):
        _write_sortie(long_job, rig, sortie_count + round_index)
        new_times_s.append(_time_fly_start(new_job, rig, directory / f"new-{round_index}"))
        long_times_s.append(_time_fly_start(long_job, rig, directory / f"long-{round_index}"))
    new_job_s = statistics.median(new_times_s)
    long_job_s = statistics.median(long_times_s)
    return {
        "sortie_count": sortie_count,
        "rebuild_cpu_s": round(rebuild_cpu_s, 2),
        "new_job_s": round(new_job_s, 2),
        "long_job_s": round(long_job_s, 2),
        "ratio": round(long_job_s / new_job_s, 2),
    }


def _create_job(path: Path) -> JobDirectory:
    field_wkt = shapely.box(-2500, -2500, 2500, 2500).wkt
    job = Job(
        version=JOB_FORMAT_VERSION,
        name="Long job",
        origin_deg=(HOME.lat_deg, HOME.lon_deg),
        field_wkt=field_wkt,
        allowed_wkt=field_wkt,
        spray="everywhere",
        dose=ApplicationRate(max_l_ha=MAX_RATE_L_HA, l_ha=RATES_L_HA[1]),
    )
    save_job(path, job)
    return JobDirectory(path)


def _write_sortie(directory: JobDirectory, rig: Rig, lane_index: int) -> None:
    """The track wanders, so that the seams between lanes make the coverage as irregular as a real one."""
    rng = random.Random(lane_index)
    direction = cmath.rect(1, LANE_BEARING_RAD)
    spacing_m = BOOM_PRESET.spacing_m
    length_m = SPEED_M_S * STRIP_DURATION_S
    volume_l = RATES_L_HA[1] * length_m * spacing_m / 1e4
    strips = []
    end_m = complex(0, lane_index * NOZZLE_COUNT * spacing_m)
    for index in range(round(LANE_LENGTH_M / length_m)):
        start_m = end_m
        end_m = complex((index + 1) * length_m, rng.gauss(lane_index * NOZZLE_COUNT * spacing_m, TRACK_SIGMA_M))
        times_s = index * STRIP_DURATION_S, (index + 1) * STRIP_DURATION_S
        for nozzle in range(NOZZLE_COUNT):
            ends_m = [(position + 1j * nozzle * spacing_m) * direction for position in (start_m, end_m)]
            strips.append(SwathSegment(nozzle, Reason.CROP, *times_s, ends_m[0], ends_m[1], spacing_m, volume_l, True))
    decision = Decision(False, "", False, None, 0, coverage_events=tuple(strips))
    journal = JournalWriter(directory, rig, "simulated")
    journal.write_step(ControlStep(strips[-1].end_s, (), decision, sent=False, boot_s=0, system_id=1, duration_s=0))
    journal.close(control_ended=True)


def _time_fly_start(job_directory: JobDirectory, rig: Rig, directory: Path) -> float:
    directory.mkdir()
    rig_path = directory / "rig.yaml"
    arguments = ["fly", "--config", rig_path, "--job", job_directory.path, "--out", directory]
    environment = os.environ | {STATE_DIRECTORY_VARIABLE: str(directory / "state")}
    with AutopilotServer() as server, (directory / "fly.txt").open("w") as log_file:
        save_rig(rig_path, rig.model_copy(update={"link": LinkConfig(address=server.companion.address)}))
        started_s = time.monotonic()
        command = [sys.executable, "-m", "sprayline", *map(str, arguments)]
        with subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=log_file, env=environment) as process:
            try:
                while process.poll() is None and time.monotonic() - started_s < START_TIMEOUT_S:
                    time.sleep(POLL_INTERVAL_S)
                    if loaded_s := _find_coverage_loaded_s(directory):
                        return loaded_s - started_s
            finally:
                process.terminate()
    raise InputError(f"`fly` did not load the job. It said: {(directory / 'fly.txt').read_text()[-200:].strip()}")


def _find_coverage_loaded_s(records_directory: Path) -> float | None:
    """Return the monotonic time of the step that completed the coverage, if it has been recorded yet."""
    for path in records_directory.glob("*.mcap"):
        with suppress(InputError):  # the record's header may not be on disk yet
            for entry in FlightRecord(path):
                if isinstance(entry, ControlStep) and any(isinstance(event, CoverageLoaded) for event in entry.events):
                    return entry.now_s
    return None
