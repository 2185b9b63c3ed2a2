"""Lane planning for a job: where the lanes lie, and that replanning terminates."""

import json

import numpy as np
import pytest
import shapely
import yaml
from pymavlink import mavwp

from calibration.geometry.position import to_north_east
from edge.config.rig_file import save_rig
from edge.job.coverage_store import CoverageStore
from edge.job.directory import JobDirectory
from ground.geo.feature import Feature
from ground.geo.geojson import write_geojson
from ground.geo.mission_files import read_waypoints
from ground.jobs.coverage_status import load_coverage_status
from ground.jobs.mission import MissionParameters, build_missions, plan_lanes
from ground.jobs.prepare import prepare_job
from sim.scenarios.scenario import to_lon_lat
from sim.scenarios.sortie import SimulatedEnvironment, SimulatedSortie
from sim.sitl.harness import replace_rig_settings
from sim.world.autopilot.autopilot import HOME
from tests.support.cli import assert_cli_error, run_cli_ok
from tests.support.core_harness import make_boom_rig


def create_job(directory, field, **settings):
    """Create `directory / "job"` over `field`, a polygon in metres from `HOME`, with `settings` as its YAML."""
    write_geojson(directory / "field.geojson", [Feature(to_lon_lat(field), {})])
    (directory / "job.yaml").write_text(yaml.safe_dump(settings))
    prepare_job(directory / "job.yaml", directory / "job", False)
    return JobDirectory(directory / "job")


def test_mission_visits_only_prescribed_patches_in_both_file_formats(tmp_path):
    patches = [shapely.box(20, 10, 30, 11.5), shapely.box(70, 40, 80, 43.5)]
    write_geojson(tmp_path / "rx.geojson", [Feature(to_lon_lat(patch), {"rate_l_ha": 30}) for patch in patches])
    rate = {"prescription": "rx.geojson", "max_l_ha": 40}
    create_job(tmp_path, shapely.box(0, 0, 100, 60), boundary="field.geojson", rate=rate)
    save_rig(tmp_path / "rig.yaml", replace_rig_settings(make_boom_rig(), camera={"hfov_deg": 100, "tilt_deg": 25}))
    paths = (tmp_path / "job", "--config", tmp_path / "rig.yaml", "--out", tmp_path)
    arguments = ("job", "mission", *paths, "--height", 3, "--wind", 3, 180)
    stdout = run_cli_ok(*arguments, "--speed", 4).stdout
    # The area is sampled on a coarse grid and printed to 10 m².
    assert float(stdout.partition("3 lanes treat about ")[2].split()[0]) == pytest.approx(0.005, abs=0.0011)

    items = read_waypoints(tmp_path / "mission.waypoints")
    assert [item.command for item in items] == [22, *[178, 16] * 7, 20]
    waypoints = items[4:-1:2]  # after the one at the transit height
    north_m, east_m = np.array([to_north_east(HOME.to_position(item.lat_deg, item.lon_deg)) for item in waypoints]).T
    drift_m = 3 * 0.283  # A south wind carries the liquid north.
    run_up_m = 9.2
    assert sorted(north_m[::2] + drift_m) == pytest.approx([10.75, 40.75, 42.75], abs=0.4)
    assert np.abs(np.diff(east_m)[::2]) == pytest.approx([10 + 2 * run_up_m] * 3, abs=0.5)

    assert mavwp.MAVWPLoader().load(str(tmp_path / "mission.waypoints")) == len(items) + 1
    plan_entries = json.loads((tmp_path / "mission.plan").read_text())["mission"]["items"]
    assert [entry["params"][4] for entry in plan_entries] == pytest.approx([item.lat_deg for item in items], abs=1e-7)
    assert "from 1.5 to 10.9 m/s" in assert_cli_error(*arguments, "--speed", 11.5, "--overwrite")


def test_replanning_for_wide_nozzle_terminates_and_stays_outside_buffer(tmp_path):
    field = shapely.Polygon([(0, 0), (70, 4), (74, 35), (-3, 30)])
    boundary = {"file": "field.geojson", "buffer_m": 3}
    job_directory = create_job(tmp_path, field, boundary=boundary, rate={"l_ha": 30, "max_l_ha": 40})
    nozzle = {"servo": 5, "swath_m": 4, "open_delay_s": 0.1, "close_delay_s": 0.1, "flow_l_min": [(1200, 1), (1900, 5)]}
    rig = make_boom_rig(nozzles=[nozzle], master=None, tank=None)
    parameters = MissionParameters(height_m=3, speed_m_s=4)
    world = SimulatedEnvironment(rig, 0j, 0.03, 0)
    coverage_store = CoverageStore(job_directory, rig)
    coverage = load_coverage_status(job_directory)
    plan = first_plan = plan_lanes(coverage, rig, parameters)
    for _ in range(4):
        if not plan.lanes:
            break
        list(
            SimulatedSortie(
                world, coverage_store, build_missions(plan, coverage, rig, parameters)[0], 4
            ).simulate_flight()
        )
        coverage_store.end_sortie(control_ended=True)
        coverage = load_coverage_status(job_directory)
        plan = plan_lanes(coverage, rig, parameters)
    assert not plan.lanes
    assert (coverage.passes > 0).sum() / coverage.allowed_mask.sum() > 0.6
    endpoints = shapely.points([(position.imag, position.real) for lane in first_plan.lanes for position in lane])
    assert shapely.distance(shapely.from_wkt(job_directory.job.field_wkt).boundary, endpoints).min() > 2.9
