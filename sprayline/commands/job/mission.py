"""`sprayline job mission`: options and printed output."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from sprayline.console import print_message, print_table
from sprayline.options import JobDirectoryArgument, OverwriteOption, RigOption

if TYPE_CHECKING:
    from ground.jobs.mission_export import JobPlan


def plan_mission(
    job_path: JobDirectoryArgument,
    config: RigOption,
    height_m: Annotated[float, Option("--height", metavar="METRES", help="Flight height above the ground.")],
    speed_m_s: Annotated[float, Option("--speed", metavar="M/S", help="Ground speed along the lanes.")],
    output_directory: Annotated[Path, Option("--out", help="The directory for the mission files.")],
    wind: Annotated[
        tuple[float, float] | None,
        Option(metavar="SPEED FROM_DEG", help="Wind speed in m/s and the direction that it blows from. Default: calm."),
    ] = None,
    heading_deg: Annotated[
        float | None,
        Option(
            "--heading", min=0, max=360, metavar="DEGREES", help="Lane direction. Default: the field's longer side."
        ),
    ] = None,
    overrun_m: Annotated[
        float, Option("--overrun", min=0, max=100, metavar="METRES", help="How far lanes may extend beyond the field.")
    ] = 0,
    home_deg: Annotated[
        tuple[float, float] | None, Option("--home", metavar="LAT LON", help="The take-off position, in degrees.")
    ] = None,
    fence_path: Annotated[
        Path | None,
        Option(
            "--fence-from",
            metavar="PLAN",
            help="A QGroundControl plan whose geofence and rally points are added to each .plan file.",
        ),
    ] = None,
    load_l: Annotated[
        float | None,
        Option("--load", metavar="LITRES", help="The most that one sortie sprays. Default: what the rig's tank holds."),
    ] = None,
    endurance_min: Annotated[
        float | None,
        Option("--endurance", metavar="MINUTES", help="The longest sortie that one battery flies with a reserve."),
    ] = None,
    transit_height_m: Annotated[
        float | None,
        Option("--transit-height", metavar="METRES", help="The height from and to home. Default: 5, or --height."),
    ] = None,
    headland: Annotated[
        bool | None,
        Option(
            "--headland/--no-headland",
            help="Passes along the edges and past obstacles. Default: where they are worth their length.",
        ),
    ] = None,
    follows_rows: Annotated[
        bool, Option("--rows", help="Centre the lanes on the rows of the job's scouted prescription.")
    ] = False,
    elevation_path: Annotated[
        Path | None, Option("--elevation", metavar="GEOTIFF", help="An elevation model that the heights follow.")
    ] = None,
    overwrite: OverwriteOption = False,
) -> None:
    """Plan sorties over the ground that the job has not yet treated."""
    from edge.config.rig_file import load_rig
    from edge.core.wind import wind_to_vector
    from edge.job.directory import JobDirectory
    from edge.runtime.aircraft_state import validate_wind
    from ground.geo.mission_files import EMPTY_FENCE_AND_RALLY, read_fence_and_rally
    from ground.jobs.mission_export import plan_job, write_mission_files
    from ground.jobs.mission_summary import describe_flight, describe_untreated_ground
    from ground.jobs.planning.parameters import MissionParameters

    validate_wind(*wind or (0, 0))
    parameters = MissionParameters(
        height_m=height_m,
        speed_m_s=speed_m_s,
        heading_deg=heading_deg,
        wind=wind_to_vector(*wind) if wind else 0j,
        overrun_m=overrun_m,
        home_deg=home_deg,
        avoids_downwind_buffers=wind is not None,
        headland=headland,
        follows_rows=follows_rows,
        transit_height_m=transit_height_m,
        elevation_path=elevation_path,
        load_l=math.inf if load_l is None else load_l,
        endurance_s=math.inf if endurance_min is None else endurance_min * 60,
    )
    rig = load_rig(config)
    fence_and_rally = read_fence_and_rally(fence_path) if fence_path else EMPTY_FENCE_AND_RALLY
    plan = plan_job(JobDirectory(job_path), rig, parameters)
    write_mission_files(plan, fence_and_rally, output_directory, overwrite)

    print(*describe_untreated_ground(plan), sep="\n")
    if not plan.sorties:
        print("Nothing else is left to treat, so there is no mission.")
        return
    _print_sorties(plan, output_directory)
    print(*describe_flight(plan), sep="\n")
    if wind is None:
        print_message(
            "Warning: the lanes are planned for calm air. In wind, the valves close earlier at the edges. Pass --wind."
        )
    for warning in plan.warnings:
        print_message(f"Warning: {warning}")
    if fence_path is None:
        print_message(
            "Warning: uploading the .plan from QGroundControl erases the aircraft's geofence and rally points, and "
            "installs this job's fence. To retain them, save the aircraft's plan and pass it with --fence-from."
        )
    print_message("The route avoids only the job's no-fly exclusions, and RTL flies straight. Check it on a map.")


def _print_sorties(plan: "JobPlan", output_directory: Path) -> None:
    from ground.jobs.mission_export import get_file_names
    from ground.jobs.mission_summary import summarize_sorties, summarize_total

    total = summarize_total(plan)
    length_km = sum(sortie.length_m for sortie in plan.sorties) / 1e3
    print(f"{len(plan.lane_plan.passes)} lanes treat about {total.area} in {length_km:.2f} km of flight.")
    names = [Path(get_file_names(index).plan).stem for index in range(len(plan.sorties))]
    loads = zip([*names, f"Total of {len(names)}"], [*summarize_sorties(plan), total], strict=True)
    rows = [(name, load.area, load.volume or "unknown", load.minutes, ", ".join(load.products)) for name, load in loads]
    print_table([("Sortie", "Area", "Mix", "Minutes", "Product in the mix" if total.products else ""), *rows])
    fence_text = ", and its fence as a .txt file" if plan.fences[0].point_count else ""
    print(f"Missions: {output_directory} has each sortie as .waypoints and .plan{fence_text}.")
