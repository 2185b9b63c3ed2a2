"""The note for a shapefile that has no .prj file."""

import numpy as np
import pytest
import shapely

from ground.geo.boundary import read_exclusions
from ground.geo.prescription import read_prescription
from ground.geo.shapefile_writer import write_shapefile


@pytest.mark.parametrize("read_map", [read_exclusions, read_prescription])
def test_assumed_datum_is_reported(tmp_path, read_map):
    path = tmp_path / "zones.shp"
    write_shapefile(path, [shapely.box(15, 48, 15.001, 48.001)], {"rate_l_ha": np.array([20.0])})
    notes = []
    read_map(path, log=notes.append)
    assert not notes
    path.with_suffix(".prj").unlink()
    read_map(path, log=notes.append)
    assert notes == ["The shapefile zones.shp has no .prj file, and its coordinates are taken as WGS 84 degrees."]
