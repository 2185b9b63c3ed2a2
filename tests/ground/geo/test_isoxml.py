"""Reading of ISOXML partfields and prescriptions."""

import numpy as np
import pytest
from numpy import nan
from numpy.testing import assert_array_equal

from edge.common.errors import InputError
from ground.geo.boundary import read_boundary
from ground.geo.grid import Grid
from ground.geo.prescription import read_prescription
from tests.support.map_files import (
    DITCH,
    FIELD,
    FIELD_WITH_HOLE,
    POND,
    RATE_GRID,
    RATE_GRID_OUTLINE,
    WELL,
    WEST_COLUMN_OUTLINE,
    assert_same_area,
    make_square,
    to_lon_lat,
)

# A mass per area, then a volume per area of each of two products.
THREE_VARIABLE_ZONE = (
    '<TZN A="1"><PDV A="0006" B="0"/><PDV A="0001" B="0" C="PDT1"/><PDV A="0001" B="0" C="PDT2"/></TZN>'
)


def format_line_string(points, line_type):
    point_elements = "".join(f'<PNT A="2" C="{lat_deg}" D="{lon_deg}"/>' for lon_deg, lat_deg in points)
    return f'<LSG A="{line_type}">{point_elements}</LSG>'


def format_polygon(points, polygon_type, ring_type=1):
    return f'<PLN A="{polygon_type}">{format_line_string(points, ring_type)}</PLN>'


def format_zone(code, rate_l_ha, polygon_xml=""):
    variables = f'<PDV A="0006" B="77"/><PDV A="0001" B="{rate_l_ha * 10_000}" C="PDT1"/>'
    return f'<TZN A="{code}">{polygon_xml}{variables}</TZN>'


def write_task(directory, task_xml, grid_cells=None, grid_type=2):
    """Write an export of one task, whose partfield and optional grid cover `RATE_GRID`."""
    if grid_cells is not None:
        (directory / "GRD00001.bin").write_bytes(grid_cells.tobytes())
        task_xml += f'<GRD A="48" B="15" C="0.001" D="0.002" E="3" F="2" G="GRD00001" I="{grid_type}" J="1"/>'
    products = '<PDT A="PDT1" B="UAN"/><PDT A="PDT2" B="Water"/>'
    partfield = f'<PFD A="PFD1">{format_polygon(RATE_GRID_OUTLINE.exterior.coords, polygon_type=1)}</PFD>'
    task = f'<TSK A="TSK1" E="PFD1" H="1">{task_xml}</TSK>'
    (directory / "TASKDATA.XML").write_text(f"<ISO11783_TaskData>{products}{partfield}{task}</ISO11783_TaskData>")


def test_partfield_yields_holes_and_exclusions_by_type(tmp_path):
    water = make_square(70, 10, 10)
    elements = [
        format_polygon(FIELD.exterior.coords[:-1], polygon_type=1),
        format_polygon(POND.exterior.coords[:-1], polygon_type=1, ring_type=2),
        format_polygon(water.exterior.coords[:-1], polygon_type=3),
        format_polygon(make_square(5, 5, 90).exterior.coords[:-1], polygon_type=10),  # A headland: not an exclusion.
        format_line_string(DITCH.coords, line_type=9),
        format_line_string([to_lon_lat(0, 0), to_lon_lat(9, 9)], line_type=5),  # A guidance line: not an exclusion.
        f'<PNT A="5" C="{WELL.y}" D="{WELL.x}"/>',
    ]
    partfield = f'<PFD A="PFD1">{"".join(elements)}</PFD>'
    (tmp_path / "Taskdata.xml").write_text(f"<ISO11783_TaskData>{partfield}</ISO11783_TaskData>")
    boundary = read_boundary(tmp_path)
    assert_same_area(boundary.field, FIELD_WITH_HOLE)
    assert boundary.exclusions == [water, DITCH, WELL]


def test_type_1_grid_maps_zone_codes_to_rates(tmp_path):
    write_task(tmp_path, format_zone(1, 15) + format_zone(2, 25), np.uint8([[1, 1, 2], [2, 9, 1]]), grid_type=1)
    assert_array_equal(read_prescription(tmp_path).sample_rates(RATE_GRID), [[25, nan, 15], [15, 15, 25]])


def test_zone_polygon_overrides_default_rate(tmp_path):
    polygon_xml = format_polygon(WEST_COLUMN_OUTLINE.exterior.coords, polygon_type=2)
    write_task(tmp_path, format_zone(1, 15) + format_zone(2, 25, polygon_xml))
    assert read_prescription(tmp_path).sample_rates(RATE_GRID).tolist() == [[25, 15, 15]] * 2


def test_conflicting_unit_is_rejected(tmp_path):
    write_task(tmp_path, format_zone(1, 15))
    with pytest.raises(InputError, match="states l/ha, not gal/ac"):
        read_prescription(tmp_path, unit="gal/ac")


def test_type_2_grid_with_several_products_requires_liquid_product_name(tmp_path):
    write_task(tmp_path, THREE_VARIABLE_ZONE, np.arange(18, dtype="<i4") * 10_000)
    larger_grid = Grid(48.003, 14.998, 0.001, 0.002, 3, 4)
    expected_l_ha = [[nan] * 4, [nan, 10, 13, 16], [nan, 1, 4, 7]]
    assert_array_equal(read_prescription(tmp_path, "uan").sample_rates(larger_grid), expected_l_ha)
    with pytest.raises(InputError, match=r"several liquid rates.*UAN.*Water"):
        read_prescription(tmp_path)
    with pytest.raises(InputError, match="mass per area, DDI 6"):
        read_prescription(tmp_path, "TSK1:1")


def test_truncated_grid_file_is_rejected(tmp_path):
    write_task(tmp_path, THREE_VARIABLE_ZONE, np.zeros(17, "<i4"))
    with pytest.raises(InputError, match="68 bytes where 72"):
        read_prescription(tmp_path, "uan")
