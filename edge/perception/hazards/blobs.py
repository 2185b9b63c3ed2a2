"""Compact groups of cells, and those among them that are unlike everything that the model was taught."""

import math
from collections.abc import Iterator

import cv2
import numpy as np

from edge.perception.hazards.scan import UNLIKE_FIELD, Detection, GroundScan

UNKNOWN_BLOB_STRENGTH = 1.5
UNKNOWN_AREA_RANGE_M2 = 0.15, 12.0  # from a crouching person to a van
MIN_UNKNOWN_WIDTH_M = 0.35
MIN_UNKNOWN_FILL = 0.4  # of the bounding box
MAX_OTHER_UNKNOWN_FRACTION = 0.05  # above it, the light or the ground has changed, and a blob means nothing
MIN_KNOWN_TO_BLOB_RATIO = 2.0
MAX_OPEN_BORDER_FRACTION = 0.25  # with more, the blob may be the corner of a road or a roof
COLOUR_LEVEL_COUNT = 8  # for each channel
MAX_FOREIGN_COLOUR_RATIO = 0.05  # of a colour's frequency outside the blob to that inside it
MIN_FOREIGN_FRACTION = 0.15  # of the blob's pixels


def find_unknown_blobs(scan: GroundScan, described_mask: np.ndarray, embeddings: np.ndarray) -> list[Detection]:
    """`embeddings` has a row for each cell of `described_mask`, which is zero if the cell is out of distribution."""
    is_unknown_view = ~embeddings.any(axis=1)
    cell_m2 = scan.cell_size_m**2
    unknown_m2 = np.count_nonzero(is_unknown_view) * cell_m2
    if unknown_m2 < UNKNOWN_AREA_RANGE_M2[0]:
        return []
    known_m2 = len(embeddings) * cell_m2 - unknown_m2
    is_unknown = np.zeros(described_mask.shape, bool)
    is_unknown[described_mask] = is_unknown_view
    detections = []
    for mask, box in iterate_components(is_unknown):
        _, _, width, height, cell_count = box
        area_m2 = cell_count * cell_m2
        is_compact = (
            UNKNOWN_AREA_RANGE_M2[0] <= area_m2 <= UNKNOWN_AREA_RANGE_M2[1]
            and min(width, height) * scan.cell_size_m >= MIN_UNKNOWN_WIDTH_M
            and cell_count >= MIN_UNKNOWN_FILL * width * height
        )
        is_isolated = (
            known_m2 >= MIN_KNOWN_TO_BLOB_RATIO * area_m2
            and unknown_m2 - area_m2 <= MAX_OTHER_UNKNOWN_FRACTION * known_m2
        )
        if is_compact and is_isolated and _is_enclosed(mask, described_mask) and _has_foreign_colours(scan, mask):
            detections.append(build_detection(scan, box, UNKNOWN_BLOB_STRENGTH, UNLIKE_FIELD))
    return detections


def _is_enclosed(mask: np.ndarray, described_mask: np.ndarray) -> bool:
    """Return whether most of the cells around `mask` have been described."""
    padded_mask = np.pad(mask, 1)
    border_mask = cv2.dilate(padded_mask.view(np.uint8), np.ones((3, 3), np.uint8)).view(bool) & ~padded_mask
    open_count = np.count_nonzero(border_mask & ~np.pad(described_mask, 1))
    return bool(open_count <= MAX_OPEN_BORDER_FRACTION * np.count_nonzero(border_mask))


def _has_foreign_colours(scan: GroundScan, mask: np.ndarray) -> bool:
    """Return whether the blob has colours that the rest of the scan lacks. An odd patch of foliage has none."""
    frequencies = []
    for cell_mask in mask, scan.valid_mask & ~mask:
        pixel_mask = scan.expand_to_pixels(cell_mask)
        counts = cv2.calcHist([scan.raster], [0, 1, 2], pixel_mask, [COLOUR_LEVEL_COUNT] * 3, [0, 256] * 3)
        frequencies.append(counts / counts.sum())
    inside, outside = frequencies
    return bool(inside[outside <= MAX_FOREIGN_COLOUR_RATIO * inside].sum() >= MIN_FOREIGN_FRACTION)


def iterate_components(mask: np.ndarray) -> Iterator[tuple[np.ndarray, list[int]]]:
    """Yield each connected component's mask, and its first column, first row, width, height and cell count."""
    if not np.count_nonzero(mask):
        return
    _, labels, boxes, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8))
    for label, box in enumerate(boxes.tolist()[1:], start=1):
        yield labels == label, box


def build_detection(scan: GroundScan, box: list[int], strength: float, evidence: str) -> Detection:
    column, row, width, height, _ = box
    position_m = scan.edge_m + complex(row + height / 2, column + width / 2) * scan.cell_size_m
    half_side_m = max(width, height) * scan.cell_size_m / 2
    radius_m = max(half_side_m, 0.85 * math.hypot(width, height) * scan.cell_size_m / 2)
    is_truncated = not scan.contains_square(position_m, half_side_m + scan.cell_size_m / 2)
    return Detection(position_m, radius_m, strength, evidence, is_truncated)
