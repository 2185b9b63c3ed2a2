"""What perception needs of a model that classifies ground cells."""

from typing import NamedTuple, Protocol

import numpy as np

from models.spray.crop_novelty import RecentCrop
from models.spray.spot_settings import SpotSettings


class CellViews(NamedTuple):
    """One view of some cells."""

    embeddings: np.ndarray  # (selected cell, axis); unit vectors, or zeros for a view that is out of distribution
    weights: np.ndarray  # (selected cell,); 0 to 1, and lower where part of the cell's context is not in the raster


class CellModel(Protocol):
    @property
    def cell_size_m(self) -> float: ...

    @property
    def block_px(self) -> int:
        """The side of a cell in the raster that `describe_cells` takes."""

    @property
    def context_cells(self) -> int:
        """The radius of the ground around a cell that the raster should include."""

    @property
    def stride(self) -> int: ...

    @property
    def window(self) -> int: ...

    @property
    def axis_count(self) -> int: ...

    @property
    def spot(self) -> SpotSettings | None: ...

    def describe_cells(
        self,
        raster: np.ndarray,
        valid_mask: np.ndarray,
        selection_mask: np.ndarray,
        recent_crop: RecentCrop | None = None,
    ) -> CellViews:
        """Describe the selected cells of a BGR `raster`. Both masks have one entry for each cell.

        A caller that passes the successive views of a flight also passes one `recent_crop`, which is updated.
        """

    def compute_spray_fraction(self, view_sets: np.ndarray) -> np.ndarray:
        """Return, for `view_sets` (cell, view, axis), 0 for non-spray, 1 for spray, and a fraction on an edge."""
