"""Rasterization of labelled areas into a mask that is independent of their drawing order."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from ground.geo.feature import extract_polygons
from ground.geo.grid import Grid
from models.fit.cell_samples import CLASS_LABELS, UNSURE

# A polygon is nested in another if this fraction of it is inside, and its area is at most this fraction of the other's.
NESTING_FRACTION = 0.8


class LabelledArea(NamedTuple):
    geometry: BaseGeometry  # valid
    label: int  # a mask value


class LabelRasterizer:
    """A nested area is subtracted from the area around it. Any other overlap of the two classes is unsure."""

    def __init__(self, areas: Sequence[LabelledArea], background_label: int) -> None:
        self.areas = areas
        self.background_label = background_label
        polygons = [LabelledArea(polygon, area.label) for area in areas for polygon in extract_polygons(area.geometry)]
        unsure_polygons = [polygon for polygon in polygons if polygon.label == UNSURE]
        class_polygons = [polygon for polygon in polygons if polygon.label != UNSURE]
        layers = unsure_polygons + sorted(_find_conflicts(class_polygons) + class_polygons, key=_compute_layer_depth)
        self._tree = shapely.STRtree([layer.geometry for layer in layers])  # topmost first
        self._labels = np.array([*(layer.label for layer in layers), background_label], np.uint8)

    def has_labels_in(self, grid: Grid) -> bool:
        """Return whether any cell of `grid` may be labelled, judging by bounding boxes."""
        return self.background_label != UNSURE or len(self._tree.query(get_bounding_box(grid))) > 0

    def render_mask(self, grid: Grid) -> np.ndarray:
        layer_indices = self._tree.query(get_bounding_box(grid))
        topmost_indices = grid.rasterize_areas(self._tree.geometries[layer_indices], layer_indices.tolist())
        background_index = len(self._labels) - 1
        mask: np.ndarray = self._labels[np.fmin(topmost_indices, background_index).astype(np.int32)]
        return mask


def get_bounding_box(grid: Grid) -> BaseGeometry:
    return shapely.box(grid.west_deg, grid.south_deg, grid.east_deg, grid.north_deg)


def _compute_layer_depth(polygon: LabelledArea) -> float:
    """Smaller polygons are on top. A conflict is on top of a polygon of equal area."""
    area: float = polygon.geometry.area
    return area * (1 - 1e-6) if polygon.label == UNSURE else area


def _find_conflicts(polygons: list[LabelledArea]) -> list[LabelledArea]:
    """Return the overlaps of spray and non-spray `polygons` that are not nested, labelled unsure."""
    non_spray, spray = (
        np.array([polygon.geometry for polygon in polygons if polygon.label == label], object) for label in CLASS_LABELS
    )
    non_spray_indices, spray_indices = shapely.STRtree(spray).query(non_spray, "intersects")
    pairs = [non_spray[non_spray_indices], spray[spray_indices]]
    overlaps = shapely.intersection(*pairs)
    smaller_areas, larger_areas = np.sort(shapely.area(pairs), axis=0)
    is_contained = shapely.area(overlaps) >= NESTING_FRACTION * smaller_areas
    is_nested = is_contained & (smaller_areas <= NESTING_FRACTION * larger_areas)
    return [LabelledArea(polygon, UNSURE) for overlap in overlaps[~is_nested] for polygon in extract_polygons(overlap)]
