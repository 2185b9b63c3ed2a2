"""Parsing of service.env."""

import re

import pytest

from edge.common.errors import InputError
from edge.runtime.service_arguments import read_service_arguments
from tests.support.cli import run_cli
from tests.support.paths import REPOSITORY

DEPLOY = REPOSITORY / "edge/deploy"


@pytest.mark.parametrize(
    "text",
    [
        "SPRAYLINE_ARGS=--dry-run\n#SPRAYLINE_ARGS=--grader g\nSPRAYLINE_ARGS=--job 'a b'\n",
        '\ufeff SPRAYLINE_ARGS = "--dry-run"\r\nTZ=UTC\r\n; a comment\r\nSPRAYLINE_ARGS="--job \'a b\'"\r\n',
        "export SPRAYLINE_ARGS=--dry-run \\\n  --job 'a b'\nSPRAYLINE_ARGS=",
    ],
)
def test_every_line_applies(tmp_path, text):
    (tmp_path / "service.env").write_text(text, encoding="utf-8")
    assert read_service_arguments(tmp_path / "service.env") == ["--dry-run", "--job", "a b"]


@pytest.mark.parametrize("line", ["--dry-run", "SPRAYLINE_ARG=--dry-run", 'SPRAYLINE_ARGS="--dry-run'])
def test_line_that_would_lose_an_option_is_rejected(tmp_path, line):
    (tmp_path / "service.env").write_text(line)
    with pytest.raises(InputError, match="invalid line"):
        read_service_arguments(tmp_path / "service.env")


def test_template_and_missing_file_add_nothing(tmp_path):
    assert read_service_arguments(DEPLOY / "service.env") == read_service_arguments(tmp_path / "missing") == []


def test_unit_makes_fly_read_the_earlier_lines(tmp_path):
    unit = (DEPLOY / "sprayline.service").read_text()
    ((variable, path),) = re.findall(r"^Environment=(\w+)=(.*)", unit, re.MULTILINE)
    assert f"EnvironmentFile=-{path}\n" in unit
    (tmp_path / "service.env").write_text("SPRAYLINE_ARGS=--tank half\nSPRAYLINE_ARGS=--dry-run\n")
    run = run_cli("fly", "--config", "rig", "--model", "model", env={variable: str(tmp_path / "service.env")})
    assert "The tank level is 'half'" in run.stderr
