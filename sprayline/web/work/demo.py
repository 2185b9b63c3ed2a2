"""Holds the demo's aircraft for the lifetime of its worker process."""

import atexit
from pathlib import Path

from sim.sitl.demo_aircraft import DemoAircraft
from sim.sitl.demo_files import write_demo_files
from sprayline.web.worker import ProgressReporter

_aircraft: DemoAircraft


def start_demo(progress: ProgressReporter, directory: Path) -> None:
    global _aircraft
    progress(0, 0, "Training a model on a simulated farm")
    site = write_demo_files(directory)
    progress(0, 0, "Starting the simulated aircraft")
    _aircraft = DemoAircraft()
    atexit.register(_aircraft.close)
    _aircraft.start_aircraft(directory, site)


def run_pilot_action(action: str) -> None:
    if action == "take-off":
        _aircraft.take_off()
    else:
        _aircraft.land_in_place()
