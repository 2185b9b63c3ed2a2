"""Reading of QGroundControl's JSON files as a plan. Before release 3.2, it saved .mission and .fence files instead."""

import json
from pathlib import Path
from typing import Any

from ground.geo.map_files import MapError, read_map_bytes

LEGACY_SUFFIXES = (".mission", ".fence")  # Either JSON or QGC WPL text.


def is_plan_file(path: Path) -> bool:
    suffix = path.suffix.lower()
    return suffix == ".plan" or (suffix in LEGACY_SUFFIXES and b"{" in read_map_bytes(path).lstrip()[:4])


def read_plan_document(path: Path) -> dict[str, Any]:
    """Return the decoded file in the layout of a .plan."""
    document = json.loads(read_map_bytes(path))
    if not isinstance(document, dict):
        raise MapError("is JSON, but not a QGroundControl plan. Save it from QGroundControl as a .plan file.")
    if document.get("fileType") == "GeoFence":
        return {"mission": {"items": []}, "geoFence": document}
    if "mission" in document or "items" not in document:
        return document
    # Version 1 lists the surveys separately, and `id` gives the order of all items.
    entries = sorted([*document["items"], *document.get("complexItems", [])], key=lambda entry: entry.get("id", 0))
    return {"mission": {"items": [_upgrade_item(entry) for entry in entries]}}


def _upgrade_item(entry: dict[str, Any]) -> dict[str, Any]:
    if "param1" not in entry:
        return entry
    return {**entry, "type": "SimpleItem", "params": [entry[f"param{number}"] for number in range(1, 5)]}
