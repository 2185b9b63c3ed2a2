"""The `field` model: the mutual subspace method on ground cells.

The model's head maps each view of a cell onto a few axes, along which the two classes are orthogonal. The latest views
of a cell form its set.
"""

from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from models.spray.cell_features import BLOCK_PX, CELL_SIZE_M, CONTEXT_CELLS, extract_cell_features
from models.spray.cell_heads import KernelHead, NetworkHead
from models.spray.cell_model import CellViews
from models.spray.crop_novelty import RecentCrop
from models.spray.spot_settings import SpotSettings
from models.spray.subspace import compute_axis_aligned_similarity

# Spray fraction per unit of spray score. Cells near the threshold count partly, which puts edges between cell centres.
SPRAY_FRACTION_SLOPE = 3.0


@dataclass(frozen=True, eq=False)
class CellClassifier:
    """The field order is part of the file format: see `models.spray.serialization`."""

    profile: ClassVar[str] = "field"
    block_px: ClassVar[int] = BLOCK_PX
    context_cells: ClassVar[int] = CONTEXT_CELLS

    head: NetworkHead | KernelHead
    stride: int  # frames between classified frames
    window: int  # views in a set
    threshold: float = 0.5  # the spray score above which a cell is spray
    scores: dict[str, Any] = field(default_factory=dict)  # on held-out ground
    cell_size_m: float = CELL_SIZE_M
    spot: SpotSettings | None = None

    def __post_init__(self) -> None:
        if not 0 < self.threshold < 1:
            raise ValueError(f"its threshold is {self.threshold}, and must be between 0 and 1")
        if not 0.02 <= self.cell_size_m <= 0.4:
            raise ValueError(f"its cell size is {self.cell_size_m} m, and must be from 0.02 to 0.4 m")

    @property
    def axis_count(self) -> int:
        return self.head.axis_count

    def extract_features(
        self, raster: np.ndarray, valid_mask: np.ndarray, selection_mask: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the features and the weights of the selected cells. They do not depend on what the model learned."""
        return extract_cell_features(raster, valid_mask, selection_mask)

    def compute_embeddings(self, features: np.ndarray, selection_mask: np.ndarray | None = None) -> np.ndarray:
        """Map `features` (view, feature) to unit vectors (view, axis), or to zeros if they are out of distribution.

        With the `selection_mask` of their cells, ground that is unfamiliar over an area is out of distribution too.
        """
        return self.head.compute_embeddings(features, selection_mask, None)

    def describe_cells(
        self,
        raster: np.ndarray,
        valid_mask: np.ndarray,
        selection_mask: np.ndarray,
        recent_crop: RecentCrop | None = None,
    ) -> CellViews:
        features, context_fractions = extract_cell_features(raster, valid_mask, selection_mask)
        return CellViews(self.head.compute_embeddings(features, selection_mask, recent_crop), context_fractions)

    def compute_spray_score(self, view_sets: np.ndarray) -> np.ndarray:
        """Return the spray cosine over the sum of both, for `view_sets` (cell, view, axis). An empty set scores 0."""
        non_spray_cosines, spray_cosines = compute_axis_aligned_similarity(view_sets)
        spray_scores: np.ndarray = spray_cosines / (non_spray_cosines + spray_cosines + 1e-9)
        return spray_scores

    def compute_spray_fraction(self, view_sets: np.ndarray) -> np.ndarray:
        """Return, for `view_sets` (cell, view, axis), 0 for non-spray, 1 for spray, and a fraction on an edge."""
        fractions: np.ndarray = SPRAY_FRACTION_SLOPE * (self.compute_spray_score(view_sets) - self.threshold) + 0.5
        return fractions.clip(0, 1)
