"""`sprayline bench --flight --peer`."""

import json
import os
from unittest import mock

import cv2
import pytest

from sim.demo import DEMO_RIG
from sim.world.flight_renderer import Route, render_flight
from tests.support.cli import assert_cli_error, run_cli_ok
from tests.support.paths import STORED


def test_peer_is_timed_beside_the_loop(crop_site, spray_model_paths, tmp_path, request):
    thread_count = cv2.getNumThreads()
    request.addfinalizer(lambda: cv2.setNumThreads(thread_count))
    flight = render_flight(crop_site, DEMO_RIG, Route((1j, 3j), height_m=3), tmp_path / "flight", (160, 90))
    options = ["--flight", flight.directory, "--model", spray_model_paths["field"], "--json"]
    with mock.patch.dict(os.environ):
        timing = json.loads(run_cli_ok("bench", "--peer", "numpy:sort", *options).stdout)
    assert 0 < timing["examined"] <= timing["frames"]
    assert timing["peer_p50_ms"] > 0
    assert timing["peer_over_ours"] == pytest.approx(timing["peer_mean_ms"] / timing["mean_ms"], abs=0.03)


@pytest.mark.parametrize(
    ("arguments", "expected_text"),
    [
        (["--peer", "numpy:sort"], "Pass --flight and --model"),
        (["--flight", STORED], "Pass --flight and --model"),
        (["--flight", STORED, "--model", "field.model", "--threads", 2], "one thread"),
    ],
)
def test_inconsistent_options_are_rejected(arguments, expected_text):
    assert expected_text in assert_cli_error("bench", *arguments)
