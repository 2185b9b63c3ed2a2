"""The installation hints for optional dependencies."""

import json
import shlex
import sys
from importlib import metadata
from types import SimpleNamespace

import pytest

from models.extras import get_install_hint
from tests.support.paths import REPOSITORY

REQUIRES = ["numpy>=1", 'sprayline[ground]; extra == "season"', 'av>=12; extra == "ground"', 'dask; extra == "season"']


@pytest.mark.parametrize(
    ("origin", "arguments"),
    [
        ({"url": REPOSITORY.as_uri(), "dir_info": {}}, [f"{REPOSITORY}[season]"]),
        ({"url": REPOSITORY.as_uri(), "dir_info": {"editable": True}}, ["--editable", f"{REPOSITORY}[season]"]),
        ({"url": REPOSITORY.as_uri(), "vcs_info": {"vcs": "git"}}, ["av>=12", "dask"]),
        ({"url": "https://example.invalid/"}, ["av>=12", "dask"]),
        ({"url": "file:///gone/sprayline-0.1.0-py3-none-any.whl"}, ["av>=12", "dask"]),
        (None, ["av>=12", "dask"]),
    ],
)
def test_install_command_never_fetches_sprayline_from_an_index(monkeypatch, origin, arguments):
    distribution = SimpleNamespace(read_text=lambda name: json.dumps(origin) if origin else None, requires=REQUIRES)
    monkeypatch.setattr(metadata, "distribution", lambda name: distribution)
    assert shlex.split(get_install_hint("dask.base").partition("Run: ")[2]) == [
        sys.executable,
        "-m",
        "pip",
        "install",
        *arguments,
    ]


@pytest.mark.parametrize(("python", "expected_hint"), [((3, 13), "-m pip install"), ((3, 14), "make train-env")])
def test_train_extra_hint_depends_on_python_version(monkeypatch, python, expected_hint):
    monkeypatch.setattr("models.extras.sys", SimpleNamespace(version_info=python, executable=sys.executable))
    assert expected_hint in get_install_hint("torch.nn")


def test_module_outside_extras_has_no_hint():
    assert get_install_hint("numpy") is None
