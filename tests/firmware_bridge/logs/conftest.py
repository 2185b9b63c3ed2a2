"""Fixtures for the tests of the log readers."""

import pytest

from firmware_bridge.logs import open_log
from sim.benchmarks.logs import write_simulated_logs
from tests.support.log_writers import build_px4_topics, encode_ulog


@pytest.fixture(scope="package")
def log_paths(tmp_path_factory):
    """Twelve seconds of one simulated flight, by format."""
    directory = tmp_path_factory.mktemp("logs")
    tlog_path, dataflash_path = write_simulated_logs(directory, 12)
    ulog_path = directory / "flight.ulg"
    ulog_path.write_bytes(encode_ulog(build_px4_topics(tlog_path)))
    return {"tlog": tlog_path, "dataflash": dataflash_path, "ulog": ulog_path}


@pytest.fixture
def make_log(tmp_path):
    def write_and_open_log(content, file_name="log"):
        path = tmp_path / file_name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return open_log(path)

    return write_and_open_log
