"""Splitting of a dataset so that no group, and no near-duplicate image, is on both sides of a split."""

import warnings
from collections.abc import Iterable
from typing import NamedTuple

import cv2
import numpy as np

from edge.common.errors import InputError
from models.callbacks import LogCallback

THUMBNAIL_PX = 24
DCT_SIZE = 6
# Between unit-norm thumbnails. Recompressing, resizing or brightening an image moves it less than this.
MAX_DUPLICATE_DISTANCE = 0.06
MAX_CHROMATICITY_DIFFERENCE = 0.01
NEIGHBOUR_COUNT = 16  # duplicates are merged transitively, so a few nearest neighbours find them all
DEFAULT_FOLD_COUNT = 5


class _ImageSignature(NamedTuple):
    thumbnail: np.ndarray  # greyscale, with zero mean and unit norm
    chromaticity: np.ndarray  # each of the first three bands' fraction of their sum


def find_near_duplicates(images: Iterable[np.ndarray]) -> np.ndarray:
    """Return (pairs, 2) indices of (rows, columns, bands) images that match up to flips and right-angle rotations."""
    from scipy.spatial import KDTree

    signatures = [_compute_signature(image) for image in images]
    thumbnails = np.array([signature.thumbnail for signature in signatures])
    chromaticities = np.array([signature.chromaticity for signature in signatures])
    # Symmetrised low-frequency magnitudes are invariant to those transforms, and never overestimate a distance.
    spectra = np.abs([cv2.dct(thumbnail)[:DCT_SIZE, :DCT_SIZE] for thumbnail in thumbnails])
    symmetric_spectra = (spectra + spectra.transpose(0, 2, 1)).reshape(-1, DCT_SIZE**2) / 2
    keys = np.hstack([symmetric_spectra, chromaticities])
    _, neighbours = KDTree(keys).query(keys, NEIGHBOUR_COUNT, distance_upper_bound=MAX_DUPLICATE_DISTANCE)
    pairs = set()
    for index, candidates in enumerate(neighbours):
        candidates = candidates[(candidates < len(keys)) & (candidates != index)]
        reflections = (thumbnails[index], thumbnails[index].T)
        variants = np.stack([np.rot90(reflection, turns) for reflection in reflections for turns in range(4)])
        correlations = np.einsum("vrc,orc->vo", variants, thumbnails[candidates]).max(axis=0)
        colour_differences = np.abs(chromaticities[candidates] - chromaticities[index]).max(axis=1)
        is_duplicate = correlations > 1 - MAX_DUPLICATE_DISTANCE**2 / 2
        is_duplicate &= colour_differences < MAX_CHROMATICITY_DIFFERENCE
        pairs |= {(min(index, other), max(index, other)) for other in candidates[is_duplicate]}
    return np.array(sorted(pairs), int).reshape(-1, 2)


def merge_duplicate_groups(groups: np.ndarray, images: Iterable[np.ndarray]) -> tuple[np.ndarray, int]:
    """Merge groups that share a near-duplicate. Return each image's new group number, and how many groups were lost."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    group_names, group_indices = np.unique(groups, return_inverse=True)
    first_groups, second_groups = group_indices[find_near_duplicates(images)].T
    adjacency = coo_array((np.ones(len(first_groups)), (first_groups, second_groups)), shape=(len(group_names),) * 2)
    component_count, components = connected_components(adjacency, directed=False)
    return components[group_indices], len(group_names) - component_count


def log_merged_groups(merged_count: int, log: LogCallback) -> None:
    if merged_count:
        log(f"{merged_count} groups contain a duplicate of another group's image, and were merged with that group.")


def assign_folds(classes: np.ndarray, groups: np.ndarray, fold_count: int, seed: int = 0) -> np.ndarray:
    """Return each image's fold. Folds contain whole groups, and are stratified by class."""
    from sklearn.model_selection import StratifiedGroupKFold

    group_names, group_indices = np.unique(groups, return_inverse=True)
    group_count = len(group_names)
    if group_count < fold_count or np.bincount(classes).max() < fold_count:
        raise InputError(f"{len(classes)} images in {group_count} groups cannot fill {fold_count} folds. Add images.")
    # The groups are shuffled here, because older scikit-learn versions lose the stratification when they shuffle.
    shuffled_groups = np.random.default_rng(seed).permutation(group_count)[group_indices]
    folds = np.zeros(len(classes), int)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # a class may be too rare to be in every fold
        for fold, (_, indices) in enumerate(StratifiedGroupKFold(fold_count).split(classes, classes, shuffled_groups)):
            folds[indices] = fold
    return folds


def select_held_out_masks(
    classes: np.ndarray, groups: np.ndarray, is_held_out: np.ndarray, fold_count: int | None, seed: int
) -> list[np.ndarray]:
    """Return a boolean mask of held-out images for each validation run.

    `fold_count` gives that many runs. If it is None, there is one run: on the images in `is_held_out` if there are
    any, and otherwise on the first of DEFAULT_FOLD_COUNT folds.
    """
    if fold_count == 1:
        raise InputError("--folds 1 would leave no images to train on. Pass --folds 2 or more.")
    if fold_count == 0:
        return []
    if fold_count is None and is_held_out.any():
        return [is_held_out]
    group_count = len(set(groups))
    if group_count == 1:
        raise InputError("All images are in one group, so none can be held out. Add groups, or train with --folds 0.")
    folds = assign_folds(classes, groups, fold_count or min(DEFAULT_FOLD_COUNT, group_count), seed)
    masks = [folds == fold for fold in np.unique(folds)]
    return masks if fold_count else masks[:1]


def _compute_signature(image: np.ndarray) -> _ImageSignature:
    bands = np.nan_to_num(np.atleast_3d(image)[..., :3].astype(np.float32))
    thumbnail = np.atleast_3d(cv2.resize(bands, (THUMBNAIL_PX, THUMBNAIL_PX), interpolation=cv2.INTER_AREA))
    grey = thumbnail.mean(axis=2)
    grey -= grey.mean()
    band_means = np.resize(thumbnail.mean(axis=(0, 1)), 3)
    return _ImageSignature(
        thumbnail=grey / max(float(np.linalg.norm(grey)), 1e-2),
        chromaticity=band_means / max(np.abs(band_means).sum(), 1e-6),
    )
