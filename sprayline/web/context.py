"""What every route can use: declare a parameter `console: ConsoleDependency`."""

import json
import os
from datetime import datetime, timezone
from pathlib import Path
from typing import Annotated

from fastapi import Depends, Request

from edge.common.errors import InputError
from sprayline.web.aircraft import Aircraft
from sprayline.web.auth import Authenticator, load_password
from sprayline.web.camera_view import CameraView
from sprayline.web.demo import DemoProcess
from sprayline.web.prime_hold import PrimeHold
from sprayline.web.settings import ConsoleSettings
from sprayline.web.storage import DataDirectory
from sprayline.web.tasks import TaskRunner

ACTION_LOG_FILE = "console-actions.jsonl"
UPLOADED_RIG_PATH = "uploads/rig.yaml"


class Console:
    def __init__(self, settings: ConsoleSettings) -> None:
        self.settings = settings
        self.data = DataDirectory(settings.data_directory)
        self.password = load_password(self.data.root)
        self.authenticator = Authenticator(self.password)
        self.aircraft = Aircraft(settings.state_directory, is_expected=settings.is_onboard or settings.is_demo)
        self.tasks = TaskRunner(is_low_priority=lambda: self.aircraft.is_present and not settings.is_demo)
        self.camera_view = CameraView(self.aircraft)
        self.prime_hold = PrimeHold()
        self.demo = DemoProcess(self.data.root) if settings.is_demo else None
        self.action_log_path = self.data.root / ACTION_LOG_FILE

    def get_rig_path(self) -> Path:
        """Return the rig of the running `fly`, or else that of `--config`, or else the uploaded one."""
        setup = self.aircraft.read_setup()
        path = setup.rig_path if setup else self.settings.rig_path or self.data.resolve_path(UPLOADED_RIG_PATH)
        if not path.is_file():
            raise InputError("There is no rig. Upload rig.yaml under Records, or start `sprayline serve --config RIG`.")
        return path

    def record_action(self, description: str) -> None:
        """Append a change to the action log, and to the flight record if `fly` is running."""
        self.aircraft.send_action(description)
        entry = {"time": datetime.now(timezone.utc).isoformat(timespec="seconds"), "action": description}
        with self.action_log_path.open("a") as file:
            file.write(json.dumps(entry) + "\n")
            file.flush()
            os.fsync(file.fileno())


async def _get_console(request: Request) -> Console:
    console: Console = request.app.state.console
    return console


ConsoleDependency = Annotated[Console, Depends(_get_console)]
