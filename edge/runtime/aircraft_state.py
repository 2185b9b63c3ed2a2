"""The stated wind, the tank level, the stop and the selected job. They belong to the aircraft, and outlast a process.

Commands write `wind.json` and `tank.json`; a running `fly` polls them and writes only `tank-remaining.json`. That file
names the statement that it counts down from, so a newer statement always wins and no lock is needed. A missing or
corrupt file reads as unknown.
"""

import json
import math
import os
import secrets
import time
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from edge.common.errors import InputError
from edge.common.output_files import sync_directory, write_atomic

if TYPE_CHECKING:
    from edge.config.rig import Rig

STATE_DIRECTORY_VARIABLE = "SPRAYLINE_STATE_DIR"
SERVICE_DIRECTORY = Path("/var/lib/sprayline")
BOOT_ID_PATH = Path("/proc/sys/kernel/random/boot_id")
WIND_FILE = "wind.json"
TANK_FILE = "tank.json"
REMAINING_FILE = "tank-remaining.json"
ARGUMENTS_FILE = "fly-arguments.json"
SELECTION_FILE = "selection.json"
STOP_FILE = "stop"
FULL_TANK_L = math.inf
MAX_TANK_L = 1000.0
UNREADABLE_FILE_ERRORS = OSError, InputError, LookupError, TypeError, ValueError


@dataclass(frozen=True)
class WindStatement:
    speed_m_s: float
    from_deg: float
    uptime_s: float  # CLOCK_BOOTTIME: it counts a suspend, and setting the date does not move it

    @property
    def age_s(self) -> float:
        return time.clock_gettime(time.CLOCK_BOOTTIME) - self.uptime_s


@dataclass(frozen=True)
class TankLevel:
    statement_id: str  # empty if no command has stated a level
    level_l: float | None  # None if unknown; FULL_TANK_L until a rig's capacity has been applied


@dataclass(frozen=True)
class Selection:
    """The job and the model that the operator chose in the console."""

    job_path: Path | None
    model_path: Path | None
    command_line: str  # the --job and --model that it overrides
    selection_id: str  # new each time, so that choosing the same files again reloads them


def get_state_directory() -> Path:
    """Return the service's directory where the service is installed, whoever asks, and otherwise the user's."""
    configured_directory = os.environ.get(STATE_DIRECTORY_VARIABLE)
    if configured_directory:
        return Path(configured_directory)
    if SERVICE_DIRECTORY.is_dir():
        return SERVICE_DIRECTORY / "state"
    return Path.home() / ".local/state/sprayline"


def validate_wind(speed_m_s: float, from_deg: float) -> None:
    from edge.core.wind import build_stated_wind  # it loads numpy and OpenCV, which `sprayline tank` does not need

    build_stated_wind(speed_m_s, from_deg, expires_s=0)


def validate_tank_level(rig: "Rig", level_l: float, name: str) -> None:
    """`name` is what the user calls the level, such as `--tank`."""
    if rig.tank is None:
        raise InputError(f"The rig has no tank section, so no level is tracked. Add tank.capacity_l, or omit {name}.")
    if rig.tank.capacity_l < level_l < FULL_TANK_L:
        raise InputError(
            f"{name} is {level_l:g} L, which exceeds tank.capacity_l of {rig.tank.capacity_l:g}. Correct either."
        )


def parse_tank_level(text: str) -> float:
    """Return the litres that `text` gives, or FULL_TANK_L."""
    if text.strip().lower() == "full":
        return FULL_TANK_L
    try:
        level_l = float(text)
    except ValueError:
        level_l = math.nan
    if not 0 <= level_l <= MAX_TANK_L:
        raise InputError(f"The tank level is {text!r}. Pass 'full', or litres from 0 to {MAX_TANK_L:g}, such as 7.5.")
    return level_l


def format_tank_level(level_l: float | None) -> str:
    if level_l is None:
        return "unknown"
    return "full" if level_l == FULL_TANK_L else f"{level_l:.2f} L"


class AircraftState:
    def __init__(self, directory: Path | None = None) -> None:
        self.directory = directory or get_state_directory()

    def validate_writable(self) -> None:
        nearest = next(path for path in (self.directory, *self.directory.absolute().parents) if path.exists())
        if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
            raise InputError(
                f"The state directory {self.directory} is not writable. Run the command with sudo, "
                "or as a member of the group sprayline."
            )

    def set_wind(self, speed_m_s: float, from_deg: float) -> None:
        validate_wind(speed_m_s, from_deg)
        self.validate_writable()
        timestamp = {"boot_id": BOOT_ID_PATH.read_text().strip(), "uptime_s": time.clock_gettime(time.CLOCK_BOOTTIME)}
        self._write_file(WIND_FILE, {"speed_m_s": speed_m_s, "from_deg": from_deg, **timestamp})

    def read_wind(self) -> WindStatement | None:
        """Return the last wind stated since boot. The rig says at what `age_s` it expires."""
        try:
            stored = self._read_file(WIND_FILE)
            wind = WindStatement(float(stored["speed_m_s"]), float(stored["from_deg"]), float(stored["uptime_s"]))
            validate_wind(wind.speed_m_s, wind.from_deg)
            return wind if stored["boot_id"] == BOOT_ID_PATH.read_text().strip() and wind.age_s >= 0 else None
        except UNREADABLE_FILE_ERRORS:
            return None

    def set_tank_level(self, level_l: float) -> None:
        """State that the tank holds `level_l` litres, or is FULL_TANK_L."""
        self.validate_writable()
        if self._read_level(REMAINING_FILE) == TankLevel("", None):
            # An unknown remainder overrides every statement. The old statement goes first, or it would apply again.
            (self.directory / TANK_FILE).unlink(missing_ok=True)
            (self.directory / REMAINING_FILE).unlink()
        self._write_level(TANK_FILE, TankLevel(secrets.token_hex(8), level_l))

    def read_tank_level(self) -> TankLevel:
        stated = self._read_level(TANK_FILE) or TankLevel("", None)
        remaining = self._read_level(REMAINING_FILE)
        if remaining and (remaining.statement_id == stated.statement_id or remaining.level_l is None):
            return TankLevel(stated.statement_id, remaining.level_l)
        return stated

    def save_remaining_level(self, level: TankLevel) -> None:
        """Store what is left of a statement. Only the process that holds the autopilot link may call this."""
        self._write_level(REMAINING_FILE, level)

    def lower_tank_level(self, volume_l: float, capacity_l: float) -> float | None:
        """Subtract `volume_l`, such as for priming, and return the new level. An unknown level stays unknown."""
        level = self.read_tank_level()
        if level.level_l is None:
            return None
        self.validate_writable()
        level_l = max(min(level.level_l, capacity_l) - volume_l, 0.0)
        self.save_remaining_level(TankLevel(level.statement_id, level_l))
        return level_l

    def store_stop(self) -> None:
        """The file is empty, so it can be created on a full disk."""
        self.directory.mkdir(parents=True, exist_ok=True)
        (self.directory / STOP_FILE).touch()
        sync_directory(self.directory)

    def release_stop(self) -> None:
        (self.directory / STOP_FILE).unlink(missing_ok=True)

    def is_stop_stored(self) -> bool:
        """A state directory that cannot be read might hold a stop, so it counts as one."""
        try:
            (self.directory / STOP_FILE).lstat()
        except OSError as error:
            return not isinstance(error, FileNotFoundError | NotADirectoryError)
        return True

    def set_selection(self, job_path: Path | None, model_path: Path | None, command_line: str) -> None:
        self.validate_writable()
        paths = {"job": job_path and str(job_path), "model": model_path and str(model_path)}
        self._write_file(SELECTION_FILE, {**paths, "command_line": command_line, "id": secrets.token_hex(8)})

    def read_selection(self) -> Selection | None:
        try:
            stored = self._read_file(SELECTION_FILE)
            job_path, model_path = (Path(stored[key]) if stored[key] else None for key in ("job", "model"))
            return Selection(job_path, model_path, stored["command_line"], stored["id"])
        except UNREADABLE_FILE_ERRORS:
            return None

    def apply_arguments(
        self, wind: tuple[float, float] | None, tank_l: float | None, is_interactive: bool = False
    ) -> list[str]:
        """Apply `fly --wind` and `--tank`, and return the names of those ignored.

        If `is_interactive`, an operator has just entered them at a terminal, so they always apply.
        """
        ignored = [] if is_interactive else self._register_unattended_start(wind, tank_l)
        if wind is not None and "wind" not in ignored:
            self.set_wind(*wind)
        if tank_l is not None and "tank" not in ignored:
            self.set_tank_level(tank_l)
        return ignored

    def _register_unattended_start(self, wind: tuple[float, float] | None, tank_l: float | None) -> list[str]:
        """Store the arguments, and return the names of those equal to the previous unattended start's.

        A service restarts with the same arguments after a crash or a battery change, when nobody has measured the wind
        or filled the tank.
        """
        try:
            previous = dict(self._read_file(ARGUMENTS_FILE))
        except UNREADABLE_FILE_ERRORS:
            previous = {}
        current = {name: str(value) for name, value in (("wind", wind), ("tank", tank_l)) if value is not None}
        ignored = [name for name, value in current.items() if previous.get(name) == value]
        if current != previous:
            self.validate_writable()
            self._write_file(ARGUMENTS_FILE, current)  # first, so that a power cut cannot apply them twice
        return ignored

    def _read_level(self, name: str) -> TankLevel | None:
        """Return None if the file is missing, and an unknown level if it is corrupt."""
        try:
            stored = self._read_file(name)
            return TankLevel(str(stored["statement_id"]), parse_tank_level(str(stored["level_l"])))
        except FileNotFoundError:
            return None
        except UNREADABLE_FILE_ERRORS:
            return TankLevel("", None)

    def _write_level(self, name: str, level: TankLevel) -> None:
        level_l = "full" if level.level_l == FULL_TANK_L else level.level_l
        self._write_file(name, {"statement_id": level.statement_id, "level_l": level_l})

    def _read_file(self, name: str) -> Any:
        return json.loads((self.directory / name).read_bytes())

    def _write_file(self, name: str, content: dict[str, Any]) -> None:
        self.directory.mkdir(parents=True, exist_ok=True)
        write_atomic(self.directory / name, json.dumps(content) + "\n")
