"""The patches on which the object verifier is trained, through the shipped verifier."""

import numpy as np
from sklearn.metrics import roc_auc_score

from models.backends.litert import open_interpreter
from models.spray.object_verifier import NETWORK_PATH
from sim.datasets.ground_textures import TextureSource, render_foliage
from sim.datasets.object_patches import sample_patches


def test_shipped_verifier_separates_new_patches():
    """This fails if the patches or their encoding change and the network is not trained again."""
    rng = np.random.default_rng(7)
    sources = [TextureSource([render_foliage(rng) for _ in range(6)], weight=1)]
    patches, has_figure = sample_patches(sources, 120, seed=7)
    run_network = open_interpreter(NETWORK_PATH.read_bytes(), threads=1)
    logits = [run_network(patch[None].astype(np.float32))[0, 0] for patch in patches]
    assert roc_auc_score(has_figure, logits) > 0.93
