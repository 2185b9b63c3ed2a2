"""Reading of image chips and vegetation indices from orthomosaics in different encodings and projections."""

from contextlib import ExitStack

import cv2
import numpy as np
import pytest
import rasterio

from edge.common.errors import InputError
from ground.trials.index_layers import compute_mean_indices, open_index_layers
from ground.trials.layout import compute_chip_corners
from tests.support.trial_field import TRIAL, make_rectangle, reproject_geotiff

# Each takes an 8-bit RGB image in which black is no data, and returns stored values and GeoTIFF creation options.
ENCODERS = {
    "16 bits": lambda rgb: (rgb.astype(np.uint16) * 257, {}),
    "12 bits": lambda rgb: ((rgb * (4095 / 255)).astype(np.uint16), {"tiled": True, "nbits": 12}),
    "fractions": lambda rgb: (np.where(rgb > 0, rgb / np.float32(255), np.float32("nan")), {}),
    "nodata": lambda rgb: (np.where(rgb > 0, rgb, np.uint8(7)), {"nodata": 7}),
    "white fill": lambda rgb: (np.where(rgb > 0, rgb, np.uint8(255)), {}),
    "alpha": lambda rgb: (np.dstack([rgb | (rgb == 0), (rgb[..., 0] > 0) * np.uint8(255)]), {"alpha": "yes"}),
}


@pytest.mark.parametrize("variant", [*ENCODERS, "EPSG:3857", "EPSG:28355", "EPSG:32754"])
def test_chip_is_independent_of_encoding_and_projection(open_mosaic, tmp_path, variant):
    rgb = TRIAL.image[::4, ::4, ::-1].clip(10, 250)
    rgb[:, : rgb.shape[1] // 2] = 0
    reference_path = TRIAL.write_raster(tmp_path / "reference.tif", rgb)
    variant_path = tmp_path / "variant.tif"
    if variant in ENCODERS:
        stored_values, creation_options = ENCODERS[variant](rgb)
        TRIAL.write_raster(variant_path, stored_values, **creation_options)
    else:
        reproject_geotiff(reference_path, variant_path, variant)

    data_edge_m = TRIAL.site.size_m.imag / 2
    complete_area = make_rectangle(data_edge_m + 2, 10, data_edge_m + 6, 14)
    partial_area = make_rectangle(data_edge_m - 1, 10, data_edge_m + 3, 14)
    corners_deg = np.vstack([compute_chip_corners(area, 0) for area in (complete_area, partial_area)])
    expected_chips = dict(open_mosaic(reference_path).extract_chips(corners_deg))
    chips = dict(open_mosaic(variant_path).extract_chips(corners_deg))
    assert (chips[0].data_fraction, chips[1].data_fraction) == pytest.approx((1, 0.75), abs=0.03)
    assert chips[0].image.shape == pytest.approx((50, 50, 3), abs=3)
    thumbnails = [
        cv2.resize(chip.image, (5, 5), interpolation=cv2.INTER_AREA) for chip in (expected_chips[0], chips[0])
    ]
    assert cv2.absdiff(*thumbnails).max() <= (1 if variant in ENCODERS else 6)


def test_indices_combine_mosaic_bands_with_reprojected_layer(open_mosaic, tmp_path):
    pixels = np.tile(np.uint16([400, 900, 500, 2000, 5000]), (300, 300, 1))
    mosaic_path = TRIAL.write_raster(tmp_path / "bands.tif", pixels)
    with rasterio.open(mosaic_path, "r+") as dataset:
        dataset.descriptions = "Blue", "Green", "Red", "Red edge", "NIR"
    gradient = np.tile(np.linspace(0, 1, 201, dtype=np.float32)[:, None], (90, 1, 1))
    gradient[::3] = -9999
    gradient_path = TRIAL.write_raster(tmp_path / "gradient.tif", gradient)
    layer_path = reproject_geotiff(gradient_path, tmp_path / "field_GNDVI.tif", "EPSG:3857")
    mosaic = open_mosaic(mosaic_path)
    with ExitStack() as stack:
        layers = open_index_layers([str(layer_path)], mosaic, stack)
        indices = compute_mean_indices(make_rectangle(9, 9, 11, 11), mosaic, layers)
    expected = {"ndvi": 45 / 55, "gndvi": 10 / TRIAL.site.size_m.imag, "ndre": 3 / 7, "lci": 30 / 55, "osavi": 45 / 71}
    assert indices == pytest.approx(expected, abs=0.005)


def test_multispectral_mosaic_without_band_names_is_rejected(open_mosaic, tmp_path):
    path = TRIAL.write_raster(tmp_path / "five.tif", np.ones((9, 9, 5), np.uint16), photometric="rgb")
    with pytest.raises(InputError, match="--bands"):
        open_mosaic(path)
