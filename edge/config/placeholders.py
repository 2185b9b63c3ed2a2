"""Rig settings that have not been measured: the word `measure`, or the numbers of the first starter rigs."""

from collections.abc import Iterator
from copy import deepcopy
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from edge.config.rig import Rig

PLACEHOLDER = "measure"
# These stand in for a placeholder, so that `calibrate` has a complete rig to start from. The first starter rigs held
# them as numbers. One equal number may be a real measurement, so those rigs are recognised by whole groups.
NOMINAL_CAMERA_GROUPS: tuple[dict[str, Any], ...] = ({"tilt_deg": 20, "offset_m": (0.15, 0, 0.1)},)
NOMINAL_NOZZLE_GROUPS: tuple[dict[str, Any], ...] = (
    {"offset_m": (0, 0, 0.3), "swath_m": 1.5},
    {"open_delay_s": 0.25, "close_delay_s": 0.2},
)

SettingPath = tuple[str | int, ...]


def format_setting_path(path: SettingPath) -> str:
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in path).lstrip(".")


def _iterate_groups(nozzle_count: int) -> Iterator[tuple[SettingPath, dict[str, Any]]]:
    """Yield the path of a section with each of its groups of nominal values."""
    yield from ((("camera",), group) for group in NOMINAL_CAMERA_GROUPS)
    for index in range(nozzle_count):
        yield from ((("nozzles", index), group) for group in NOMINAL_NOZZLE_GROUPS)


def _get_section(settings: dict[str, Any], path: SettingPath) -> dict[str, Any]:
    """Return an empty mapping for a missing or malformed section, which the schema reports."""
    section = settings["nozzles"][path[1]] if path[0] == "nozzles" else settings.get("camera")
    return section if isinstance(section, dict) else {}


def substitute_placeholders(settings: dict[str, Any]) -> tuple[dict[str, Any], tuple[SettingPath, ...]]:
    """Return a copy of `settings` with a nominal value for each placeholder, and the paths of the placeholders."""
    settings = deepcopy(settings)
    nozzles = settings.get("nozzles")
    paths = []
    for section_path, group in _iterate_groups(len(nozzles) if isinstance(nozzles, list | tuple) else 0):
        section = _get_section(settings, section_path)
        for name, nominal_value in group.items():
            if str(section.get(name)).lower() == PLACEHOLDER:
                section[name] = nominal_value
                paths.append((*section_path, name))
    return settings, tuple(paths)


def restore_placeholders(settings: dict[str, Any], paths: tuple[SettingPath, ...]) -> None:
    """Write the placeholders back into serialised `settings`, so that saving a rig never makes them measurements."""
    for path in paths:
        _get_section(settings, path[:-1])[str(path[-1])] = PLACEHOLDER


def find_unmeasured_settings(rig: "Rig") -> list[str]:
    """Return the names of the placeholders, and of the groups that still equal a starter rig's numbers."""
    names: list[str] = []
    for section_path, group in _iterate_groups(len(rig.nozzles)):
        section = rig.nozzles[int(section_path[1])] if section_path[0] == "nozzles" else rig.camera
        paths: list[SettingPath] = [(*section_path, name) for name in group]
        placeholders = [path for path in paths if path in rig.placeholder_paths]
        is_unchanged = all(getattr(section, name) == value for name, value in group.items())
        names += map(format_setting_path, placeholders or (paths if is_unchanged else []))
    return names
