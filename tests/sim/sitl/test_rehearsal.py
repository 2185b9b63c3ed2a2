"""`sitl --job` flies a user's job with the real `fly`, on the built-in autopilot."""

import pytest
import shapely

from edge.config.rig import Rig
from edge.config.rig_file import save_rig
from edge.core.events import Grade
from edge.recording.reader import FlightRecord
from edge.recording.schema import ControlStep
from sim.scenarios.scenario import BOOM_PRESETS, make_boom_rig
from sim.sitl.harness import replace_rig_settings
from sim.sitl.run import RehearsalOptions, SitlOptions, run_trials
from tests.ground.jobs.test_mission import create_job

pytestmark = [pytest.mark.realtime, pytest.mark.slow]
RIG = replace_rig_settings(make_boom_rig(BOOM_PRESETS["narrow"], 8, 4, 10, False), camera={"size_px": (640, 360)})


def rehearse_job(directory, rig, model_path=None, **job_settings):
    """Return the results of a rehearsal of two lanes, by trial."""
    job_directory = create_job(directory, shapely.box(0, 0, 40, 12.5), boundary="field.geojson", **job_settings)
    save_rig(directory / "rig.yaml", rig)
    options = SitlOptions(
        output_directory=directory / "out",
        ardupilot_binary=None,
        station_address=None,
        companion_address="",
        builtin_version=None,
        rig_path=directory / "rig.yaml",
        driver=None,
        model_path=model_path,
        profile="field",
        video_path=None,
        lane_count=1,
        repeat_count=0,
        whole_job=False,
        rehearsal=RehearsalOptions(job_directory.path, height_m=3, speed_m_s=4, home_deg=None, max_sortie_count=1),
    )
    results = {result.trial: result for result in run_trials(options, print)}
    assert not job_directory.list_journals()
    return results


def test_blanket_job_without_camera_returns_automatically_when_the_tank_is_empty(tmp_path, monkeypatch):
    monkeypatch.setattr("sim.sitl.rehearsal.FULL_TANK_L", RIG.tank.reserve_l + 0.1)
    settings = replace_rig_settings(RIG, tank={"auto_return": True}).model_dump(exclude={"camera"})
    rig = Rig.model_validate(settings)
    results = rehearse_job(tmp_path, rig, spray="everywhere", rate={"l_ha": 25, "max_l_ha": 36})
    assert "returned automatically" in results["sortie 1 is flown to its end"].measured
    assert [trial for trial, result in results.items() if not result.passed] == ["the planned ground is sprayed"]


def test_job_with_rates_by_grade_is_graded_and_sprayed(tmp_path, spray_model_paths):
    rate = {"l_ha": 25, "max_l_ha": 36, "by_grade": {"low": 28, "high": 22}}
    results = rehearse_job(tmp_path, RIG, spray_model_paths["field"], rate=rate)
    assert [result for result in results.values() if not result.passed] == []
    (record_path,) = (tmp_path / "out" / "records").glob("*.mcap")
    steps = (entry for entry in FlightRecord(record_path) if isinstance(entry, ControlStep))
    assert any(isinstance(event, Grade) for step in steps for event in step.events)
