"""The hint that an error gives for a file of the wrong kind."""

import re

import pytest

from edge.common.errors import InputError
from sprayline.cli import app
from tests.support.paths import STORED

FILE_CONTENTS = {
    "rig.yaml": "nozzles:\n- {servo: 11, swath_m: 1.0, open_delay_s: 0.1, close_delay_s: 0.1}\n",
    "job.yaml": "boundary: field.geojson\n",
    "field.geojson": '{"type": "Point", "coordinates": [15, 47]}',
    "lens.yaml": "camera_matrix: {}\n",
    "flight.BIN": "\0",
    "clip.mp4": "\0",
    "spad.csv": "plot,spad\n",
}


def get_error(directory, monkeypatch, command_line):
    monkeypatch.chdir(directory)
    for name, content in FILE_CONTENTS.items():
        (directory / name).write_text(content)
    (directory / "stored").symlink_to(STORED)
    with pytest.raises(InputError) as error:
        app(command_line.split(), standalone_mode=False)
    return str(error.value)


@pytest.mark.parametrize(
    ("command_line", "hint"),
    [
        ("job new field.geojson --out out", "field.geojson is a map.*boundary"),
        ("job new rig.yaml --out out", "rig.yaml is a rig.*--config"),
        ("job records job.yaml --out out", "job.yaml is a job's settings.*sprayline job new"),
        ("report flight.BIN --out out", "flight.BIN is a flight log.*--log"),
        ("report clip.mp4 --out out", "clip.mp4 is a video.*sprayline replay"),
        ("report stored/field-v1.model --out out", "is a spray model.*--model"),
        ("report stored/grader-v1.model --out out", "sprayline predict"),
        ("export stored/record-v2.mcap --out m", "is a flight record.*sprayline report"),
        ("calibrate nozzle --config lens.yaml --catch spad.csv", "lens.yaml is a camera calibration.*calibrate camera"),
        ("calibrate camera spad.csv --config rig.yaml", "spad.csv is a table.*sprayline plots"),
    ],
)
def test_error_names_the_kind_and_its_command(tmp_path, monkeypatch, command_line, hint):
    assert re.search(hint, get_error(tmp_path, monkeypatch, command_line))


def test_invalid_file_of_the_right_kind_gets_no_hint(tmp_path, monkeypatch):
    assert "pass it to" not in get_error(tmp_path, monkeypatch, "calibrate nozzle --config rig.yaml --catch spad.csv")
