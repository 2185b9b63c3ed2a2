"""Sparse storage of a record per ground cell in bounded memory, and rectangle arithmetic on the cell grid."""

import os
from collections.abc import Iterator
from itertools import product
from typing import IO, NamedTuple

import numpy as np

from ground.geo.local_grid import LocalGrid

DEFAULT_CELL_SIZE_M = 0.2  # Of a survey without a model.
TILE_CELLS = 128  # The side of a tile.
CACHE_BYTES = 48 << 20


class TileKey(NamedTuple):
    """A tile's position, in tiles from the origin."""

    south: int
    east: int


def make_grid_from_edges(top: int, left: int, bottom: int, right: int, cell_size_m: float) -> LocalGrid:
    """Return the grid between these edges, which are in cells north and east of the origin."""
    return LocalGrid(top, left, (top - bottom, right - left), cell_size_m)


def get_grid_edges(grid: LocalGrid) -> tuple[int, int, int, int]:
    """Return the top, left, bottom and right edges, in cells north and east of the origin."""
    return grid.top, grid.left, grid.top - grid.shape[0], grid.left + grid.shape[1]


def merge_extents(first: LocalGrid, second: LocalGrid) -> LocalGrid:
    """Return the smallest grid that contains both."""
    tops, lefts, bottoms, rights = zip(get_grid_edges(first), get_grid_edges(second), strict=True)
    return make_grid_from_edges(max(tops), min(lefts), min(bottoms), max(rights), first.cell_size_m)


def pad_grid(grid: LocalGrid, margin_cells: int) -> LocalGrid:
    top, left, bottom, right = get_grid_edges(grid)
    return make_grid_from_edges(
        top + margin_cells, left - margin_cells, bottom - margin_cells, right + margin_cells, grid.cell_size_m
    )


def to_pixel_grid(grid: LocalGrid, px_per_cell: int) -> LocalGrid:
    """Return a grid of the same extent that has a cell for each pixel."""
    shape = (grid.shape[0] * px_per_cell, grid.shape[1] * px_per_cell)
    return LocalGrid(grid.top * px_per_cell, grid.left * px_per_cell, shape, grid.cell_size_m / px_per_cell)


def compute_slices(region: LocalGrid, parent: LocalGrid, px_per_cell: int = 1) -> tuple[slice, slice]:
    """Return the row and column slices of `region` in an array that covers `parent`."""
    first_row = parent.top - region.top
    first_column = region.left - parent.left
    return (
        slice(first_row * px_per_cell, (first_row + region.shape[0]) * px_per_cell),
        slice(first_column * px_per_cell, (first_column + region.shape[1]) * px_per_cell),
    )


def split_grid(grid: LocalGrid, side_cells: int, anchor: tuple[int, int] | None = None) -> Iterator[LocalGrid]:
    """Split `grid` along a lattice of squares with a corner at `anchor` (top, left), by default its own corner."""
    top, left, bottom, right = get_grid_edges(grid)
    anchor_top, anchor_left = anchor or (top, left)
    block_tops = range(top + (anchor_top - top) % side_cells, bottom, -side_cells)
    block_lefts = range(left - (left - anchor_left) % side_cells, right, side_cells)
    for block_top, block_left in product(block_tops, block_lefts):
        yield make_grid_from_edges(
            top=min(block_top, top),
            left=max(block_left, left),
            bottom=max(block_top - side_cells, bottom),
            right=min(block_left + side_cells, right),
            cell_size_m=grid.cell_size_m,
        )


def split_by_tile(grid: LocalGrid) -> Iterator[LocalGrid]:
    """Split `grid` into regions that each lie within one tile."""
    return split_grid(grid, TILE_CELLS, anchor=(0, 0))


def get_tile_extent(region: LocalGrid) -> LocalGrid:
    """Return the tile that contains the top left cell of `region`."""
    key = _get_tile_key(region)
    return LocalGrid(-key.south * TILE_CELLS, key.east * TILE_CELLS, (TILE_CELLS, TILE_CELLS), region.cell_size_m)


def _get_tile_key(region: LocalGrid) -> TileKey:
    return TileKey(south=-region.top // TILE_CELLS, east=region.left // TILE_CELLS)


class TileStore:
    """An unbounded array of zero-initialized cells. Tiles are allocated on first use, and kept in an LRU cache.

    Evicted tiles are written to `spill_file`, which starts empty and may be shared with other stores.
    """

    def __init__(self, cell_dtype: np.dtype, spill_file: IO[bytes]) -> None:
        self._cell_dtype = cell_dtype
        self._spill_file = spill_file
        self._cache: dict[TileKey, np.ndarray] = {}  # The least recently used tile is first.
        self._file_offsets: dict[TileKey, int] = {}
        self._max_cached_tiles = max(CACHE_BYTES // (cell_dtype.itemsize * TILE_CELLS**2), 1)

    def get_view(self, region: LocalGrid) -> np.ndarray:
        """Return a writable view of a `region` within one tile. It is valid until another tile is accessed."""
        return self._load_tile(_get_tile_key(region))[compute_slices(region, get_tile_extent(region))]

    def has_data(self, grid: LocalGrid) -> bool:
        """Return whether `grid` overlaps an allocated tile."""
        keys = map(_get_tile_key, split_by_tile(grid))
        return any(key in self._cache or key in self._file_offsets for key in keys)

    def read(self, grid: LocalGrid) -> np.ndarray:
        """Return a copy of the cells of `grid`, without allocating tiles."""
        cells = np.zeros(grid.shape, self._cell_dtype)
        for region in filter(self.has_data, split_by_tile(grid)):
            cells[compute_slices(region, grid)] = self.get_view(region)
        return cells

    def _load_tile(self, key: TileKey) -> np.ndarray:
        tile = self._cache.pop(key, None)
        if tile is None:
            tile = np.zeros((TILE_CELLS, TILE_CELLS), self._cell_dtype)
            if key in self._file_offsets:
                self._spill_file.seek(self._file_offsets[key])
                tile.view(np.uint8).ravel()[:] = np.frombuffer(self._spill_file.read(tile.nbytes), np.uint8)
        if len(self._cache) >= self._max_cached_tiles:
            self._evict_oldest_tile()
        self._cache[key] = tile
        return tile

    def _evict_oldest_tile(self) -> None:
        key = next(iter(self._cache))
        if key not in self._file_offsets:
            self._file_offsets[key] = self._spill_file.seek(0, os.SEEK_END)
        self._spill_file.seek(self._file_offsets[key])
        self._spill_file.write(self._cache.pop(key).view(np.uint8).data)
