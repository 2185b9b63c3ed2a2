"""Free text in a job's YAML file is never silently truncated at a `#`."""

import pytest

from edge.common.errors import InputError
from ground.jobs.prepare import prepare_job
from tests.support.job_specs import write_job_spec


def prepare_job_from_text(directory, text, encoding="utf-8"):
    path = write_job_spec(directory, {})
    path.write_text(f"boundary:\n  file: field.geojson\n{text}", encoding)
    return prepare_job(path, directory / "job", False)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize(
    ("text", "key_path"),
    [
        ("record:\n  authorisation: EPA Reg #000-000", "record.authorisation"),
        ("record:\n  authorisation: #000-000\n  product: Water\n", "record.authorisation"),
        ("Record:\n  Place: Müller block # 3\n", "record.place"),
        ("record:\n  operator: Licence  #12\n", "record.operator"),
        ("name: Pass #2\n", "name"),
        ("  name: #1\n", "boundary.name"),
    ],
)
def test_truncated_text_is_rejected(tmp_path, text, key_path, encoding):
    with pytest.raises(InputError, match=f"{key_path} would be truncated.*quotes"):
        prepare_job_from_text(tmp_path, text, encoding)
    assert not (tmp_path / "job").exists()


@pytest.mark.parametrize(
    ("value", "expected"),
    [("'Mix #2' #comment", "Mix #2"), ("Mix#2", "Mix#2"), ("Mix  # comment", "Mix"), ("Mix\n  #comment", "Mix")],
)
def test_quoted_text_and_comments_are_accepted(tmp_path, value, expected):
    job = prepare_job_from_text(tmp_path, f"record: #comment\n  product_per_l: 2 #ml\n  product: {value}\n")
    assert job.details.product == expected
