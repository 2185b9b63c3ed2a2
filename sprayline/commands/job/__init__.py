"""The `job` command group."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from sprayline.commands.job.mission import plan_mission
from sprayline.console import print_application_record, print_message, sanitize_text
from sprayline.options import JobDirectoryArgument, OutputDirectoryOption, OverwriteOption

app = Typer(help="Prepare a spray job, plan its mission, and write its records.", no_args_is_help=True)


@app.command("new")
def create_job(
    spec_path: Annotated[
        Path, Argument(metavar="SETTINGS", help="The job's YAML file: boundary, exclusions, rate and record.")
    ],
    out: Annotated[Path, Option(help="The job directory to create. Copy it to the aircraft.")],
    overwrite: Annotated[bool, Option("--overwrite", help="Amend the job in --out. Its coverage is retained.")] = False,
) -> None:
    """Convert a field's map files into a job that the aircraft can fly."""
    from ground.jobs.job_description import describe_job
    from ground.jobs.prepare import prepare_job
    from ground.jobs.record_warnings import REQUIRED_DETAIL_NAMES
    from ground.jobs.units import UNITS_BY_SYSTEM

    new_job = prepare_job(spec_path, out, overwrite, log=print_message)
    description = describe_job(new_job)
    units = UNITS_BY_SYSTEM[new_job.units]
    latitude_deg, longitude_deg = new_job.origin_deg
    field_area = units.area.format_value(description["field_m2"], 2)
    print(f"Field: {field_area} at latitude {latitude_deg:.5f}, longitude {longitude_deg:.5f}.")
    print(f"May be sprayed: {units.area.format_value(description['allowed_m2'], 2)}.")
    for area in new_job.sensitive_areas:
        print(f"Downwind buffer of {sanitize_text(area.name)}: {units.length.format_value(area.downwind_buffer_m)}.")
    if new_job.dose and new_job.dose.prescription:
        rate_map = new_job.dose.prescription
        rates = f"{rate_map.l_ha[1] / units.rate.metric_size:.4g} to {units.rate.format_value(rate_map.l_ha[-1])}"
        print(f"Prescription {rate_map.about}; {rates} in the field.")
    elif new_job.dose and new_job.dose.l_ha:
        rates = " = ".join(system.rate.format_value(new_job.dose.l_ha) for system in UNITS_BY_SYSTEM.values())
        print(f"Rate: {rates}.")
    missing_names = [name for name in REQUIRED_DETAIL_NAMES if description.get(name) is None]
    if missing_names:
        print_message(f"Warning: the application record will lack {', '.join(missing_names)}. Set them under `record`.")
    print(f"Job: {out}")


@app.command("refill")
def set_tank_level(
    directory: JobDirectoryArgument,
    litres: Annotated[float | None, Option(min=0, max=1000, help="The volume in the tank. Default: full.")] = None,
) -> None:
    """State the tank level after a refill, on the aircraft. Equivalent to `sprayline tank`."""
    from edge.job.directory import JobDirectory
    from edge.runtime.aircraft_state import FULL_TANK_L, AircraftState

    JobDirectory(directory)  # validates the argument; the level belongs to the aircraft
    AircraftState().set_tank_level(FULL_TANK_L if litres is None else litres)
    print("The tank is full." if litres is None else f"The tank holds {litres:g} L.")


app.command("mission")(plan_mission)


@app.command("retract")
def retract_coverage(
    directory: JobDirectoryArgument,
    reason: Annotated[str, Option(help="Why the ground must be treated again. It goes into the record.")],
    sortie: Annotated[list[str] | None, Option(help="A sortie's number or ID. May be repeated.")] = None,
    from_utc: Annotated[
        str | None, Option("--from", metavar="UTC", help="The start of the time range, such as 2027-05-14T09:30:00.")
    ] = None,
    to_utc: Annotated[str | None, Option("--to", metavar="UTC", help="The end of the time range.")] = None,
    area: Annotated[Path | None, Option(help="A map file of polygons.")] = None,
) -> None:
    """Retract coverage, so that the ground is treated again. Ground must match every option that is passed."""
    from edge.job.directory import JobDirectory
    from ground.jobs import retract

    selection = retract.CoverageSelection(sorties=sortie or (), from_utc=from_utc, to_utc=to_utc, area_path=area)
    retraction = retract.retract_coverage(JobDirectory(directory), selection, reason)
    print(f"Retracted {retraction['area_m2']:,.1f} m2 of sorties {', '.join(retraction['sorties'])}.")
    print("The next mission and flight treat that ground again. If this is a copy, copy it to the aircraft.")


@app.command("records")
def export_records(
    directory: JobDirectoryArgument, out: OutputDirectoryOption, overwrite: OverwriteOption = False
) -> None:
    """Write a job's as-applied maps, application record and report."""
    from edge.job.directory import JobDirectory
    from ground.reports.job_export import write_records

    print_application_record(write_records(JobDirectory(directory), out, overwrite), out)
