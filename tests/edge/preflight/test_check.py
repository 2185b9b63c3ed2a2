"""`sprayline check` against the built-in autopilot and the simulated camera."""

import json
from dataclasses import replace

import pytest
import yaml

from edge.job.directory import save_job
from edge.runtime.aircraft_state import STATE_DIRECTORY_VARIABLE
from models.spray.serialization import load_classifier, save_classifier
from sim.assets import SHIPPED_GRADER
from sim.world.autopilot.autopilot import HOME
from sim.world.autopilot.navigator import build_survey_mission
from sim.world.camera import Site
from tests.support.cli import run_cli
from tests.support.live import BOOM_PRESET, open_job_harness

pytestmark = pytest.mark.realtime


def run_check(harness, model_path, *options, environment=None):
    """Return the results by subject, and the details of all failures as one string."""
    arguments = ("check", "--config", harness.directory / "rig.yaml", "--model", model_path, "--json", *options)
    process = run_cli(*arguments, cwd=harness.directory, env=environment or harness.environment)
    assert process.stdout, process.stderr
    results = json.loads(process.stdout)
    failure_text = " ".join(result["detail"] for result in results if result["status"] == "FAIL")
    assert process.returncode == (1 if failure_text else 0)
    return {result["subject"]: result for result in results}, failure_text


def test_valid_rig_passes_without_opening_valve(make_harness, spray_model_paths):
    harness = make_harness()
    results, failure_text = run_check(harness, spray_model_paths["field"], "--grader", SHIPPED_GRADER, "--wind", 1, 0)
    assert not failure_text
    expected_subjects = {"camera", "link", "parameters and mission", "models", "disk", "timing", "highest speed"}
    assert expected_subjects <= set(results)
    assert results["mount"]["status"] == "NOT TESTED"
    assert "at 5 m and 4 m/s in a wind of 1.0 m/s" in results["camera view"]["detail"]
    assert "position error" in results["margin"]["detail"]
    assert "balanced accuracy" in results["model scores"]["detail"]
    assert "0.4 m square" in results["decision span"]["detail"]
    assert harness.state.read_wind().speed_m_s == 0
    assert not harness.station.edges_s


def test_each_fault_is_reported_with_hint(make_harness, crop_site, tmp_path):
    harness = make_harness(spray={"enable_channel": None})
    harness.station.set_parameters({"SERVO11_TRIM": 1500, "SIM_GPS_DISABLE": 1})
    harness.camera.set_site(Site(crop_site.image[..., ::-1].copy(), crop_site.mask, crop_site.gsd_m))
    rig_path = harness.directory / "rig.yaml"
    settings = yaml.safe_load(rig_path.read_text())
    settings["nozzles"][0]["open_delay_s"] = "measure"
    rig_path.write_text(yaml.safe_dump(settings))
    empty_state = {STATE_DIRECTORY_VARIABLE: str(tmp_path / "empty-state")}
    results, failure_text = run_check(harness, tmp_path / "no model", environment=empty_state)
    expected_texts = (
        "TRIM is 1500, not 1000. Set it to 1000",
        "no 3D fix",
        "Red and blue look swapped",
        "no model",
        "enable_channel",
        "placeholders",
        "sprayline wind SPEED FROM_DEG",
    )
    assert [text for text in expected_texts if text not in failure_text] == []
    assert results["camera view"]["status"] == "NOT TESTED"


def test_other_field_unknown_tank_and_useless_model_fail(crop_site, spray_model_paths, tmp_path):
    model = load_classifier(spray_model_paths["field"])
    save_classifier(tmp_path / "chance.model", replace(model, scores={"balanced_accuracy": 0.5}))
    empty_state = {STATE_DIRECTORY_VARIABLE: str(tmp_path / "empty-state")}
    with open_job_harness(crop_site, tmp_path) as harness:
        harness.station.upload_mission(build_survey_mission(HOME, [500j, 100 + 500j], BOOM_PRESET.height_m))
        save_job(harness.job.path, harness.job.job.model_copy(update={"spray": "crop"}))
        options = ("--job", harness.job.path, "--wind", 0, 0)
        results, _ = run_check(harness, tmp_path / "chance.model", *options, environment=empty_state)
    failed_subjects = {subject for subject, result in results.items() if result["status"] == "FAIL"}
    assert {"mission field", "tank", "model scores"} <= failed_subjects
    assert "470 m from it" in results["mission field"]["detail"]
    assert results["field"]["status"] == "PASS"
