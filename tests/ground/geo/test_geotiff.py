"""Opening and creation of GeoTIFF files, and reading of prescriptions from them."""

import numpy as np
import pyproj
import pytest
import rasterio
import shapely
from numpy.testing import assert_allclose, assert_array_equal

from edge.common.errors import InputError
from ground.geo.exports import write_geotiff
from ground.geo.geotiff import open_geotiff
from ground.geo.grid import Grid
from ground.geo.prescription import read_prescription
from ground.geo.summary import summarize_map_file
from tests.support.map_files import RATE_GRID, compute_cell_centres

CREATION_OPTIONS_BY_NO_DATA_METHOD = {
    "value": {"nodata": 255, "count": 1},
    "mask": {"count": 1},
    "alpha": {"count": 2, "alpha": "YES"},
}


@pytest.fixture
def geotiff_path(tmp_path):
    path = tmp_path / "a.tif"
    write_geotiff(path, RATE_GRID, {"rate": np.ones(RATE_GRID.shape)})
    return path


def write_scaled_utm_geotiff(path, stored_values, no_data_method):
    """Write 10 m pixels in UTM zone 33N, with ml/ha = 0.5 * stored value + 1. The value 255 is no data."""
    with (
        rasterio.Env(GDAL_TIFF_INTERNAL_MASK=True),
        rasterio.open(
            path,
            "w",
            width=stored_values.shape[1],
            height=stored_values.shape[0],
            dtype="uint8",
            crs="EPSG:32633",
            transform=rasterio.Affine(10, 0, 640_000, 0, -10, 5_318_000),
            **CREATION_OPTIONS_BY_NO_DATA_METHOD[no_data_method],
        ) as dataset,
    ):
        dataset.write(stored_values, 1)
        dataset.scales = [0.5] * dataset.count
        dataset.offsets = [1] * dataset.count
        dataset.set_band_unit(1, "ml/ha")
        if no_data_method == "mask":
            dataset.write_mask(stored_values != 255)
        if no_data_method == "alpha":
            dataset.write(np.uint8(255) * (stored_values != 255), 2)


@pytest.mark.parametrize("no_data_method", CREATION_OPTIONS_BY_NO_DATA_METHOD)
def test_prescription_applies_projection_scale_and_no_data(tmp_path, no_data_method):
    stored_values = np.arange(1, 201, dtype=np.uint8).reshape(10, 20)
    stored_values[:3, :4] = 255
    path = tmp_path / "a.tif"
    write_scaled_utm_geotiff(path, stored_values, no_data_method)

    utm_from_wgs84 = pyproj.Transformer.from_crs(4326, 32633, always_xy=True)
    west_deg, north_deg = utm_from_wgs84.transform(639_980, 5_318_020, direction="INVERSE")
    grid = Grid(north_deg, west_deg, 5e-5, 7e-5, 30, 50)
    easting_m, northing_m = utm_from_wgs84.transform(*compute_cell_centres(grid))
    columns, rows = np.floor([(easting_m - 640_000) / 10, (5_318_000 - northing_m) / 10]).astype(int)
    rates_l_ha = np.where(stored_values == 255, np.nan, (stored_values * 0.5 + 1) / 1000)
    expected_l_ha = np.pad(rates_l_ha, 20, constant_values=np.nan)[rows + 20, columns + 20]

    prescription = read_prescription(path)
    assert_allclose(prescription.sample_rates(grid), expected_l_ha, rtol=1e-6)
    assert_array_equal(shapely.contains_xy(prescription.outline, *compute_cell_centres(grid)), ~np.isnan(expected_l_ha))
    assert summarize_map_file(path)["pixel_m"] == pytest.approx(10, abs=0.01)


def test_prescription_rejects_negative_rate(tmp_path):
    write_geotiff(tmp_path / "a.tif", RATE_GRID, {"rate_l_ha": np.array([[10, -20, np.nan], [0, 40, -50]])})
    with pytest.raises(InputError, match="negative rate, -50"):
        read_prescription(tmp_path / "a.tif")


def test_vrt_with_tiff_suffix_is_rejected(tmp_path, geotiff_path):
    source = f"<SimpleSource><SourceFilename>{geotiff_path}</SourceFilename></SimpleSource>"
    vrt = f'<VRTDataset rasterXSize="3" rasterYSize="2"><VRTRasterBand>{source}</VRTRasterBand></VRTDataset>'
    (tmp_path / "b.tif").write_text(vrt)
    with pytest.raises(InputError, match="not a TIFF"):
        read_prescription(tmp_path / "b.tif")


def test_external_overview_is_rejected(tmp_path, geotiff_path):
    with rasterio.open(geotiff_path, "r+") as dataset:
        dataset.update_tags(ns="OVERVIEWS", OVERVIEW_FILE=str(tmp_path / "other.vrt"))
    with pytest.raises(InputError, match="links to another file"), open_geotiff(geotiff_path):
        pass


def test_write_failure_is_not_attributed_to_open_input(tmp_path, geotiff_path):
    output_path = tmp_path / "missing" / "b.tif"
    with pytest.raises(OSError) as error_info, open_geotiff(geotiff_path):
        write_geotiff(output_path, RATE_GRID, {"rate": np.ones(RATE_GRID.shape)})
    assert error_info.value.filename == str(output_path)
