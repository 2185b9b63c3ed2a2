"""The `benchmark` commands for wind buffers, drift and the start of a long job."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

from typer import Option

from sprayline.console import show_progress


def benchmark_wind_buffers(
    job_count: Annotated[int, Option("--jobs", min=1, help="The number of jobs.")] = 100,
    first_seed: Annotated[int, Option(min=0, help="The random seed of the first job.")] = 100,
) -> None:
    """Fly small simulated jobs in a shifting wind, and count the droplets that land in a downwind buffer."""
    from sim.scenarios.wind_buffer import run_wind_buffer_job

    results = []
    with show_progress("Flying", "jobs") as report_progress:
        for seed in range(first_seed, first_seed + job_count):
            with TemporaryDirectory() as directory:
                results.append(run_wind_buffer_job(seed, Path(directory)))
            report_progress(len(results), job_count)
    print(f"Jobs that sprayed: {sum(result.droplet_count > 0 for result in results)} of {job_count}")
    print(f"Droplets: {sum(result.droplet_count for result in results):,}")
    print(f"Within the buffer distance of the area: {sum(result.nearby_droplet_count for result in results):,}")
    print(f"Of those, with the area downwind: {sum(result.buffer_droplet_count for result in results):,}")


def benchmark_drift() -> None:
    """Compare the droplet model's drift with the German reference values."""
    from sim.benchmarks.drift import JKI_FIELD_CROP_PERCENT, compare_drift

    print(json.dumps({"jki_percent_by_distance": JKI_FIELD_CROP_PERCENT, "model": compare_drift()}, indent=1))


def benchmark_job_start(
    sortie_count: Annotated[int, Option("--sorties", min=1, max=400, help="The sorties of the long job.")] = 300,
    round_count: Annotated[int, Option("--rounds", min=1, max=20, help="The number of interleaved starts.")] = 5,
) -> None:
    """Time the start of `fly` on a new job and on one with many sorties."""
    from sim.benchmarks.job_start import measure_job_start

    with TemporaryDirectory() as directory:
        print(json.dumps(measure_job_start(Path(directory), sortie_count, round_count), indent=1))
