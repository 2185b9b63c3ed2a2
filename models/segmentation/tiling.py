"""Division of an image into overlapping tiles whose outputs join without seams.

Nothing is blended. A tile discards a margin as wide as the network's receptive radius, and starts on the pooling
grid, so every retained pixel has the output that one pass over the whole image would give it.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import product

ImageSlice = tuple[slice, slice]  # (rows, columns)

# Field name by stored key. The keys are the model file format: never change one.
STORED_FIELDS = {"side_px": "side_px", "reach_px": "margin_px", "step_px": "stride_px"}


@dataclass(frozen=True)
class SegmentationTile:
    input_slice: ImageSlice  # the network's input, in image coordinates
    output_slice: ImageSlice  # the retained output, in image coordinates
    local_output_slice: ImageSlice  # the retained output, in tile coordinates


@dataclass(frozen=True)
class Tiling:
    side_px: int
    margin_px: int  # discarded along each edge that is not an edge of the image
    stride_px: int  # the network's total pooling stride

    def __post_init__(self) -> None:
        is_positive = self.stride_px > 0 and self.margin_px >= 0 and self.core_px > 0
        if not is_positive or self.core_px % self.stride_px:
            raise ValueError(
                f"{self.side_px} px tiles do not fit a {self.margin_px} px margin and a {self.stride_px} px stride"
            )

    @classmethod
    def from_dict(cls, stored: Mapping[str, int]) -> "Tiling":
        return cls(**{field: stored[key] for key, field in STORED_FIELDS.items()})

    def to_dict(self) -> dict[str, int]:
        return {key: getattr(self, field) for key, field in STORED_FIELDS.items()}

    @property
    def core_px(self) -> int:
        """The side of a tile without its margins."""
        return self.side_px - 2 * self.margin_px

    def to_block_tiling(self, approximate_side_px: int) -> "Tiling":
        """Return a tiling into larger blocks, each of which this tiling covers with a whole number of tiles."""
        tiles_per_side = max(approximate_side_px // self.core_px, 1)
        return Tiling(tiles_per_side * self.core_px + 2 * self.margin_px, self.margin_px, self.stride_px)

    def iterate_tiles(self, rows: int, columns: int) -> Iterator[SegmentationTile]:
        """Yield the tiles of an image in row-major order."""
        for row_slices, column_slices in product(self._split_axis(rows), self._split_axis(columns)):
            yield SegmentationTile(*zip(row_slices, column_slices, strict=True))

    def count_tiles(self, rows: int, columns: int) -> int:
        return len(list(self._split_axis(rows))) * len(list(self._split_axis(columns)))

    def _split_axis(self, length_px: int) -> Iterator[tuple[slice, slice, slice]]:
        """Yield each tile's slices along one axis, in the order of the fields of `SegmentationTile`."""
        padded_length_px = length_px + -length_px % self.stride_px
        last_start = max(padded_length_px - self.side_px, 0)
        output_start = 0
        for start in (*range(0, last_start, self.core_px), last_start):
            output_end = length_px if start == last_start else start + self.side_px - self.margin_px
            yield (
                slice(start, min(start + self.side_px, length_px)),
                slice(output_start, output_end),
                slice(output_start - start, output_end - start),
            )
            output_start = output_end
