"""The report's mosaic of the ground."""

import numpy as np
import pytest

from calibration.geometry.camera import Camera
from ground.reports.thumbnails import BACKGROUND_GREY, ThumbnailMosaic

CAMERA = Camera(160, 120, 90, 0, (0, 0, 0))


def test_images_stay_at_their_positions_while_the_mosaic_grows():
    mosaic = ThumbnailMosaic()
    levels_by_position = {(0, 0): 20, (12, -9): 90, (-70, 150): 160}
    for position_m, level in levels_by_position.items():
        pixel_from_ground = CAMERA.compute_pixel_from_ground(*position_m, 4, (0, 0, 0.5))
        assert mosaic.add_image(np.full((120, 160, 3), level, np.uint8), pixel_from_ground) == pytest.approx(6)
    image = mosaic.crop_image()
    for (north_m, east_m), level in {**levels_by_position, (-30, 60): BACKGROUND_GREY}.items():
        row, column = np.array([image.north_m - north_m, east_m - image.west_m]) // image.pixel_size_m
        assert image.pixels[int(row), int(column), 0] == level


def test_image_of_the_horizon_is_ignored():
    mosaic = ThumbnailMosaic()
    pixel_from_ground = CAMERA.compute_pixel_from_ground(0, 0, 4, (0, 1.2, 0))
    assert mosaic.add_image(np.zeros((120, 160, 3), np.uint8), pixel_from_ground) == 0
    assert mosaic.crop_image() is None
