"""A direct implementation of the spray paper's online decision: the tests' oracle and the benchmark's baseline.

It shares no code with `models`, so agreement between the two is independent evidence.
"""

from collections import deque

import cv2
import numpy as np

MIN_RELATIVE_EIGENVALUE = 1e-10


def compute_pca_basis(vectors: np.ndarray, dimension_count: int, centred: bool) -> np.ndarray:
    """Equations 2 and 3: return up to `dimension_count` leading eigenvectors of the covariance matrix, as columns.

    `vectors` is (samples, features). An eigenvector with no variance is not in their span, and is omitted.
    """
    if centred:
        vectors = vectors - vectors.mean(axis=0)
    eigenvalues, eigenvectors = np.linalg.eigh(vectors.T @ vectors / len(vectors))
    has_variance = eigenvalues[-dimension_count:] > MIN_RELATIVE_EIGENVALUE * eigenvalues[-1]
    return eigenvectors[:, -dimension_count:][:, has_variance]


class ReferenceMsmClassifier:
    """The mutual subspace method over a sliding window of frames. `class_bases` is (non-spray, spray)."""

    def __init__(
        self, class_bases: np.ndarray, input_dims: int, centred: bool, size_px: int = 8, window_length: int = 4
    ) -> None:
        self._class_bases = class_bases
        self._input_dims = input_dims
        self._centred = centred
        self._size_px = size_px
        self._window: deque[np.ndarray] = deque(maxlen=window_length)

    def push_frame(self, frame: np.ndarray) -> tuple[float, float] | None:
        """Add a grey or BGR frame. Return the (non-spray, spray) cosines, or None until the window is full."""
        grey = frame if frame.ndim == 2 else cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY)
        thumbnail = cv2.resize(grey, (self._size_px, self._size_px), interpolation=cv2.INTER_AREA)
        self._window.append(thumbnail.reshape(-1).astype(float))
        if len(self._window) != self._window.maxlen:
            return None
        input_basis = compute_pca_basis(np.array(self._window), self._input_dims, self._centred)
        # Equation 7: the largest singular value is the cosine of the smallest canonical angle.
        non_spray_cosine, spray_cosine = (
            np.linalg.svd(class_basis.T @ input_basis, compute_uv=False).max(initial=0)
            for class_basis in self._class_bases
        )
        return float(non_spray_cosine), float(spray_cosine)
