"""Background work."""

import os

import pytest

from edge.common.errors import InputError
from edge.core.reasons import Reason
from sim.sitl.worker import wait_until
from sprayline.web.reason_hints import REASON_HINTS

MODULE = "tests.sprayline.web.task_functions"


def test_task_reports_progress_and_cleans_up_when_cancelled(client, console, tmp_path):
    partial_path = tmp_path / "partial"
    task = console.tasks.start_task("Waiting", f"{MODULE}:wait_for_cancellation", partial_path=partial_path)
    url = f"/api/tasks/{task['id']}"
    assert wait_until(lambda: console.tasks.get_task(task["id"]).message == "waiting", 30)
    assert client.get(url).json().items() >= {"state": "running", "completed": 1, "total": 4}.items()
    client.delete(url)
    assert wait_until(lambda: not console.tasks.list_running_tasks(), 30)
    assert client.get(url).json()["state"] == "cancelled"
    assert not partial_path.exists()


def test_calls_share_one_subprocess_that_survives_an_error(client, console):
    pid = console.tasks.call_function(f"{MODULE}:get_pid")
    with pytest.raises(InputError, match="bad value"):
        console.tasks.call_function(f"{MODULE}:get_pid", error="bad value")
    assert console.tasks.call_function(f"{MODULE}:get_pid") == pid != os.getpid()


def test_every_reason_has_a_hint():
    assert set(REASON_HINTS) == set(Reason)
