"""Export of a mosaic as a GeoTIFF and as a Google Earth overlay, one block at a time."""

import math
import zipfile
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from calibration.geometry.geodesy import LocalFrame
from ground.geo.geotiff import create_geotiff
from ground.geo.grid import Grid
from ground.geo.local_grid import LocalGrid
from ground.survey.mosaic import FlightMosaic
from ground.survey.tiles import compute_slices, split_grid, to_pixel_grid

BLOCK_SIDE_PX = 1024
OVERVIEW_SIDE_PX = 2048
JPEG_QUALITY = 92
MAX_PNG_TILE_PX = 256


class OverviewImage:
    """A downscaled image of a complete extent, with at most `OVERVIEW_SIDE_PX` pixels on its longer side."""

    def __init__(self, extent: LocalGrid, max_px_per_cell: int, channel_count: int, fill_value: int = 0) -> None:
        self._extent = extent
        self.px_per_cell = min(OVERVIEW_SIDE_PX / max(extent.shape), max_px_per_cell)
        height_px, width_px = [math.ceil(cell_count * self.px_per_cell) for cell_count in extent.shape]
        self.image = np.full((height_px, width_px, channel_count), fill_value, np.uint8)

    def paste_block(self, block: LocalGrid, block_image: np.ndarray, interpolation: int) -> None:
        rows, columns = [
            slice(round(cells.start * self.px_per_cell), round(cells.stop * self.px_per_cell))
            for cells in compute_slices(block, self._extent)
        ]
        target = self.image[rows, columns]
        if target.size:
            size_px = (target.shape[1], target.shape[0])
            target[:] = cv2.resize(block_image, size_px, interpolation=interpolation).reshape(target.shape)


def _iterate_blocks(mosaic: FlightMosaic, extent: LocalGrid) -> Iterator[tuple[LocalGrid, np.ndarray, np.ndarray]]:
    """Yield each block that has data, with its BGR image and its data mask."""
    for block in filter(mosaic.tiles.has_data, split_grid(extent, BLOCK_SIDE_PX // mosaic.px_per_cell)):
        image, has_data = mosaic.read_image(block)
        if has_data.any():
            yield block, image, has_data


def write_mosaic_geotiff(path: Path, mosaic: FlightMosaic, extent: LocalGrid, origin: LocalFrame) -> None:
    """Write JPEG-compressed RGB with an internal mask and overviews."""
    import rasterio

    grid = to_pixel_grid(extent, mosaic.px_per_cell).to_lat_lon_grid(origin)
    with (
        rasterio.Env(GDAL_TIFF_INTERNAL_MASK=True, GDAL_CACHEMAX=32 << 20),
        create_geotiff(
            path,
            shape=grid.shape,
            band_count=3,
            dtype="uint8",
            affine=grid.affine,
            tiled=True,
            compress="jpeg",
            jpeg_quality=JPEG_QUALITY,
            photometric="ycbcr",
            bigtiff="if_safer",
        ) as dataset,
    ):
        for block, image, has_data in _iterate_blocks(mosaic, extent):
            window = rasterio.windows.Window.from_slices(*compute_slices(block, extent, mosaic.px_per_cell))
            dataset.write(np.array(cv2.split(image)[::-1]), window=window)
            dataset.write_mask(has_data, window=window)
        overview_factors = [4**level for level in range(1, 8) if max(grid.shape) > BLOCK_SIDE_PX * 4 ** (level - 1)]
        if overview_factors:
            dataset.build_overviews(overview_factors, rasterio.enums.Resampling.nearest)


def write_kmz(path: Path, mosaic: FlightMosaic, extent: LocalGrid, origin: LocalFrame) -> np.ndarray:
    """Write an overview, and full-resolution tiles that the viewer loads on zooming in. Return the BGRA overview."""
    overview = OverviewImage(extent, mosaic.px_per_cell, channel_count=4)
    needs_detail_tiles = overview.px_per_cell < mosaic.px_per_cell
    overlays = [_format_overlay("overview.png", extent.to_lat_lon_grid(origin), min_lod_px=0)]
    with zipfile.ZipFile(path, "w") as kmz:
        for block, image, has_data in _iterate_blocks(mosaic, extent):
            bgra = cv2.merge([image, has_data * np.uint8(255)])
            overview.paste_block(block, bgra, cv2.INTER_AREA)
            if not needs_detail_tiles:
                continue
            for region, suffix, tile_image in _split_detail_tiles(block, bgra):
                name = f"{len(overlays)}{suffix}"
                kmz.writestr(name, cv2.imencode(suffix, tile_image)[1].tobytes())
                min_lod_px = math.isqrt(tile_image.shape[0] * tile_image.shape[1]) // 2
                overlays.append(_format_overlay(name, region.to_lat_lon_grid(origin), min_lod_px))
        kmz.writestr("overview.png", cv2.imencode(".png", overview.image)[1].tobytes())
        document = f"<Document><name>Scouting mosaic</name>\n{''.join(overlays)}</Document>"
        kmz.writestr("doc.kml", f'<kml xmlns="http://www.opengis.net/kml/2.2">{document}</kml>\n', zipfile.ZIP_DEFLATED)
    return overview.image


def _split_detail_tiles(region: LocalGrid, bgra: np.ndarray) -> Iterator[tuple[LocalGrid, str, np.ndarray]]:
    """Subdivide as a quadtree, yielding each tile's region, file suffix and image.

    Only PNG has transparency, but it is ten times the size of JPEG, so it is used only for small tiles on the edge.
    """
    alpha = bgra[..., 3]
    if alpha.all():
        yield region, ".jpg", bgra[..., :3]
    elif max(bgra.shape) > MAX_PNG_TILE_PX:
        px_per_cell = bgra.shape[0] // region.shape[0]
        for quadrant in split_grid(region, math.ceil(max(region.shape) / 2)):
            yield from _split_detail_tiles(quadrant, bgra[compute_slices(quadrant, region, px_per_cell)])
    elif alpha.any():
        yield region, ".png", bgra


def _format_overlay(name: str, grid: Grid, min_lod_px: int) -> str:
    """Format a GroundOverlay that is shown once it spans `min_lod_px` screen pixels, or always if that is 0."""
    sides = {"north": grid.north_deg, "south": grid.south_deg, "east": grid.east_deg, "west": grid.west_deg}
    box = "".join(f"<{side}>{degrees:.9f}</{side}>" for side, degrees in sides.items())
    region = ""
    draw_order = 0
    if min_lod_px:
        level_of_detail = f"<Lod><minLodPixels>{min_lod_px}</minLodPixels></Lod>"
        region = f"<Region><LatLonAltBox>{box}</LatLonAltBox>{level_of_detail}</Region>"
        draw_order = 1
    return (
        f"<GroundOverlay><name>{name}</name>{region}<drawOrder>{draw_order}</drawOrder>"
        f"<Icon><href>{name}</href></Icon><LatLonBox>{box}</LatLonBox></GroundOverlay>\n"
    )
