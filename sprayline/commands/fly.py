"""`sprayline fly`: the live runtime."""

from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from sprayline.options import (
    GraderOption,
    InferenceBackend,
    InferenceBackendOption,
    JobOption,
    RecordDirectoryOption,
    RigOption,
    ThreadCountOption,
)

WindOption = Annotated[
    tuple[float, float] | None,
    Option(metavar="SPEED FROM_DEG", help="As `sprayline wind`. Without a terminal, a repeated value is ignored."),
]
TankOption = Annotated[
    str | None,
    Option(metavar="LITRES|full", help="As `sprayline tank`. Without a terminal, a repeated value is ignored."),
]


def run_fly(
    config: RigOption,
    model: Annotated[
        Path | None, Option(help="A model from `sprayline learn`. A job that sprays everywhere needs none.")
    ] = None,
    job: JobOption = None,
    out: RecordDirectoryOption = Path("records"),
    grader: GraderOption = None,
    backend: InferenceBackendOption = InferenceBackend.litert,
    threads: ThreadCountOption = 1,
    dry_run: Annotated[bool, Option("--dry-run", help="Do everything except open the valve.")] = False,
    wind: WindOption = None,
    tank: TankOption = None,
) -> None:
    """Spray, live, until stopped."""
    from edge.config.rig_file import load_rig
    from edge.runtime.aircraft_state import parse_tank_level
    from edge.runtime.flight_loader import FlyOptions
    from edge.runtime.main import run_flight_service

    options = FlyOptions(
        rig_path=config,
        model_path=model,
        grader_path=grader,
        output_directory=out,
        backend=backend.value,
        thread_count=threads,
        dry_run=dry_run,
        job_path=job,
        wind=wind,
        tank_l=None if tank is None else parse_tank_level(tank),
    )
    raise Exit(run_flight_service(load_rig(config), options))
