"""The ground that has been sprayed, in cells of 0.1 m. Only a window of tiles around the aircraft is uncompressed."""

import math
import zlib
from collections.abc import Sequence
from contextlib import suppress
from itertools import groupby

import numpy as np

from calibration.geometry.position import PositionNE, to_north_east
from edge.core.events import DRY, CoverageTile, SwathSegment
from edge.core.rasterize import find_covered_cells
from edge.core.reasons import Reason

CELL_SIZE_M = 0.1
TILE_SIZE = 256
WINDOW_MARGIN = 50  # cells around a query, so that a lane along a tile's edge does not move the window each time

# A cell counts its commanded passes, so that a dry strip subtracts only its own. This bit marks other wetting.
UNCOUNTED_BIT = np.uint8(128)


class CoverageMap:
    """Rows run north and columns east. Cell [0, 0] has its corner at the origin."""

    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self._packed_tiles: dict[tuple[int, int], bytes] = {}
        self._window_origin = 0, 0  # the window's first tile
        self._window = np.zeros((0, 0), np.uint8)

    def add_tile(self, tile: CoverageTile) -> None:
        self._pack_window()
        self._packed_tiles[tile.row, tile.column] = tile.packed.tobytes()

    def export_tiles(self) -> list[CoverageTile]:
        self._pack_window()
        masks = {key: _pack_tile(_unpack_tile(packed).clip(0, 1)) for key, packed in self._packed_tiles.items()}
        return [CoverageTile(*key, np.frombuffer(packed, np.uint8)) for key, packed in masks.items()]

    def is_sprayed(self, positions: np.ndarray) -> np.ndarray:
        """Return whether each of `positions` has been sprayed."""
        pairs = (
            np.floor(np.ascontiguousarray(positions, complex).view(float) * (1 / CELL_SIZE_M)).astype(np.intp).ravel()
        )
        cells = self._ensure_window_covers(pairs[::2], pairs[1::2])
        return self._window.take(cells).astype(bool).reshape(positions.shape)

    def has_sprayed_cell_in_bbox(self, positions: list[PositionNE]) -> bool:
        """Return whether any cell in the bounding box of `positions` may have been sprayed."""
        norths_m = sorted([position.real for position in positions])
        easts_m = sorted([position.imag for position in positions])
        origin_row, origin_column = self._window_origin
        first_row = norths_m[0] / CELL_SIZE_M - origin_row * TILE_SIZE
        last_row = norths_m[-1] / CELL_SIZE_M - origin_row * TILE_SIZE
        first_column = easts_m[0] / CELL_SIZE_M - origin_column * TILE_SIZE
        last_column = easts_m[-1] / CELL_SIZE_M - origin_column * TILE_SIZE
        row_count, column_count = self._window.shape
        if not (0 <= first_row <= last_row < row_count and 0 <= first_column <= last_column < column_count):
            return True
        cells = self._window[int(first_row) : int(last_row) + 1, int(first_column) : int(last_column) + 1]
        return any(cells.tobytes().strip(b"\0"))

    def rasterize_segments(self, segments: Sequence[SwathSegment]) -> None:
        """A dry strip subtracts the pass that an earlier commanded strip added."""
        for (state, _, _), group in groupby(segments, _get_state_and_tile):
            _, rows, columns = find_covered_cells(list(group), CELL_SIZE_M)
            if len(rows):
                cells = self._ensure_window_covers(rows, columns)
                counts = self._window.ravel()
                if state == Reason.CROP:
                    np.add.at(counts, cells, np.uint8(1))
                elif state == DRY:
                    cells, dry_counts = np.unique(cells, return_counts=True)
                    counts[cells] -= np.minimum(counts[cells] & ~UNCOUNTED_BIT, dry_counts).astype(np.uint8)
                else:
                    counts[cells] |= UNCOUNTED_BIT

    def _ensure_window_covers(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Move the window over these cells if it is not there, and return their indices in it."""
        with suppress(ValueError):
            return self._compute_flat_indices(rows, columns)
        self._pack_window()
        self._window_origin = (
            (int(rows.min()) - WINDOW_MARGIN) // TILE_SIZE,
            (int(columns.min()) - WINDOW_MARGIN) // TILE_SIZE,
        )
        stops = (
            (int(rows.max()) + WINDOW_MARGIN) // TILE_SIZE + 1,
            (int(columns.max()) + WINDOW_MARGIN) // TILE_SIZE + 1,
        )
        shape = [(stop - first) * TILE_SIZE for first, stop in zip(self._window_origin, stops, strict=True)]
        self._window = np.zeros(shape, np.uint8)
        for key, tile in self._list_window_tiles():
            if packed := self._packed_tiles.get(key):
                tile[:] = _unpack_tile(packed)
        return self._compute_flat_indices(rows, columns)

    def _compute_flat_indices(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Raises ValueError for a cell outside the window."""
        offsets = rows - self._window_origin[0] * TILE_SIZE, columns - self._window_origin[1] * TILE_SIZE
        indices: np.ndarray = np.ravel_multi_index(offsets, self._window.shape)
        return indices

    def _list_window_tiles(self) -> list[tuple[tuple[int, int], np.ndarray]]:
        return [
            (
                (self._window_origin[0] + row, self._window_origin[1] + column),
                self._window[row * TILE_SIZE :, column * TILE_SIZE :][:TILE_SIZE, :TILE_SIZE],
            )
            for row, column in np.ndindex(len(self._window) // TILE_SIZE, self._window.shape[1] // TILE_SIZE)
        ]

    def _pack_window(self) -> None:
        for key, tile in self._list_window_tiles():
            if key in self._packed_tiles or tile.any():
                self._packed_tiles[key] = _pack_tile(tile)
        self._window = np.zeros((0, 0), np.uint8)


def _pack_tile(counts: np.ndarray) -> bytes:
    """Compress as many bit planes as the highest count needs. A tile of one plane is the format of `CoverageTile`."""
    plane_count = max(int(counts.max()).bit_length(), 1)
    return zlib.compress(b"".join(np.packbits(counts & (1 << bit)).tobytes() for bit in range(plane_count)), 1)


def _unpack_tile(packed: bytes) -> np.ndarray:
    planes = np.unpackbits(np.frombuffer(zlib.decompress(packed), np.uint8)).reshape(-1, TILE_SIZE, TILE_SIZE)
    counts: np.ndarray = planes[0]
    for bit in range(1, len(planes)):
        counts |= planes[bit] * np.uint8(1 << bit)
    return counts


def _get_state_and_tile(strip: SwathSegment) -> tuple[str, int, int]:
    north, east = (
        math.floor(coordinate_m / (TILE_SIZE * CELL_SIZE_M)) for coordinate_m in to_north_east(strip.start_m)
    )
    return strip.state, north, east
