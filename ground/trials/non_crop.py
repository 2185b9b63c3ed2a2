"""Selection of the squares of a zone map that are not crop, and so get no product."""

import cv2
import numpy as np

# An ungraded square is bare below this fraction of the graded squares' median vegetation cover, so the edge of a
# field is neither enlarged nor reduced. A square that the model graded is bare below the second fraction.
MIN_UNGRADED_RELATIVE_COVER = 0.5
MIN_GRADED_RELATIVE_COVER = 0.1
DEFAULT_CROP_COVER = 0.3  # If no square is graded.
# If the model graded less of the vegetation than this, it does not recognise the scene, and cannot delimit the crop.
MIN_GRADED_FRACTION = 0.1


def find_bare_squares(cover: np.ndarray, is_graded: np.ndarray) -> np.ndarray:
    """Return the mask of soil, roads and buildings, from each square's vegetation `cover` fraction."""
    crop_cover = np.median(cover[is_graded]) if is_graded.any() else DEFAULT_CROP_COVER
    return np.asarray(cover < crop_cover * np.where(is_graded, MIN_GRADED_RELATIVE_COVER, MIN_UNGRADED_RELATIVE_COVER))


def find_other_vegetation(is_graded: np.ndarray, is_unknown: np.ndarray) -> np.ndarray:
    """Return the unknown squares that are grass or trees.

    An unknown square is crop if graded squares enclose it, or are at least half of its vegetated neighbours.
    """
    if is_graded.sum() < MIN_GRADED_FRACTION * (is_graded | is_unknown).sum():
        return np.zeros_like(is_unknown)
    _, regions = cv2.connectedComponents(np.pad(~is_graded, 1, constant_values=True).view(np.uint8), connectivity=8)
    is_enclosed = regions[1:-1, 1:-1] != regions[0, 0]
    is_among_crop = _count_neighbours(is_graded) >= np.maximum(_count_neighbours(is_unknown), 1)
    return np.asarray(is_unknown & ~is_enclosed & ~is_among_crop)


def _count_neighbours(mask: np.ndarray) -> np.ndarray:
    counts = cv2.boxFilter(mask.view(np.uint8), -1, (3, 3), normalize=False, borderType=cv2.BORDER_CONSTANT)
    return np.asarray(counts - mask)
