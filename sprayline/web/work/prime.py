"""Priming, with the link that `fly` lends. It imports little, because the operator is holding a button."""

import os
from pathlib import Path

from edge.config.rig import Rig
from edge.preflight.prime import prime_lines
from edge.runtime.aircraft_state import STATE_DIRECTORY_VARIABLE
from edge.runtime.console_link import borrow_link
from sprayline.web.prime_hold import HoldMonitor
from sprayline.web.worker import ProgressReporter

MAX_PRIME_S = 60.0


def prime_while_held(progress: ProgressReporter, rig: Rig, state_directory: Path, hold_path: Path) -> dict[str, float]:
    os.environ[STATE_DIRECTORY_VARIABLE] = str(state_directory)
    hold = HoldMonitor(hold_path)

    def request_opening() -> bool:
        is_permitted = hold.request_opening()
        if is_permitted:
            progress(0, 0, "open")
        return is_permitted

    if hold.is_released():
        return {"open_s": 0.0}
    with borrow_link(state_directory):
        return {"open_s": prime_lines(rig, MAX_PRIME_S, None, hold.is_released, request_opening)}
