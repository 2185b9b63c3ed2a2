"""Fixtures that several packages of ground tools share."""

import pytest

from tests.support.tracked_flight import render_tracked_flight


@pytest.fixture(scope="session")
def tracked_flight(crop_site, tmp_path_factory):
    return render_tracked_flight(crop_site, tmp_path_factory.mktemp("tracked_flight"))
