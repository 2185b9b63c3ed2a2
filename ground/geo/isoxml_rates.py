"""Reading of the rates in an ISOXML task: a grid of zone codes (type 1), a grid of values (type 2), or polygons.

Elements: TSK is a task, TZN a treatment zone, PDV a process data variable, PDT a product and GRD a grid. A DDI (data
dictionary identifier) names a quantity. Attributes are single letters, whose meaning depends on the element.
"""

from dataclasses import dataclass
from typing import NamedTuple
from xml.etree.ElementTree import Element

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from ground.geo.grid import Grid
from ground.geo.map_files import MapError, format_names
from ground.geo.outlines import build_valid_area
from ground.geo.rate_map import Prescription
from ground.geo.rate_units import parse_unit, resolve_unit
from ground.geo.taskdata import TaskData, assemble_polygons, parse_partfield_boundary
from ground.geo.vector_reader import validate_coordinates

DDI_SETPOINT_VOLUME = 1
DDI_ACTUAL_VOLUME = 2
COUNTS_PER_L_HA = 10_000  # One count is 0.01 mm3/m2.
QUANTITY_BY_DDI = {
    DDI_SETPOINT_VOLUME: "volume per area",
    DDI_ACTUAL_VOLUME: "applied volume per area",
    6: "mass per area",
    7: "applied mass per area",
    11: "count per area",
    12: "applied count per area",
    16: "spacing",
}


class ProcessVariableKey(NamedTuple):
    """Identifies one quantity across the treatment zones of a task."""

    ddi: int
    product_id: str | None
    device_element_id: str | None

    @classmethod
    def from_element(cls, pdv: Element) -> "ProcessVariableKey":
        return cls(int(pdv.attrib["A"], 16), pdv.get("C"), pdv.get("D"))


@dataclass(frozen=True)
class ProcessVariable:
    """One quantity that a task sets. A user selects it by any of its four names."""

    task: Element
    key: ProcessVariableKey
    identifier: str  # For example TSK1:2, the second variable of task TSK1.
    task_id: str
    task_name: str
    product_name: str

    def has_name(self, name: str) -> bool:
        names = (self.identifier, self.task_id, self.task_name, self.product_name)
        return name.casefold() in map(str.casefold, names)

    def __str__(self) -> str:
        names = ", ".join(name for name in (self.task_name, self.product_name) if name)
        prefix = f"{names}: " if names else ""
        return f"{self.identifier} ({prefix}{QUANTITY_BY_DDI.get(self.key.ddi, 'no rate')}, DDI {self.key.ddi})"


def list_process_variables(taskdata: TaskData) -> list[ProcessVariable]:
    products = taskdata.index_by_id("PDT")
    variables = []
    for task in taskdata.root.findall("TSK"):
        keys = dict.fromkeys(ProcessVariableKey.from_element(pdv) for pdv in task.iterfind("TZN/PDV"))
        for number, key in enumerate(keys, 1):
            task_id = task.attrib["A"]
            variable = ProcessVariable(
                task=task,
                key=key,
                identifier=f"{task_id}:{number}",
                task_id=task_id,
                task_name=task.get("B", ""),
                product_name=products[key.product_id].get("B", "") if key.product_id in products else "",
            )
            variables.append(variable)
    return variables


def read_isoxml_prescription(taskdata: TaskData, column: str | None, unit: str | None) -> Prescription:
    """`column` names a task or product. The format fixes the unit, so `unit` may only be l/ha or mm3/m2."""
    variable = _select_variable(list_process_variables(taskdata), column)
    if unit and parse_unit(unit) != "mm3/m2":
        resolve_unit("", ["l/ha"], unit)  # Raises unless `unit` is l/ha.
    description = f"task {variable}, in mm3/m2, converted to l/ha"
    grid_element = variable.task.find("GRD")
    if grid_element is None:
        areas, rates_l_ha = _parse_zones(taskdata, variable)
        return Prescription.from_zones(description, areas, rates_l_ha)
    grid = _parse_grid(grid_element)
    south_first_l_ha = _read_grid_rates(taskdata, variable, grid_element, grid)
    return Prescription.from_cells(description, grid, south_first_l_ha[::-1])


def _select_variable(variables: list[ProcessVariable], column: str | None) -> ProcessVariable:
    """Select the single liquid rate that matches `column`. Setpoints take precedence over as-applied values."""
    if not variables:
        raise MapError("has no task with rates. Export the task with its prescription.")
    matches = [variable for variable in variables if not column or variable.has_name(column)]
    if not matches:
        raise MapError(f"has no task or product {column!r}. Choose one of {format_names(map(str, variables))}.")
    volumes = [variable for variable in matches if variable.key.ddi == DDI_SETPOINT_VOLUME]
    if not volumes:
        volumes = [variable for variable in matches if variable.key.ddi == DDI_ACTUAL_VOLUME]
    if not volumes:
        raise MapError(
            f"sets {format_names(map(str, matches))}, which is not a volume. Export a volume per area (DDI 1)."
        )
    if len(volumes) > 1:
        raise MapError(f"has several liquid rates: {format_names(map(str, volumes))}. Choose one as the column.")
    return volumes[0]


def _parse_zone_rates(variable: ProcessVariable) -> dict[int, float]:
    """Map each treatment zone's code to its rate in L/ha."""
    return {
        int(zone.attrib["A"]): float(pdv.attrib["B"]) / COUNTS_PER_L_HA
        for zone in variable.task.iterfind("TZN")
        for pdv in zone.iterfind("PDV")
        if ProcessVariableKey.from_element(pdv) == variable.key
    }


def _parse_grid(grid_element: Element) -> Grid:
    south_deg, west_deg, lat_step_deg, lon_step_deg = [float(grid_element.attrib[name]) for name in "ABCD"]
    column_count = int(grid_element.attrib["E"])
    row_count = int(grid_element.attrib["F"])
    if not min(lat_step_deg, lon_step_deg, column_count, row_count) > 0:
        raise MapError("has a grid of zero size. Export the task again.")
    grid = Grid(south_deg + row_count * lat_step_deg, west_deg, lat_step_deg, lon_step_deg, row_count, column_count)
    validate_coordinates(np.array([[west_deg, south_deg], [grid.east_deg, grid.north_deg]]))
    return grid


def _read_grid_rates(taskdata: TaskData, variable: ProcessVariable, grid_element: Element, grid: Grid) -> np.ndarray:
    """Return L/ha with the southernmost row first, as the binary file stores it."""
    data = taskdata.read_file(grid_element.attrib["G"] + ".bin")
    has_zone_codes = grid_element.attrib["I"] == "1"
    # A cell of a type 2 grid holds an int32 for each variable of the zone that attribute J names.
    zone_path = f"TZN[@A='{int(grid_element.attrib['J'])}']" if grid_element.get("J") else "TZN"
    keys = [ProcessVariableKey.from_element(pdv) for pdv in variable.task.iterfind(f"{zone_path}/PDV")]
    if not has_zone_codes and keys.count(variable.key) != 1:
        raise MapError(f"does not specify which of its grid's values is {variable}. Export the task with one product.")
    bytes_per_cell = 1 if has_zone_codes else 4 * len(keys)
    expected_size = grid.row_count * grid.column_count * bytes_per_cell
    if len(data) != expected_size:
        raise MapError(
            f"has a grid file of {len(data)} bytes where {expected_size} are expected. Copy the export again."
        )
    if has_zone_codes:
        rate_by_code = _parse_zone_rates(variable)
        lookup_table = np.array([rate_by_code.get(code, np.nan) for code in range(256)], np.float32)
        return np.take(lookup_table, np.frombuffer(data, np.uint8).reshape(grid.shape))
    counts = np.frombuffer(data, "<i4").reshape(*grid.shape, -1)
    return np.asarray(counts[..., keys.index(variable.key)] / COUNTS_PER_L_HA)


def _parse_zones(taskdata: TaskData, variable: ProcessVariable) -> tuple[list[BaseGeometry], list[float]]:
    """Return the zones' areas and their rates in L/ha. The rest of the partfield has the default zone's rate."""
    task = variable.task
    rate_by_code = _parse_zone_rates(variable)
    zone_polygons = [
        (int(zone.attrib["A"]), polygon)
        for zone in task.iterfind("TZN")
        for polygon in assemble_polygons(zone.findall("PLN/LSG"))
    ]
    partfield = taskdata.index_by_id("PFD").get(task.get("E"))
    default_code = int(task.get("H", -1))
    field_polygons = []
    if partfield is not None and default_code in rate_by_code:
        field_polygons = parse_partfield_boundary(partfield)
    if not zone_polygons and not field_polygons:
        raise MapError(f"has neither a grid nor polygons for {variable}. Export the task with its map.")
    validate_coordinates(shapely.get_coordinates([polygon for _, polygon in zone_polygons] + field_polygons))

    zones = [(code, build_valid_area(polygon, f"zone {code}")) for code, polygon in zone_polygons]
    if field_polygons:
        field_area = shapely.union_all([build_valid_area(polygon, "partfield") for polygon in field_polygons])
        zones.append((default_code, field_area.difference(shapely.union_all([area for _, area in zones]))))
    zones = [(code, area) for code, area in zones if code in rate_by_code and area.area]
    return [area for _, area in zones], [rate_by_code[code] for code, _ in zones]
