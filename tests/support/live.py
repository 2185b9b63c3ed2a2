"""Running `fly` against the built-in autopilot."""

from contextlib import contextmanager

import shapely

from edge.config.rig_file import save_rig
from edge.recording.reader import FlightRecord
from edge.runtime.pilot_messages import get_pilot_text
from ground.reports.record_analysis import RecordAnalysis
from sim.demo import DEMO_RIG
from sim.scenarios.scenario import BOOM_PRESETS, Scenario, make_boom_rig, write_job
from sim.sitl.harness import SitlHarness, replace_rig_settings
from sim.sitl.server import AutopilotServer
from sim.sitl.worker import wait_until
from sim.world.autopilot.hydraulics import HydraulicsModel
from sim.world.flight_renderer import Route

BOOM_PRESET = BOOM_PRESETS["narrow"]


@contextmanager
def open_harness(site, directory, rig=DEMO_RIG, **rig_overrides):
    """Yield a harness whose aircraft is disarmed, with a mission loaded. `rig_overrides` are by rig section."""
    nozzle_overrides = rig_overrides.get("nozzle", {})
    rig = replace_rig_settings(rig, camera={"size_px": (384, 216)}, restarts={"count": 100}, nozzle=nozzle_overrides)
    with (
        AutopilotServer() as server,
        SitlHarness(rig, site, server.station.address, server.companion.address, directory) as harness,
    ):
        harness.server = server
        harness.rig = replace_rig_settings(harness.rig, **rig_overrides)
        harness.prepare_route(Route((1j,)))
        save_rig(directory / "rig.yaml", harness.rig)
        yield harness


@contextmanager
def open_job_harness(site, directory):
    """Yield a harness with a metered four-nozzle boom, and a job whose long field the mission crosses lengthwise."""
    rig = make_boom_rig(BOOM_PRESET, 4, 4, 10, has_flow_meter=True)
    field = shapely.box(-30, -30, 30, 600)
    scenario = Scenario(0, BOOM_PRESET, rig, 4, 0j, field, [shapely.Point(25, 0)], [(field, 25)])
    job_directory = write_job(scenario, directory / "field")
    with open_harness(site, directory, rig) as harness:
        aircraft = harness.server.autopilot.aircraft
        aircraft.hydraulics = HydraulicsModel(rig)
        harness.job = job_directory
        harness.hydraulics = aircraft.hydraulics
        harness.outputs = aircraft.outputs
        yield harness


def start_spraying(harness, model_paths, *fly_arguments):
    harness.fast_forward_takeoff()
    harness.start_fly(["--model", model_paths["field"], *fly_arguments])
    harness.cycle_switch()
    if "--dry-run" not in fly_arguments:
        assert harness.wait_until_spraying()
    return harness


def wait_for_reason(harness, reason, since_s, timeout_s=5):
    """Return whether the pilot is sent the text of `reason`."""
    return wait_until(lambda: harness.station.has_received_text(get_pilot_text(reason), since_s), timeout_s)


def read_fly_log(harness):
    return (harness.directory / "fly.txt").read_text()


def list_record_paths(harness):
    return sorted(harness.records_directory.glob("*.mcap"))


def analyse_last_record(harness, rerun_core=False):
    analysis = RecordAnalysis(FlightRecord(list_record_paths(harness)[-1]), replay_decisions=rerun_core)
    analysis.process_record()
    return analysis
