"""Closed-form fitting of a network's last layer, which a few hundred noisy gradient steps leave far from optimal."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from models.evaluation.image_dataset import LabelledImages

MAX_IMAGES = 500
MAX_FOLDS = 5
ROTATION_COUNT = 4
RIDGE_PENALTIES = np.logspace(1, 5, 9)


@torch.no_grad()
def solve_last_layer(
    layer: nn.Linear, run_network: Callable[[np.ndarray], object], samples: LabelledImages, targets: Tensor, seed: int
) -> None:
    """Fit `layer` by ridge regression on the images' four rotations. `run_network` ends in `layer`."""
    from sklearn.linear_model import RidgeCV
    from sklearn.model_selection import GroupKFold

    indices = np.random.default_rng(seed).permutation(len(samples))[:MAX_IMAGES]
    groups = np.tile(samples.groups[indices], ROTATION_COUNT)
    fold_count = min(MAX_FOLDS, len(set(groups)))
    if fold_count < 2:
        return
    layer_inputs: list[Tensor] = []
    with layer.register_forward_pre_hook(lambda _, inputs: layer_inputs.append(inputs[0].float().cpu())):
        for quarter_turns in range(ROTATION_COUNT):
            run_network(np.ascontiguousarray(np.rot90(samples.patches[indices], quarter_turns, (1, 2))))
    features = torch.cat(layer_inputs).numpy()
    splits = list(GroupKFold(fold_count).split(features, groups=groups))
    regression = RidgeCV(RIDGE_PENALTIES, cv=splits, scoring="neg_mean_absolute_error")
    regression.fit(features, targets[indices].repeat(ROTATION_COUNT, 1).numpy())
    layer.weight.copy_(torch.tensor(regression.coef_))
    layer.bias.copy_(torch.tensor(regression.intercept_))
