"""The Muon optimiser (Jordan and others, 2024), which orthogonalises each convolution's momentum.

The step is equally large along every singular direction, so rare features, such as shadows that resemble lesions,
are learned as early as common ones.
"""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor

from models.train.tensors import autocast_bfloat16

MOMENTUM = 0.9
NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.775, 2.0315)  # this quintic maps every singular value to about 1
NEWTON_SCHULZ_ITERATIONS = 4
ADAM_UPDATE_RMS = 0.2  # Adam's typical update size, matched so that both share a learning rate
MIN_CHANNELS = 4


class Muon(torch.optim.AdamW):
    """The first and last layers, biases and batch norms are updated by Adam, without weight decay."""

    def __init__(self, parameters: Iterable[Tensor], weight_decay: float, fused: bool) -> None:
        super().__init__(parameters, weight_decay=0, fused=fused)
        self._weight_decay = weight_decay

    @torch.no_grad()
    def step(self, closure: Callable[[], float] | None = None) -> None:
        (group,) = self.param_groups
        for parameter in group["params"]:
            if parameter.ndim == 4 and min(parameter.shape[:2]) >= MIN_CHANNELS:
                self._update_convolution(parameter, group["lr"])
                parameter.grad = None  # so that Adam skips it
        super().step(closure)

    def _update_convolution(self, weights: Tensor, learning_rate: float) -> None:
        state = self.state[weights]
        if not state:  # Adam requires a step count in every state that it loads
            state.update(step=torch.zeros((), device=weights.device), momentum=torch.zeros_like(weights))
        momentum = state["momentum"].lerp_(weights.grad, 1 - MOMENTUM)
        nesterov_update = weights.grad.lerp(momentum, MOMENTUM)
        scale = ADAM_UPDATE_RMS * weights[0].numel() ** 0.5
        weights.mul_(1 - learning_rate * self._weight_decay)
        weights.sub_(_orthogonalize_kernels(nesterov_update), alpha=learning_rate * scale)


def _orthogonalize_kernels(kernels: Tensor) -> Tensor:
    linear, cubic, quintic = NEWTON_SCHULZ_COEFFICIENTS
    channels_last = kernels.permute(0, 2, 3, 1)  # the order in memory, so that reshaping does not copy
    matrix = channels_last.reshape(len(kernels), -1) / (kernels.norm() + 1e-12)
    with autocast_bfloat16(kernels.device):
        for _ in range(NEWTON_SCHULZ_ITERATIONS):
            gram = matrix @ matrix.T
            matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic), matrix, beta=linear)
    return matrix.view(channels_last.shape).permute(0, 3, 1, 2)
