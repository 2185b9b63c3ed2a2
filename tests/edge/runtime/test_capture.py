"""Shutdown of the capture process."""

import multiprocessing
import time
from contextlib import contextmanager
from types import SimpleNamespace

from edge.runtime import capture
from edge.runtime.ipc import FrameRing, IpcChannels
from sim.demo import DEMO_RIG
from sim.sitl.worker import wait_until


def test_sigterm_closes_a_blocked_camera(tmp_path, monkeypatch):
    @contextmanager
    def open_blocked_camera(settings):
        try:
            (tmp_path / "opened").touch()
            yield SimpleNamespace(read=lambda: time.sleep(60))
        finally:
            (tmp_path / "closed").touch()

    monkeypatch.setattr(capture, "open_camera", open_blocked_camera)
    arguments = DEMO_RIG, IpcChannels(FrameRing(64, 64))
    process = multiprocessing.get_context("fork").Process(target=capture.run_capture, args=arguments, daemon=True)
    process.start()
    assert wait_until((tmp_path / "opened").exists, 10)
    process.terminate()
    process.join(10)
    assert (process.exitcode, (tmp_path / "closed").exists()) == (0, True)
