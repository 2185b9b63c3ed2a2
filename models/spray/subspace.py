"""The mutual subspace method, for both profiles.

A set of views spans a subspace. Its similarity to a class is the cosine of the smallest canonical angle between that
subspace and the subspace of the class.
"""

import numpy as np

# A Gram eigenvalue below this fraction of the largest is rounding noise: the set has lower rank than was requested.
MIN_EIGENVALUE_RATIO = 1e-10
SQUARING_COUNT = 6


def compute_principal_axes(samples: np.ndarray, dims: int, centred: bool = False) -> np.ndarray:
    """Return the PCA basis (feature, `dims`) of `samples` (sample, feature), largest eigenvalue first."""
    if centred:
        samples = samples - samples.mean(axis=0)
    _, eigenvectors = np.linalg.eigh(samples.T @ samples)
    return eigenvectors[:, ::-1][:, :dims]


def compute_similarity(views: np.ndarray, bases: np.ndarray, dims: int, centred: bool = False) -> np.ndarray:
    """Return the cosines (..., class) between sets of `views` (..., view, feature) and `bases` (class, feature, axis).

    The `dims` principal axes of a set come from its Gram matrix, which is 4x4 for four views of any length.
    All-zero views have no effect, so a set may be partly filled.
    """
    if centred:
        views = views - views.sum(axis=-2, keepdims=True) / views.shape[-2]
    eigenvalues, eigenvectors = np.linalg.eigh(views @ views.swapaxes(-1, -2))
    eigenvalues = eigenvalues[..., -dims:, None]
    is_significant = eigenvalues > MIN_EIGENVALUE_RATIO * eigenvalues[..., -1:, :] + 1e-20
    singular_values = np.sqrt(np.where(is_significant, eigenvalues, np.inf))
    axes = eigenvectors[..., -dims:].swapaxes(-1, -2) @ views / singular_values
    class_count, feature_count, class_dims = bases.shape
    projections = axes.reshape(-1, feature_count) @ bases.swapaxes(0, 1).reshape(feature_count, -1)
    projections = projections.reshape(*views.shape[:-2], dims, class_count, class_dims).swapaxes(-3, -2)
    squared_cosines: np.ndarray
    if dims == 1:
        squared_cosines = np.einsum("...ij,...ij->...", projections, projections)
    else:
        squared_cosines = np.abs(np.linalg.eigvalsh(projections @ projections.swapaxes(-1, -2))[..., -1])
    cosines: np.ndarray = np.sqrt(squared_cosines)
    return cosines


def compute_axis_aligned_similarity(view_sets: np.ndarray) -> np.ndarray:
    """Return the cosines (class, set) between `view_sets` (set, view, feature) and two axis-aligned classes.

    This is `compute_similarity` with `dims=1`, for classes that span the first and the second half of the features.
    A high power of the Gram matrix projects onto its first eigenvector, and squaring all the matrices together is
    many times faster than decomposing each. A second singular value within 5% of the first contributes slightly.
    """
    set_count, view_count, feature_count = view_sets.shape
    views = np.ascontiguousarray(view_sets.transpose(1, 2, 0))
    if feature_count < view_count:  # the features' scatter matrix is smaller, and has the same eigenvalues
        scatter = np.einsum("vin,vjn->ijn", views, views)
        shape = 2, feature_count**2 // 2, set_count
        energy = np.einsum("cin,cin->cn", scatter.reshape(shape), _square_repeatedly(scatter).reshape(shape))
    else:
        halves = views.reshape(view_count, 2, feature_count // 2, set_count)
        class_grams = np.einsum("icfn,jcfn->cijn", halves, halves)
        energy = np.einsum("cijn,ijn->cn", class_grams, _square_repeatedly(class_grams[0] + class_grams[1]))
    energy = np.abs(energy)
    cosines: np.ndarray = np.sqrt(energy / (energy[0] + energy[1] + 1e-30))
    return cosines


def _square_repeatedly(matrices: np.ndarray) -> np.ndarray:
    """Return a multiple of each of `matrices` (row, column, matrix) to the power 2 ** SQUARING_COUNT."""
    for iteration in range(SQUARING_COUNT):
        if iteration % 3 == 0:  # normalise by the trace, to stay within the range of float32
            matrices = matrices / (np.einsum("iin->n", matrices) + 1e-30)
        matrices = np.einsum("ikn,kjn->ijn", matrices, matrices)
    return matrices
