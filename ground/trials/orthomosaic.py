"""Extraction of image chips (rectangles of ground) from an orthomosaic of any size, in one pass over the file."""

import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from shapely.geometry.base import BaseGeometry

from edge.common.errors import InputError
from ground.datasets.radiometry import Radiometry
from ground.geo.geotiff import RasterioDataset, open_geotiff
from ground.geo.grid import Grid
from ground.geo.raster import PixelWindow, Raster
from ground.trials.bands import FALSE_COLOUR_BANDS, RGB_BANDS, compute_data_mask, index_bands, normalize_band_name
from ground.trials.scale_resolution import BandOptions, StoredFormat, format_assumed_scale, resolve_band_scale

BATCH_SIZE_PX = (2048, 512)  # Chips whose centres lie in the same block of this width and height are read together.
# The band scale is checked on a square lattice of sample windows.
SAMPLES_PER_SIDE = 8
SAMPLE_SIDE_PX = 128
MIN_COMPLETE_FRACTION = 0.95  # Deep shadow and stitching leave isolated pixels without data.
MAX_GRID_CELLS = 4_000_000
MAX_CHIP_PIXELS = 1 << 26
DEFAULT_BAND_OPTIONS = BandOptions()
INFRARED_BAND_PATTERN = re.compile(r"nir|infra|edge|\bb0?8a?\b", re.IGNORECASE)  # B8 is Sentinel-2's.
BLACK = np.zeros(3)
WHITE = np.full(3, 255.0)


@dataclass(frozen=True)
class ImageChip:
    image: np.ndarray  # uint8 BGR; black where there is no data.
    data_fraction: float

    @property
    def is_complete(self) -> bool:
        return self.data_fraction >= MIN_COMPLETE_FRACTION


class Orthomosaic(Raster):
    """A colour or multispectral orthomosaic."""

    def __init__(self, path: Path, dataset: RasterioDataset, options: BandOptions = DEFAULT_BAND_OPTIONS) -> None:
        super().__init__(path, dataset)
        band_names = options.band_names or _infer_band_names(dataset, options.expected)
        band_indices = index_bands(band_names, dataset.count, str(path))
        self.band_scale = resolve_band_scale(
            str(path),
            band_indices,
            StoredFormat.from_dataset(dataset),
            options,
            lambda: self._sample_pixels(band_indices),
        )
        self.scale_note = format_assumed_scale(self.band_scale, options)
        self.gains_bgr: np.ndarray | None = None  # The (blue, green, red) correction for illumination.

    def extract_chips(self, corners_deg: np.ndarray) -> Iterator[tuple[int, ImageChip]]:
        """Yield the index and the chip, at the mosaic's resolution, of each rectangle, in file order.

        `corners_deg` is (n, 3, 2): top left, top right and bottom left. Rectangles off the mosaic may be omitted.
        """
        corners_px = self.to_pixel_coordinates(corners_deg)
        centres_px = corners_px[:, 1:].mean(axis=1)
        batch_keys = np.floor(centres_px / BATCH_SIZE_PX)
        order = np.lexsort(batch_keys.T)
        batch_starts = np.flatnonzero(np.diff(batch_keys[order], axis=0).any(axis=1)) + 1
        for indices in np.split(order, batch_starts):
            if len(indices):
                yield from self._extract_batch(indices, corners_deg[indices], corners_px[indices])

    def build_grid(self, area: BaseGeometry, cell_size_m: float) -> Grid:
        """Return a grid of square cells that covers the bounding box of `area`."""
        west_deg, south_deg, east_deg, north_deg = area.bounds
        lon_step_deg, lat_step_deg = (cell_size_m / self.metres_per_degree).tolist()
        # A remainder of under 1% of a cell does not add a row or column.
        row_count = max(int(np.ceil((north_deg - south_deg) / lat_step_deg - 0.01)), 1)
        column_count = max(int(np.ceil((east_deg - west_deg) / lon_step_deg - 0.01)), 1)
        if row_count * column_count > MAX_GRID_CELLS:
            raise InputError(
                f"{self.path} contains over {MAX_GRID_CELLS:,} squares of {cell_size_m:g} m. Export one field only."
            )
        return Grid(north_deg, west_deg, lat_step_deg, lon_step_deg, row_count, column_count)

    def extract_grid_chips(self, grid: Grid) -> Iterator[tuple[int, int, ImageChip]]:
        """Yield the row, column and north-up chip of each cell."""
        column_row = np.indices(grid.shape)[::-1].reshape(2, -1).T
        corners_deg = grid.to_lon_lat_deg(column_row[:, None] + np.array([(0, 0), (1, 0), (0, 1)]))
        for index, chip in self.extract_chips(corners_deg):
            row, column = divmod(index, grid.column_count)
            yield row, column, chip

    def read_bgr(self, window: PixelWindow) -> tuple[np.ndarray, np.ndarray]:
        """Return the uint8 BGR image of `window`, and a uint8 mask that is 1 where it has data."""
        pixels, is_valid = self.read_window(window)
        if pixels.dtype == np.uint8 and self.dataset.count == 3 and not self.declares_no_data:
            # Such a file fills the area without data with black or white.
            is_valid = cv2.add(cv2.inRange(pixels, BLACK, BLACK), cv2.inRange(pixels, WHITE, WHITE)) == 0
        elif pixels.dtype.kind != "u" or not self.declares_no_data:
            is_valid &= compute_data_mask(pixels, self.band_scale.band_indices)
        return self.band_scale.to_bgr(pixels, self.gains_bgr), is_valid.view(np.uint8)

    def _extract_batch(
        self, indices: np.ndarray, corners_deg: np.ndarray, corners_px: np.ndarray
    ) -> Iterator[tuple[int, ImageChip]]:
        bottom_right_px = corners_px[:, 1:].sum(axis=1, keepdims=True) - corners_px[:, :1]
        window = self.compute_window(np.hstack([corners_px, bottom_right_px]))
        if window is None:
            return
        image, data_mask = self.read_bgr(window)
        sides_m = np.linalg.norm(_compute_edge_vectors(corners_deg) * self.metres_per_degree, axis=2)
        sizes_px = np.maximum(np.rint(sides_m / self.gsd_m), 1).astype(int)
        if sizes_px.prod(axis=1).max() > MAX_CHIP_PIXELS:
            raise InputError(f"An image of {sides_m.max():.0f} m is too large for {self.path}. Use tiles.")
        transforms = _compute_window_from_chip(corners_px - window.origin_px, sizes_px)
        for index, window_from_chip, size_px in zip(indices.tolist(), transforms, sizes_px.tolist(), strict=True):
            yield index, _warp_chip(image, data_mask, window_from_chip, size_px)

    def _sample_pixels(self, band_indices: dict[str, int]) -> np.ndarray:
        """Return (pixels, bands) of valid pixels from all over the mosaic."""
        fractions = (np.arange(SAMPLES_PER_SIDE) + 0.5) / SAMPLES_PER_SIDE
        lattice_px = np.meshgrid(fractions * self.dataset.width, fractions * self.dataset.height)
        corner_offsets_px = np.array([[-SAMPLE_SIDE_PX / 2], [SAMPLE_SIDE_PX / 2]])
        samples = []
        for centre_px in np.stack(lattice_px, axis=-1).reshape(-1, 2):
            window = self.compute_window(centre_px + corner_offsets_px)
            if window is None:
                continue
            pixels, is_valid = self.read_window(window)
            samples.append(pixels[is_valid & compute_data_mask(pixels, band_indices)])
        return np.concatenate(samples)


def open_if_georeferenced(
    path: Path, band_names: Sequence[str], white: float | None, stack: ExitStack
) -> Orthomosaic | None:
    """Call `open_optional_mosaic` for a model that takes colour images."""
    return open_optional_mosaic(path, BandOptions(band_names, white, is_colour_only=True), stack)


def open_optional_mosaic(path: Path, options: BandOptions, stack: ExitStack) -> Orthomosaic | None:
    """Open a georeferenced TIFF until `stack` closes. Return None for an ordinary image or a directory.

    A TIFF with only partial georeferencing raises `InputError` instead of being treated as an ordinary image.
    """
    if path.suffix.lower() not in (".tif", ".tiff") or path.is_dir():
        return None
    dataset = stack.enter_context(open_geotiff(path))
    if not dataset.crs and dataset.transform.is_identity:
        return None
    return Orthomosaic(path, dataset, options)


def read_band_descriptions(dataset: RasterioDataset) -> list[str]:
    """Return the descriptions if they name the bands of a colour or a false-colour image, and otherwise []."""
    descriptions = [description or "" for description in dataset.descriptions]
    names = set(map(normalize_band_name, descriptions))
    return descriptions if names.issuperset(RGB_BANDS) or names.issuperset(FALSE_COLOUR_BANDS) else []


def _infer_band_names(dataset: RasterioDataset, expected: Radiometry | None) -> list[str]:
    """Use the descriptions, the `expected` bands or the colour interpretation. Return [] if none is reliable."""
    if descriptions := read_band_descriptions(dataset):
        return descriptions
    if any(INFRARED_BAND_PATTERN.search(description or "") for description in dataset.descriptions):
        return []
    # Writers label the first three bands of any file as RGB, so a multispectral file's labels mean nothing.
    interpretations = [interpretation.name for interpretation in dataset.colorinterp]
    max_colour_bands = 4 if dataset.dtypes[0] == "uint8" else 3
    data_band_count = dataset.count - interpretations.count("alpha")
    if (
        expected
        and (expected.dtype, len(expected.bands)) == (dataset.dtypes[0], data_band_count)
        and not any(dataset.descriptions)
    ):
        return expected.bands
    if data_band_count > max_colour_bands:
        return []
    return interpretations if set(RGB_BANDS) <= set(interpretations) else list(RGB_BANDS)


def _compute_edge_vectors(corners: np.ndarray) -> np.ndarray:
    """Return the (n, 2, 2) top and left edges of (n, 3, 2) rectangles."""
    return np.asarray(corners[:, 1:] - corners[:, :1])


def _compute_window_from_chip(corners_px: np.ndarray, sizes_px: np.ndarray) -> np.ndarray:
    """Return (n, 2, 3) affine transforms in OpenCV's convention, in which integers are pixel centres."""
    steps_px = _compute_edge_vectors(corners_px) / sizes_px[..., None]
    first_centres_px = corners_px[:, :1] + steps_px.sum(axis=1, keepdims=True) / 2 - 0.5
    return np.hstack([steps_px, first_centres_px]).transpose(0, 2, 1).copy()


def _warp_chip(image: np.ndarray, data_mask: np.ndarray, window_from_chip: np.ndarray, size_px: list[int]) -> ImageChip:
    chip_mask = cv2.warpAffine(data_mask, window_from_chip, size_px, flags=cv2.WARP_INVERSE_MAP | cv2.INTER_NEAREST)
    data_fraction = cv2.countNonZero(chip_mask) / chip_mask.size
    chip_image = cv2.warpAffine(
        image, window_from_chip, size_px, flags=cv2.WARP_INVERSE_MAP | cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE
    )
    if data_fraction < 1:
        chip_image = cv2.bitwise_and(chip_image, chip_image, mask=chip_mask)
    return ImageChip(chip_image, data_fraction)
