"""Write simulated rasters as GeoTIFFs in WGS 84 degrees."""

from pathlib import Path

import numpy as np

from ground.geo.geotiff import create_geotiff


def write_lon_lat_raster(
    path: Path, pixels: np.ndarray, bounds_deg: tuple[float, float, float, float], **creation_options: object
) -> None:
    """Write north-up `pixels` of shape (rows, columns, bands) over `bounds_deg` (west, south, east, north)."""
    west, south, east, north = bounds_deg
    row_count, column_count, band_count = pixels.shape
    with create_geotiff(
        path,
        shape=(row_count, column_count),
        band_count=band_count,
        dtype=pixels.dtype.name,
        affine=((east - west) / column_count, 0, west, 0, (south - north) / row_count, north),
        **creation_options,
    ) as dataset:
        dataset.write(pixels.transpose(2, 0, 1))
