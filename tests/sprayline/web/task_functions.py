"""Functions for test_tasks.py to run in a worker. This module imports little, so that the worker starts quickly."""

import os
import time

from edge.common.errors import InputError


def wait_for_cancellation(progress, partial_path):
    partial_path.touch()
    try:
        progress(1, 4, "waiting")
        time.sleep(60)
    finally:
        partial_path.unlink()


def get_pid(error=None):
    if error:
        raise InputError(error)
    return os.getpid()
