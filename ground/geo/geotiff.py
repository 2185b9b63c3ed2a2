"""The only place where GeoTIFF files are opened or created. rasterio is imported on first use."""

import errno
import math
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

from edge.common.errors import InputError

GEOTIFF_SUFFIXES = (".tif", ".tiff", ".geotiff")
# Holds a few hundred complete rows of a striped orthomosaic, so that each strip is decompressed once.
DEFAULT_CACHE_BYTES = 256 << 20
MAX_SIDECAR_BYTES = 4 << 20
SIDECAR_SCALE_PATTERN = re.compile(rb"<(Scale|Offset)>\s*([-+]?\d+(?:\.\d*)?(?:[eE][-+]?\d+)?)\s*<")

RasterioDataset: TypeAlias = Any  # rasterio has no type annotations.


@contextmanager
def open_geotiff(
    path: Path, *, cache_bytes: int = DEFAULT_CACHE_BYTES, **open_options: str
) -> Iterator[RasterioDataset]:
    """Open a TIFF for reading, with or without georeferencing. GDAL errors in the block become `InputError`.

    Only GDAL's TIFF driver is used, and sidecar files and external overviews are never opened: GDAL would open them
    in any format, and some formats refer to other files or URLs.
    """
    import rasterio

    if not path.is_file():
        raise InputError(f"{path} is not a file. Check the path.")
    environment = rasterio.Env(
        GDAL_CACHEMAX=cache_bytes, GDAL_DISABLE_READDIR_ON_OPEN="EMPTY_DIR", GDAL_PAM_ENABLED="NO"
    )
    with environment, warnings.catch_warnings(), translate_read_errors(path):
        warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
        with rasterio.open(path.absolute(), driver="GTiff", **open_options) as dataset:
            if dataset.tags(ns="OVERVIEWS"):
                raise InputError(f"{path} links to another file, and links are not followed. Export it again.")
            _validate_sidecar_scale(path, dataset)
            yield dataset


def _validate_sidecar_scale(path: Path, dataset: RasterioDataset) -> None:
    """A GIS applies the scale and offset in NAME.aux.xml, so ignoring them would give other values than it shows."""
    sidecar_path = path.with_name(f"{path.name}.aux.xml")
    if not sidecar_path.is_file():
        return
    with sidecar_path.open("rb") as file:
        content = file.read(MAX_SIDECAR_BYTES)
    for name, text in SIDECAR_SCALE_PATTERN.findall(content):
        stored_values = dataset.scales if name == b"Scale" else dataset.offsets
        if not any(math.isclose(float(text), value) for value in stored_values):
            raise InputError(
                f"{path} has its scale or offset only in {sidecar_path.name}, which is not read. "
                "Copy it with `gdal_translate`, which stores them in the TIFF."
            )


@contextmanager
def translate_read_errors(path: Path) -> Iterator[None]:
    """Report a GDAL error as an `InputError` about `path`. Wrap each read in it when several files are open."""
    import rasterio

    try:
        yield
    except (rasterio.errors.RasterioError, rasterio.errors.CRSError, rasterio._err.CPLE_BaseError) as error:
        raise InputError(f"{path} is empty, truncated or not a TIFF. Copy it again, or export a GeoTIFF.") from error


@contextmanager
def create_geotiff(
    path: Path,
    *,
    shape: tuple[int, int],
    band_count: int,
    dtype: str,
    affine: Sequence[float],
    crs: Any = "EPSG:4326",
    **creation_options: object,
) -> Iterator[RasterioDataset]:
    """Create a GeoTIFF of `shape` (rows, columns). A write failure raises `OSError`.

    `affine` holds the six coefficients from (column, row) to `crs` coordinates, in the order of `Grid.affine`.
    """
    import rasterio

    row_count, column_count = shape
    try:
        with rasterio.open(
            path.absolute(),
            "w",
            driver="GTiff",
            width=column_count,
            height=row_count,
            count=band_count,
            dtype=dtype,
            crs=crs,
            transform=rasterio.Affine(*affine),
            **creation_options,
        ) as dataset:
            yield dataset
    except rasterio.errors.RasterioIOError as error:
        raise OSError(errno.EIO, str(error), str(path)) from error
