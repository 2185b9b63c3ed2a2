"""Whether a prepared job suits the rig, and the position of the aircraft."""

import numpy as np
import pytest
import shapely

from edge.common.errors import InputError
from edge.config.rig_file import load_rig, save_rig
from edge.job.validation import check_distance_to_field, validate_rig_for_job
from firmware_bridge.logs.tlog import TlogReader
from ground.geo.feature import Feature
from ground.geo.geojson import write_geojson
from ground.jobs.prepare import prepare_job
from sim.demo import DEMO_RIG
from sim.sitl.harness import replace_rig_settings
from sim.world.scoring import compute_open_intervals_s
from tests.support.cli import build_replay_arguments, run_cli, run_cli_ok
from tests.support.core_harness import make_boom_rig
from tests.support.job_specs import write_job_spec


@pytest.mark.parametrize(
    ("rig", "overrides", "grades", "message"),
    [
        (DEMO_RIG, None, (), "no field boundary"),
        (DEMO_RIG, {}, (), "where liquid lands"),
        (replace_rig_settings(DEMO_RIG, spray={"drift": "none"}), {}, (), "flow_l_min"),
        (make_boom_rig(), {"rate": None}, (), "how much to apply"),
        (make_boom_rig(), {"rate": {"l_ha": 20, "by_grade": {"low": 30}, "max_l_ha": 40}}, (), "--grader"),
        (
            make_boom_rig(),
            {"rate": {"l_ha": 20, "by_grade": {"lo": 30}, "max_l_ha": 40}},
            ("low", "high"),
            "Use low, high",
        ),
    ],
)
def test_rig_that_is_incompatible_with_the_job_is_rejected(tmp_path, rig, overrides, grades, message):
    job = None if overrides is None else prepare_job(write_job_spec(tmp_path, overrides), tmp_path / "job", False)
    with pytest.raises(InputError, match=message):
        validate_rig_for_job(rig, job, grades)


def test_replay_respects_the_boundary_and_rejects_a_distant_field(rendered_flight, spray_model_paths, tmp_path):
    save_rig(tmp_path / "rig.yaml", replace_rig_settings(load_rig(rendered_flight.rig_path), spray={"drift": "none"}))
    path = write_job_spec(tmp_path, {"rate": None}, field=shapely.box(-9, -9, 30, 40))
    prepare_job(path, tmp_path / "job", False)
    arguments = build_replay_arguments(
        rendered_flight, spray_model_paths["field"], tmp_path / "out", config=tmp_path / "rig.yaml"
    )
    run_cli_ok(*arguments, "--job", tmp_path / "job")
    boot_s, flown_m, label = np.loadtxt(rendered_flight.truth_path, delimiter=",", skiprows=1).T
    last_s = compute_open_intervals_s(TlogReader(tmp_path / "out" / "commands.tlog"), DEMO_RIG.nozzle)[-1][1]
    assert 15 < np.interp(last_s, boot_s, flown_m) < 30 < flown_m[label == 1].max()
    assert not (tmp_path / "job" / "sorties").exists()
    write_geojson(tmp_path / "field.geojson", [Feature(shapely.box(5.0, 52.0, 5.001, 52.001))])
    prepare_job(path, tmp_path / "far", False)
    result = run_cli(*arguments, "--overwrite", "--job", tmp_path / "far")
    assert (result.returncode, "km from the aircraft" in result.stderr) == (2, True)


def test_swapped_latitude_and_longitude_are_diagnosed(tmp_path):
    path = write_job_spec(tmp_path)
    write_geojson(tmp_path / "field.geojson", [Feature(shapely.box(52.0, 5.0, 52.001, 5.001))])
    job = prepare_job(path, tmp_path / "job", False)
    assert "swapped" in check_distance_to_field(job, 52.002, 5.002)
    assert "swapped" not in check_distance_to_field(job, 48, 11)
    assert check_distance_to_field(job, 5.002, 52.002) is None
