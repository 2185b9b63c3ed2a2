"""Loading `job.json`."""

from ground.jobs.prepare import prepare_job
from tests.support.cli import assert_cli_error
from tests.support.job_specs import write_job_spec


def test_modified_corrupt_or_newer_job_file_is_rejected(tmp_path):
    prepare_job(write_job_spec(tmp_path), tmp_path / "job", False)
    job_path = tmp_path / "job" / "job.json"
    text = job_path.read_text()
    for content, message in (
        (text.replace("30.0", "39.0"), "modified after"),
        (text[:99], "corrupt"),
        (text.replace('"version": 2', '"version": 3'), "Upgrade"),
    ):
        job_path.write_text(content)
        assert message in assert_cli_error("job", "refill", tmp_path / "job")
