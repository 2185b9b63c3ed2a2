"""The scale of an image from its metadata."""

import pytest
from PIL import ExifTags, Image

from edge.common.errors import InputError
from ground.learning.image_scale import ImageScale, read_gsd_m

EXPECTED_GSD_M = 10 * 34.6 / 24 / 400  # from 10 m, with a 24 mm lens, 400 pixels wide


def write_photo(path, size_px=(400, 300), height_m=10, pitch_deg=-90, zoom=1):
    exif = Image.Exif()
    tags = ExifTags.Base
    exif.get_ifd(ExifTags.IFD.Exif).update(
        {
            tags.FocalLengthIn35mmFilm: 24,
            tags.ExifImageWidth: 4000,
            tags.ExifImageHeight: 3000,
            tags.DigitalZoomRatio: zoom,
        }
    )
    Image.new("RGB", size_px).save(path, exif=exif)
    angles = f'd:GimbalRollDegree="0" d:GimbalPitchDegree="{pitch_deg}" d:GimbalYawDegree="0"'
    xmp = f'http://ns.adobe.com/xap/1.0/\0<x:xmpmeta d:RelativeAltitude="{height_m}" {angles}></x:xmpmeta>'.encode()
    content = path.read_bytes()
    path.write_bytes(content[:2] + b"\xff\xe1" + (len(xmp) + 2).to_bytes(2, "big") + xmp + content[2:])
    return path


@pytest.mark.parametrize("size_px", [(400, 300), (300, 400)])
def test_resized_photograph_gives_its_scale(tmp_path, size_px):
    assert ImageScale().resolve_gsd_m(write_photo(tmp_path / "a.jpg", size_px)) == pytest.approx(EXPECTED_GSD_M)


@pytest.mark.parametrize("change", [{"size_px": (300, 200)}, {"height_m": 0}, {"pitch_deg": -45}, {"zoom": 2}])
def test_cropped_grounded_oblique_or_zoomed_photograph_needs_gsd(tmp_path, change):
    path = write_photo(tmp_path / "a.jpg", **change)
    with pytest.raises(InputError, match="Pass --gsd"):
        ImageScale().resolve_gsd_m(path)
    assert ImageScale(0.2).resolve_gsd_m(path) == 0.2


@pytest.mark.parametrize("ratio", [1 / 3, 2, 3])
def test_contradicting_gsd_is_rejected_unless_trusted(tmp_path, ratio):
    path = write_photo(tmp_path / "a.jpg")
    with pytest.raises(InputError, match=r"give 0\.036 m per pixel"):
        ImageScale(EXPECTED_GSD_M * ratio).resolve_gsd_m(path)
    assert ImageScale(EXPECTED_GSD_M * ratio, is_trusted=True).resolve_gsd_m(path) == EXPECTED_GSD_M * ratio
    assert ImageScale(0.04).resolve_gsd_m(path) == 0.04


def test_real_photograph_agrees_with_its_sensor_size(shared_directory):
    """The Phantom 3's sensor is 6.17 mm wide, behind a 3.61 mm lens."""
    gsd_m = read_gsd_m(shared_directory / "data/aerial/dji-photo/DJI_0018.jpg")
    assert gsd_m == pytest.approx(39.8 * 6.17 / 3.61 / 4000, rel=0.05)
