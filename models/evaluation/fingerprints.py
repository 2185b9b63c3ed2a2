"""Image hashes, with which a model file identifies its training images without containing them."""

import hashlib
from collections.abc import Iterable

import numpy as np

from models.bundle import ModelBundle, pack_arrays

FINGERPRINTS_ARRAY = "fingerprints"


def compute_fingerprints(images: Iterable[np.ndarray]) -> np.ndarray:
    """Return a 64-bit hash of each image's pixels."""
    digests = b"".join(hashlib.blake2b(image.tobytes(), digest_size=8).digest() for image in images)
    return np.frombuffer(digests, "<u8")


def pack_fingerprints(images: Iterable[np.ndarray]) -> dict[str, bytes]:
    return pack_arrays(**{FINGERPRINTS_ARRAY: compute_fingerprints(images)})


def count_training_images(model: ModelBundle, images: Iterable[np.ndarray]) -> int:
    """Count the `images` that `model` was trained on. A model file without fingerprints gives 0."""
    if not model.has_array(FINGERPRINTS_ARRAY):
        return 0
    return int(np.isin(compute_fingerprints(images), model.read_array(FINGERPRINTS_ARRAY)).sum())
