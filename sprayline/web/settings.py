"""The settings of one `sprayline serve`."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class ConsoleSettings:
    data_directory: Path
    state_directory: Path  # the one that `fly` uses
    rig_path: Path | None = None
    allowed_hosts: tuple[str, ...] = ()  # beyond this computer's own names and addresses
    is_onboard: bool = False
    is_demo: bool = False
    shutdown_path: Path | None = None  # a systemd path unit powers the computer off when this file appears
