"""The table of a zone map that `predict` prints."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from sprayline.console import print_table

if TYPE_CHECKING:
    from ground.trials.zone_map import ZoneMapSummary

# The heading and the number format of each key of a zone's statistics.
COLUMNS = {
    "area_ha": ("ha", ".3f"),
    "n_kg_ha": ("kg N/ha", "g"),
    "rate_l_ha": ("L/ha", "g"),
    "litres": ("litres", ".1f"),
    "rate_kg_ha": ("kg/ha", "g"),
    "product_kg": ("kg", ".1f"),
}


def print_zones(summary: "ZoneMapSummary") -> None:
    zones: Mapping[str, Mapping[str, Any]] = summary["zones"]
    keys = [key for key in COLUMNS if all(key in zone for zone in zones.values())]
    rows = [["", f"{summary['square_m']:g} m squares", *(COLUMNS[key][0] for key in keys)]]
    for label, zone in zones.items():
        rows.append([label, str(zone["squares"]), *(format(zone[key], COLUMNS[key][1]) for key in keys)])
    print_table(rows)
