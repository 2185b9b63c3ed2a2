"""Readers and writers of ground station mission files: QGC WPL text (`.waypoints`) and QGroundControl `.plan`."""

import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from firmware_bridge.framing import mavlink
from firmware_bridge.mission import MissionCommand
from ground.geo.map_files import MapError, read_map_bytes, translate_map_errors
from ground.geo.plan_documents import read_plan_document

WAYPOINTS_HEADER = "QGC WPL 110"
WAYPOINTS_COLUMN_COUNT = 12
WAYPOINTS_LINE_FORMAT = "%d\t" * 4 + "%.8f\t" * 7 + "%d"
# QGroundControl's `AltitudeMode` for each MAV_FRAME. Without it, a terrain-relative item loads as above sea level.
ALTITUDE_MODES = {
    mavlink.MAV_FRAME_GLOBAL_RELATIVE_ALT: 1,
    mavlink.MAV_FRAME_GLOBAL: 2,
    mavlink.MAV_FRAME_GLOBAL_TERRAIN_ALT: 4,
}
ALTITUDE_COMMANDS = (mavlink.MAV_CMD_NAV_WAYPOINT, mavlink.MAV_CMD_NAV_TAKEOFF)


class FenceAndRally(NamedTuple):
    """The `geoFence` and `rallyPoints` objects of a plan.

    QGroundControl requires both, and an upload replaces the aircraft's with them, even when they are empty.
    """

    geofence: dict[str, Any]
    rally_points: dict[str, Any]


EMPTY_FENCE_AND_RALLY = FenceAndRally({"version": 2, "circles": [], "polygons": []}, {"version": 2, "points": []})


def write_waypoints(path: Path, home_deg: tuple[float, float], items: Sequence[MissionCommand]) -> None:
    """Write `home_deg` (latitude, longitude) as item 0, which the autopilot replaces with its own, then `items`."""
    home_item = MissionCommand(mavlink.MAV_CMD_NAV_WAYPOINT, *home_deg, frame=mavlink.MAV_FRAME_GLOBAL)
    lines = [WAYPOINTS_HEADER]
    for sequence_number, item in enumerate([home_item, *items]):
        is_current = int(sequence_number == 0)
        autocontinue = 1
        columns = (sequence_number, is_current, item.frame, item.command, *_get_parameters(item), autocontinue)
        lines.append(WAYPOINTS_LINE_FORMAT % columns)
    path.write_text("\n".join(lines) + "\n", encoding="ascii")


def write_plan(
    path: Path,
    home_deg: tuple[float, float],
    items: Sequence[MissionCommand],
    speed_m_s: float,
    fence_and_rally: FenceAndRally = EMPTY_FENCE_AND_RALLY,
) -> None:
    """`speed_m_s` sets only QGroundControl's time estimate. The aircraft's speed comes from DO_CHANGE_SPEED items."""
    mission = {
        "version": 2,
        "firmwareType": mavlink.MAV_AUTOPILOT_ARDUPILOTMEGA,
        "vehicleType": mavlink.MAV_TYPE_QUADROTOR,
        "cruiseSpeed": speed_m_s,
        "hoverSpeed": speed_m_s,
        "plannedHomePosition": [*home_deg, 0],
        "items": [_encode_plan_item(sequence_number, item) for sequence_number, item in enumerate(items, 1)],
    }
    plan = {
        "fileType": "Plan",
        "version": 1,
        "groundStation": "Sprayline",
        "mission": mission,
        "geoFence": fence_and_rally.geofence,
        "rallyPoints": fence_and_rally.rally_points,
    }
    path.write_text(json.dumps(plan, indent=2) + "\n", encoding="ascii")


def _get_parameters(item: MissionCommand) -> tuple[float, ...]:
    """Return the item's seven MAVLink parameters."""
    return *item.params, item.lat_deg, item.lon_deg, item.height_m


def _encode_plan_item(sequence_number: int, item: MissionCommand) -> dict[str, object]:
    entry: dict[str, object] = {
        "type": "SimpleItem",
        "doJumpId": sequence_number,
        "autoContinue": True,
        "command": item.command,
        "frame": item.frame,
        "params": [None if math.isnan(parameter) else float(parameter) for parameter in _get_parameters(item)],
    }
    if item.command in ALTITUDE_COMMANDS and item.frame in ALTITUDE_MODES:
        entry["Altitude"] = float(item.height_m)
        entry["AltitudeMode"] = ALTITUDE_MODES[item.frame]
        entry["AMSLAltAboveTerrain"] = None
    return entry


def read_plan(path: Path | str) -> list[MissionCommand]:
    """Return a plan's simple items, including those inside surveys. A structure scan stores none."""
    path = Path(path)
    with translate_map_errors(path):
        entries = []
        for entry in read_plan_document(path)["mission"]["items"]:
            entries += entry.get("TransectStyleComplexItem", {}).get("Items", [entry])
        return [_decode_plan_item(entry) for entry in entries if entry["type"] == "SimpleItem"]


def read_fence_and_rally(path: Path) -> FenceAndRally:
    with translate_map_errors(path):
        plan = json.loads(read_map_bytes(path))
        for key in ("geoFence", "rallyPoints"):
            # QGroundControl ignores a version 1 section, so copying one would erase the aircraft's.
            if not isinstance(plan, dict) or not isinstance(plan.get(key), dict) or plan[key].get("version") != 2:
                raise MapError(f"has no version 2 {key}. Download the aircraft's plan in QGroundControl, and save it.")
        return FenceAndRally(plan["geoFence"], plan["rallyPoints"])


def _decode_plan_item(entry: dict[str, Any]) -> MissionCommand:
    parameters = [*entry["params"], *entry.get("coordinate", [])]  # Older plans store the position separately.
    param1, param2, param3, param4 = (math.nan if parameter is None else parameter for parameter in parameters[:4])
    lat_deg, lon_deg, height_m = (parameter or 0.0 for parameter in parameters[4:7])
    return MissionCommand(
        entry["command"], lat_deg, lon_deg, height_m, (param1, param2, param3, param4), entry["frame"]
    )


def is_waypoints_file(path: Path) -> bool:
    """Return whether `path` is a QGC WPL file, from its suffix or, for text and fence files, its header."""
    suffix = path.suffix.lower()
    if suffix in (".txt", ".fen", ".fence"):
        return b"QGC WPL" in read_map_bytes(path)[:100]
    return suffix in (".waypoints", ".mission")


def read_waypoints(path: Path | str, with_home: bool = False) -> list[MissionCommand]:
    """Return the items of a QGC WPL file. Item 0 is home, and is omitted unless `with_home` is true."""
    path = Path(path)
    with translate_map_errors(path):
        rows = []
        for line_number, line in enumerate(read_map_bytes(path).decode("utf-8-sig", "replace").splitlines(), 1):
            columns = line.partition("#")[0].split()
            if columns:
                rows.append((line_number, columns))
        header_words = rows[0][1] if rows else []
        if header_words[:2] != WAYPOINTS_HEADER.split()[:2]:
            raise MapError(f"does not begin with {WAYPOINTS_HEADER!r}. Save the mission as a .waypoints file.")
        return [
            _parse_waypoint_row(line_number, columns)
            for line_number, columns in rows[1:]
            if with_home or columns[0] != "0"
        ]


def _parse_waypoint_row(line_number: int, columns: list[str]) -> MissionCommand:
    if len(columns) != WAYPOINTS_COLUMN_COUNT:
        raise MapError(
            f"has {len(columns)} columns on line {line_number}, not {WAYPOINTS_COLUMN_COUNT}. Save the mission again."
        )
    parameters = [float(column.replace(",", ".")) for column in columns[4:11]]  # Some locales write decimal commas.
    param1, param2, param3, param4, lat_deg, lon_deg, height_m = parameters
    return MissionCommand(
        int(columns[3]), lat_deg, lon_deg, height_m, (param1, param2, param3, param4), int(columns[2])
    )
