"""A small north-up image of a GeoTIFF, on which to draw a boundary."""

from pathlib import Path

import cv2
import numpy as np

from ground.geo.geotiff import open_geotiff
from ground.geo.raster import Raster

MAX_SIDE_PX = 2400
STRETCH_PERCENTILES = (1, 99)
WEBP_QUALITY = 80


def render_backdrop(path: Path) -> tuple[bytes, tuple[float, ...]]:
    """Return a WebP image that is linear in longitude and latitude, and its west, south, east and north in degrees."""
    with open_geotiff(path) as dataset:
        raster = Raster(path, dataset)
        scale = min(MAX_SIDE_PX / max(dataset.shape), 1)
        shape = tuple(max(round(side * scale), 1) for side in dataset.shape)
        bands = [3, 2, 1] if dataset.count >= 3 else [1, 1, 1]
        pixels = np.dstack(dataset.read(bands, out_shape=(3, *shape)))
        mask = dataset.dataset_mask(out_shape=shape)
        source_scale = np.array(shape[::-1]) / dataset.shape[::-1]
    if pixels.dtype != np.uint8:
        mask[~np.isfinite(pixels).all(axis=2)] = 0
        limits = np.percentile(pixels[mask > 0], STRETCH_PERCENTILES) if mask.any() else (0, 1)
        pixels = np.interp(np.nan_to_num(pixels), limits, (0, 255)).astype(np.uint8)

    west_deg, south_deg, east_deg, north_deg = bounds_deg = raster.outline.bounds
    size_m = np.array([east_deg - west_deg, north_deg - south_deg]) * raster.metres_per_degree
    width_px, height_px = np.ceil(size_m / max(raster.gsd_m, size_m.max() / MAX_SIDE_PX)).astype(int).tolist()
    # Over one field, the projection is affine to well within a pixel of this image.
    corners_deg = np.array([(west_deg, north_deg), (east_deg, north_deg), (west_deg, south_deg)])
    source_corners_px = raster.to_pixel_coordinates(corners_deg) * source_scale - 0.5
    corners_px = np.array([(0, 0), (width_px, 0), (0, height_px)]) - 0.5
    image_from_source = cv2.getAffineTransform(source_corners_px.astype(np.float32), corners_px.astype(np.float32))
    image = cv2.warpAffine(np.dstack([pixels, mask]), image_from_source, (width_px, height_px))
    return cv2.imencode(".webp", image, [cv2.IMWRITE_WEBP_QUALITY, WEBP_QUALITY])[1].tobytes(), bounds_deg
