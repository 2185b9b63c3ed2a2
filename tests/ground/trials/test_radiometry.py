"""The scale of a mosaic's bands and of index layers."""

from contextlib import ExitStack

import numpy as np
import pytest
import rasterio

from edge.common.errors import InputError
from ground.geo.raster import PixelWindow
from ground.trials.index_layers import compute_mean_indices, open_index_layers
from ground.trials.orthomosaic import open_optional_mosaic
from ground.trials.scale_resolution import BandOptions
from tests.support.multispectral_trial import write_bands

BAND_NAMES = ("red", "green", "blue", "nir")
REFLECTANCE = np.tile([0.11, 0.12, 0.05, 0.40], (40, 40, 1))
INDICES = {"ndvi": 29 / 51, "gndvi": 28 / 52, "osavi": 29 / 67}


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def open_bands(tmp_path, stack):
    def open_bands(pixels, options=None, name="mosaic.tif", **metadata):
        path = write_bands(tmp_path / name, pixels, BAND_NAMES[: pixels.shape[2]], **metadata)
        return open_optional_mosaic(path, options or BandOptions(), stack)

    return open_bands


def encode(values, dtype=np.uint16):
    return np.rint(values).astype(dtype)


def read_first_pixel(mosaic):
    return mosaic.read_bgr(PixelWindow(0, 1, 0, 1))[0].ravel().tolist()


@pytest.mark.parametrize(("band_count", "full_scale"), [(3, 65535), (4, 10000)])
@pytest.mark.parametrize("track_width_px", [10, 30])
def test_pale_track_does_not_change_other_pixels(open_bands, band_count, full_scale, track_width_px):
    pixels = encode(REFLECTANCE[..., :band_count] * full_scale)
    pixels[-1] = 0.3 * full_scale
    with_track = pixels.copy()
    with_track[:, -track_width_px:] = 0.9 * full_scale
    expected = [13, 31, 28] if band_count == 3 else [32, 76, 70]
    for name, each in {"plain.tif": pixels, "track.tif": with_track}.items():
        assert read_first_pixel(open_bands(each, name=name)) == pytest.approx(expected, abs=1)


@pytest.mark.parametrize(
    ("white", "dtype"),
    [
        (255, np.uint16),
        (4095, np.uint16),
        (10000, np.int16),
        (16383, np.uint16),
        (255, np.float32),
        (65535, np.float32),
    ],
)
def test_colour_that_contradicts_its_data_type_needs_a_white_level(open_bands, white, dtype):
    pixels = encode(REFLECTANCE[..., :3] * white, dtype)
    pixels[:, 30:] = white
    with pytest.raises(InputError, match="--white"):
        open_bands(pixels)
    trial = open_bands(pixels, BandOptions(white=white))
    field = open_bands(pixels, BandOptions(expected=trial.band_scale.radiometry), name="field.tif")
    assert read_first_pixel(trial) == read_first_pixel(field) == [13, 31, 28]


@pytest.mark.parametrize("white", [None, 16383, 65535])
@pytest.mark.parametrize(("scale", "offset"), [(1e-4, -0.1), (2.75e-5, -0.2), (1 / 32768, 0)])
def test_stated_scale_gives_true_indices_at_any_white(open_bands, scale, offset, white):
    mosaic = open_bands(encode((REFLECTANCE - offset) / scale), BandOptions(white=white), scale=scale, offset=offset)
    assert compute_mean_indices(mosaic.outline, mosaic, {}) == pytest.approx(INDICES, abs=1e-3)
    assert white or read_first_pixel(mosaic) == pytest.approx([32, 76.5, 70], abs=1)


def test_white_does_not_change_indices_of_unstated_scale(open_bands):
    mosaic = open_bands(encode(REFLECTANCE * 1e4), BandOptions(white=4095))
    assert compute_mean_indices(mosaic.outline, mosaic, {}) == pytest.approx(INDICES)


def test_osavi_is_omitted_until_option_or_tag_states_the_scale(open_bands, stack):
    pixels = encode(REFLECTANCE * 32768)
    with pytest.raises(InputError, match="--reflectance-scale"):
        open_bands(pixels)
    mosaic = open_bands(pixels, BandOptions(white=16000))
    assert "osavi" not in compute_mean_indices(mosaic.outline, mosaic, {})
    stated = open_bands(pixels, BandOptions(reflectance_scale=32768), name="stated.tif")
    with rasterio.open(stated.path, "r+") as dataset:
        dataset.update_tags(REFLECTANCE_SCALE="32768")
    for each in (stated, open_optional_mosaic(stated.path, BandOptions(), stack)):
        assert compute_mean_indices(each.outline, each, {}) == pytest.approx(INDICES, abs=1e-3)


@pytest.mark.parametrize(
    "tags", [{"BOA_QUANTIFICATION_VALUE": 10000, "BOA_ADD_OFFSET": -1000}, {"SCALE": 0.0001, "OFFSET": -0.1}]
)
def test_offset_is_read_from_metadata_items(tmp_path, stack, tags):
    path = write_bands(tmp_path / "mosaic.tif", encode(REFLECTANCE * 1e4 + 1000), ["MS_R", "Band 2 Green", "B", "NIR"])
    with rasterio.open(path, "r+") as dataset:
        dataset.update_tags(**tags)
    mosaic = open_optional_mosaic(path, BandOptions(), stack)
    assert compute_mean_indices(mosaic.outline, mosaic, {}) == pytest.approx(INDICES, abs=1e-3)


def test_offset_that_only_a_sidecar_states_is_rejected(open_bands, tmp_path, stack):
    path = open_bands(encode(REFLECTANCE * 1e4 + 1000), scale=1e-4).path
    sidecar_text = '<PAMDataset><PAMRasterBand band="1"><Scale>0.0001</Scale>{}</PAMRasterBand></PAMDataset>'
    (tmp_path / "mosaic.tif.aux.xml").write_text(sidecar_text.format(""))
    assert open_optional_mosaic(path, BandOptions(), stack)
    (tmp_path / "mosaic.tif.aux.xml").write_text(sidecar_text.format("<Offset>-0.1</Offset>"))
    with pytest.raises(InputError, match="gdal_translate"):
        open_optional_mosaic(path, BandOptions(), stack)


@pytest.mark.parametrize("band_names", [("RedEdge", "NIR", "Red"), ("B8", "B4", "B3")])
def test_infrared_bands_are_not_read_as_colour(tmp_path, stack, band_names):
    path = write_bands(tmp_path / "mosaic.tif", encode(REFLECTANCE[..., :3] * 255, np.uint8), band_names)
    with pytest.raises(InputError, match="--bands"):
        open_optional_mosaic(path, BandOptions(), stack)


def test_stored_radiometry_applies_to_a_mosaic_without_a_scale(open_bands):
    pixels = encode(REFLECTANCE * 32768)
    trial = open_bands(pixels, BandOptions(white=8000, reflectance_scale=32768))
    field = open_bands(pixels, BandOptions(expected=trial.band_scale.radiometry), name="field.tif")
    assert read_first_pixel(field) == read_first_pixel(trial)
    assert compute_mean_indices(field.outline, field, {}) == pytest.approx(INDICES, abs=1e-3)


@pytest.mark.parametrize(
    ("dtype", "scale", "offset"), [(np.int16, 1e-4, 0), (np.float32, 1e-4, 0), (np.uint8, 0.01, -1)]
)
def test_scaled_layer_is_rejected_unless_its_scale_is_stated(open_bands, stack, tmp_path, dtype, scale, offset):
    mosaic = open_bands(encode(REFLECTANCE * 1e4))
    values = encode(np.full((10, 10, 1), (0.62 - offset) / scale), dtype)
    unstated_path = write_bands(tmp_path / "ndre.tif", values)
    stated_path = write_bands(tmp_path / "stated-ndre.tif", values, scale=scale, offset=offset)

    def compute_ndre(path, scale_option=None, mask_soil=False):
        layers = open_index_layers([str(path)], mosaic, stack, scale_option)
        return compute_mean_indices(mosaic.outline, mosaic, layers, mask_soil)["ndre"]

    with pytest.raises(InputError, match="--layer-scale"):
        compute_ndre(unstated_path)
    assert compute_ndre(unstated_path, f"{scale},{offset}") == pytest.approx(0.62)
    assert compute_ndre(stated_path, mask_soil=True) == pytest.approx(0.62)
