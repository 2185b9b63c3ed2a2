import json

import pytest
from pydantic import TypeAdapter

from sprayline.output_schemas import OUTPUT_TYPES, build_json_schema
from tests.support.cli import assert_cli_error, run_cli_ok
from tests.support.paths import STORED


@pytest.mark.parametrize("name", OUTPUT_TYPES)
def test_every_output_has_a_schema_with_properties(name):
    assert '"properties"' in json.dumps(build_json_schema(name))


def test_command_prints_schema_and_rejects_unknown_name():
    assert "sorties" in json.loads(run_cli_ok("schema", "record.json").stdout)["required"]
    assert "summary.json" in assert_cli_error("schema", "summary")


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("summary.json", ("report", STORED / "record-v2.mcap")),
        ("record.json", ("job", "records", STORED / "job-v1")),
    ],
)
def test_written_file_conforms_to_its_schema(tmp_path, name, arguments):
    run_cli_ok(*arguments, "--out", tmp_path)
    text = (tmp_path / name).read_text()
    validated = TypeAdapter(OUTPUT_TYPES[name]).validate_json(text, strict=True)
    assert validated.keys() == json.loads(text).keys()
