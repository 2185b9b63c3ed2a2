"""The mutual subspace similarity."""

import numpy as np
import pytest

from models.spray.subspace import compute_axis_aligned_similarity, compute_similarity


def test_similarity_is_cosine_of_smallest_canonical_angle():
    views = np.array([[1, 0, 0, 0], [0, np.cos(0.3), np.sin(0.3), 0], [0, 0, 0, 0]])
    bases = np.array([[[0], [1], [0], [0]], [[0], [0], [0], [1.0]]])
    assert compute_similarity(views, bases, dims=2) == pytest.approx([np.cos(0.3), 0])


@pytest.mark.parametrize("view_count", [1, 4, 16])
def test_repeated_squaring_matches_eigendecomposition(view_count):
    rng = np.random.default_rng(view_count)
    view_sets = (rng.normal(size=(300, 1, 8)) * rng.uniform(-1, 1, (300, view_count, 1)) * 1e3).astype(np.float32)
    view_sets += rng.normal(0, 200, view_sets.shape)
    view_sets[:50, :-1] = 0  # partly filled
    view_sets[:5] = 0  # empty
    expected = compute_similarity(view_sets.astype(float), np.stack(np.hsplit(np.eye(8), 2)), dims=1).T
    singular_values = np.linalg.svd(view_sets, compute_uv=False)
    has_dominant_axis = singular_values[:, 1:2].sum(axis=1) <= 0.9 * singular_values[:, 0]
    assert has_dominant_axis.mean() > 0.9
    actual = compute_axis_aligned_similarity(view_sets)
    assert actual[:, has_dominant_axis] == pytest.approx(expected[:, has_dominant_axis], abs=2e-3)
