"""Conversion of a grid of class indices to polygons that follow the cell edges."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import shapely

from ground.geo.feature import Feature
from ground.geo.geojson import write_geojson
from ground.geo.grid import Grid

NO_DATA_CLASS = 255  # The class index of a cell without data.
COORDINATE_DECIMALS = 10  # 1e-10 degrees is 0.01 mm.
# Directions are 0 to 3: east, south, west, north. For each, the (row, column) offset in the padded label image of
# the cell on the right of an edge that leaves a corner in that direction.
RIGHT_CELL_OFFSETS = ((1, 1), (1, 0), (0, 0), (0, 1))


class BoundaryEdges(NamedTuple):
    """Parallel arrays with an entry for each straight, directed edge that has a component on its right."""

    start_points: np.ndarray  # (n, 2) column and row.
    labels: np.ndarray  # The component on the right.
    successors: np.ndarray  # The index of the next edge in the ring.


def polygonize_cells(classes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a valid polygon, in (column, row) coordinates, for each 4-connected component, and the class of each."""
    padded = np.pad(classes.astype(np.uint8, copy=False), 1, constant_values=NO_DATA_CLASS)
    labels, component_classes = _label_components(padded)
    if not component_classes.size:
        return np.array([], object), component_classes
    edges = _find_boundary_edges(labels)
    edge_order, ring_indices = _trace_rings(edges.successors.tolist())
    rings = shapely.linearrings(edges.start_points[edge_order], indices=ring_indices)
    first_edges = edge_order[np.diff(ring_indices, prepend=-1) > 0]
    component_by_ring = edges.labels[first_edges] - 1
    # Edges are in row-major order, so the first ring of each component is its exterior.
    ring_order = np.argsort(component_by_ring, kind="stable")
    return shapely.polygons(rings[ring_order], indices=component_by_ring[ring_order]), component_classes


def _label_components(classes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each cell's component label, from 1 (0 without data), and each component's class."""
    labels = np.zeros(classes.shape, np.int32)
    component_classes: list[int] = []
    histogram = cv2.calcHist([classes], [0], None, [NO_DATA_CLASS], [0, NO_DATA_CLASS])
    for class_index in np.flatnonzero(histogram).tolist():
        mask = classes == class_index
        label_count, class_labels = cv2.connectedComponents(mask.view(np.uint8), connectivity=4)
        np.add(class_labels, len(component_classes), out=labels, where=mask)
        component_classes += [class_index] * (label_count - 1)
    return labels, np.array(component_classes, np.uint8)


def _find_boundary_edges(labels: np.ndarray) -> BoundaryEdges:
    # A corner is a grid point where a horizontal and a vertical boundary meet.
    is_horizontal = labels[1:] != labels[:-1]
    is_vertical = labels[:, 1:] != labels[:, :-1]
    is_corner = (is_horizontal[:, 1:] | is_horizontal[:, :-1]) & (is_vertical[1:] | is_vertical[:-1])
    rows, columns = np.divmod(np.flatnonzero(is_corner), is_corner.shape[1])

    # (corners, 4 directions): an edge leaves a corner wherever the labels on its right and left differ.
    right_labels = np.column_stack([labels[rows + down, columns + across] for down, across in RIGHT_CELL_OFFSETS])
    has_edge = (right_labels != np.roll(right_labels, 1, axis=1)) & (right_labels > 0)
    start_corners, directions = np.nonzero(has_edge)
    edge_labels = right_labels[start_corners, directions]

    # An edge ends at the adjacent corner: in row-major order if horizontal, in column-major order if vertical.
    steps = np.where(directions < 2, 1, -1)
    column_major_order = np.argsort(columns, kind="stable")
    column_major_rank = np.argsort(column_major_order)
    vertical_ends = column_major_order.take(column_major_rank[start_corners] + steps, mode="clip")
    end_corners = np.where(directions % 2, vertical_ends, start_corners + steps)

    # Preferring a left turn keeps a ring from touching itself where a component meets itself diagonally.
    can_turn_left = right_labels[end_corners, directions - 1] == edge_labels
    can_go_straight = right_labels[end_corners, directions] == edge_labels
    turns = np.select([can_turn_left, can_go_straight], [-1, 0], 1)
    edge_indices = has_edge.cumsum().reshape(-1, 4) - 1
    successors = edge_indices[end_corners, (directions + turns) % 4]
    return BoundaryEdges(np.column_stack([columns, rows])[start_corners], edge_labels, successors)


def _trace_rings(successors: list[int]) -> tuple[np.ndarray, np.ndarray]:
    """Return the edge indices in ring order, and the ring index of each. Overwrites `successors` with -1."""
    edge_order = []
    ring_offsets = [0]
    for first_edge in range(len(successors)):
        if successors[first_edge] < 0:
            continue
        edge = first_edge
        while successors[edge] >= 0:
            edge_order.append(edge)
            next_edge = successors[edge]
            successors[edge] = -1
            edge = next_edge
        ring_offsets.append(len(edge_order))
    return np.array(edge_order), np.repeat(np.arange(len(ring_offsets) - 1), np.diff(ring_offsets))


def polygonize_grid(grid: Grid, classes: np.ndarray) -> list[tuple[shapely.Polygon, int]]:
    """Return the WGS 84 polygon and the class of each connected component of cells with data."""
    cell_space_polygons, component_classes = polygonize_cells(classes)
    wgs84_polygons = shapely.transform(
        cell_space_polygons, lambda points: grid.to_lon_lat_deg(points).round(COORDINATE_DECIMALS)
    )
    return list(zip(wgs84_polygons, component_classes.tolist(), strict=True))


def polygonize_mask(grid: Grid, mask: np.ndarray) -> shapely.MultiPolygon:
    classes = np.where(mask, np.uint8(0), np.uint8(NO_DATA_CLASS))
    return shapely.MultiPolygon([polygon for polygon, _ in polygonize_grid(grid, classes)])


def build_zone_features(grid: Grid, classes: np.ndarray, class_names: Sequence[str]) -> list[Feature]:
    """Return a feature for each zone, with the property `grade`."""
    return [Feature(polygon, {"grade": class_names[index]}) for polygon, index in polygonize_grid(grid, classes)]


def write_zones(path: Path, grid: Grid, classes: np.ndarray, class_names: Sequence[str]) -> None:
    write_geojson(path, build_zone_features(grid, classes, class_names))
