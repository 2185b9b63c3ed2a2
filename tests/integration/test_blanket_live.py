"""`check` and `fly` on a job that sprays everywhere, with no model and no camera."""

import json

import pytest

from edge.config.rig import Rig
from edge.config.rig_file import save_rig
from ground.jobs.application_record import build_application_record
from tests.support.cli import run_cli
from tests.support.live import analyse_last_record, open_job_harness

pytestmark = pytest.mark.realtime


def test_a_blanket_job_is_checked_flown_and_replayed(crop_site, tmp_path):
    with open_job_harness(crop_site, tmp_path) as harness:
        harness.rig = Rig.model_validate(harness.rig.model_dump(exclude={"camera"}))
        save_rig(tmp_path / "rig.yaml", harness.rig)
        arguments = "check", "--config", tmp_path / "rig.yaml", "--job", harness.job.path, "--json"
        process = run_cli(*arguments, cwd=tmp_path, env=harness.environment)
        statuses = {result["subject"]: result["status"] for result in json.loads(process.stdout)}
        assert [statuses.get(name) for name in ("rig", "models", "job", "camera")] == ["PASS", "PASS", "PASS", None]

        harness.fast_forward_takeoff()
        harness.start_fly(["--job", harness.job.path])
        harness.cycle_switch()
        assert harness.wait_until_spraying()
        assert set(harness.read_worker_pids()) == {"recorder", "control"}
        assert harness.stop_fly() == 0
        assert analyse_last_record(harness, rerun_core=True).build_summary()["differences"] == []
        (sortie,) = build_application_record(harness.job)[1]["sorties"]
        assert sortie["commanded"]["area_m2"] > 0
        assert sortie["conditions"]["speed_m_s"] == pytest.approx(4, abs=0.5)
