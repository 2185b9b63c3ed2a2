"""The rapeseed paper's U-Net and SegNet, and a light U-Net for flight. Each outputs one logit per pixel.

The attribute names of the modules are state-dict keys, which model files store: never change one.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import parametrize

# The paper gives no widths. These are a quarter of the original networks', so that a CPU can train them.
UNET_WIDTHS = (16, 32, 64, 128, 256)
LIGHT_UNET_WIDTHS = (16, 32, 64)
SEGNET_STAGES = ((16, 2), (32, 2), (64, 3), (128, 3), (128, 3))  # (width, convolution count)
# Brightness, green minus red, and yellow minus blue, scaled to similar variances.
OPPONENT_FROM_BGR = ((1 / 3, 1 / 3, 1 / 3), (0, 3, -3), (-1.5, 0.75, 0.75))
INITIAL_LOGIT = -2.0  # the target class is rare


class UNet(nn.Module):
    def __init__(self, widths: Sequence[int], half_resolution: bool = False) -> None:
        """With `half_resolution`, the first layer has stride 2, and the last outputs 2x2 pixels per position."""
        super().__init__()
        first_width = widths[0]
        if half_resolution:
            stem = _add_norm_and_relu(nn.Conv2d(3, first_width, kernel_size=4, stride=2, padding=1, bias=False))
        else:
            stem = _build_convolutions(3, first_width)
        self.entry = nn.Sequential(stem, _build_convolutions(first_width, first_width))
        self.downs = nn.ModuleList(_build_convolutions(narrow, wide, wide) for narrow, wide in pairwise(widths))
        self.ups = nn.ModuleList(nn.ConvTranspose2d(wide, narrow, 2, stride=2) for narrow, wide in pairwise(widths))
        self.joins = nn.ModuleList(_build_convolutions(2 * width, width, width) for width in widths[:-1])
        self.head = nn.ConvTranspose2d(first_width, 1, 2, stride=2) if half_resolution else nn.Conv2d(first_width, 1, 1)

    def forward(self, images: Tensor) -> Tensor:
        features = self.entry(images)
        skip_connections = []
        for encoder in self.downs:
            skip_connections.append(features)
            features = encoder(functional.max_pool2d(features, 2))
        for upsampler, decoder in zip(reversed(self.ups), reversed(self.joins), strict=True):
            features = decoder(torch.cat([skip_connections.pop(), upsampler(features)], dim=1))
        return self.head(features)[:, 0]


class SegNet(nn.Module):
    """The encoder passes only its max-pooling indices to the decoder."""

    def __init__(self) -> None:
        super().__init__()
        self.downs = nn.ModuleList()
        self.ups = nn.ModuleList()
        first_width = SEGNET_STAGES[0][0]
        input_width = 3
        for width, convolution_count in SEGNET_STAGES:
            widths = [width] * convolution_count
            self.downs.append(_build_convolutions(input_width, *widths))
            self.ups.append(_build_convolutions(*widths, max(input_width, first_width)))
            input_width = width
        self.head = nn.Conv2d(first_width, 1, 1)

    def forward(self, images: Tensor) -> Tensor:
        features = images
        pooling_indices = []
        for encoder in self.downs:
            features, indices = functional.max_pool2d(encoder(features), 2, return_indices=True)
            pooling_indices.append(indices)
        for decoder in reversed(self.ups):
            features = decoder(functional.max_unpool2d(features, pooling_indices.pop(), 2))
        return self.head(features)[:, 0]


def build_segmenter_network(architecture: str) -> nn.Module:
    constructors = {
        "unet": lambda: UNet(UNET_WIDTHS),
        "unet-light": lambda: UNet(LIGHT_UNET_WIDTHS, half_resolution=True),
        "segnet": SegNet,
    }
    network: nn.Module = constructors[architecture]()
    nn.init.constant_(network.head.bias, INITIAL_LOGIT)
    return network


@contextmanager
def use_opponent_colours(network: nn.Module) -> Iterator[None]:
    """Parametrise the first convolution in opponent colours within the block. Afterwards it is a plain BGR layer.

    The BGR channels are strongly correlated, so a network is slow to learn their small differences, the signal.
    """
    first_convolution = next(layer for layer in network.modules() if isinstance(layer, nn.Conv2d))
    parametrize.register_parametrization(first_convolution, "weight", _OpponentParametrization())
    yield
    parametrize.remove_parametrizations(first_convolution, "weight")


class _OpponentParametrization(nn.Module):
    def forward(self, weights: Tensor) -> Tensor:
        return torch.einsum("ocij,cb->obij", weights, weights.new_tensor(OPPONENT_FROM_BGR))


def _build_convolutions(*widths: int) -> nn.Module:
    """Return a 3x3 convolution, batch norm and ReLU between each pair of consecutive `widths`."""
    layers = [
        _add_norm_and_relu(nn.Conv2d(input_width, output_width, 3, padding=1, bias=False))
        for input_width, output_width in pairwise(widths)
    ]
    return nn.Sequential(*layers)


def _add_norm_and_relu(convolution: nn.Conv2d) -> nn.Module:
    nn.init.kaiming_normal_(convolution.weight, nonlinearity="relu")
    return nn.Sequential(convolution, nn.BatchNorm2d(convolution.out_channels), nn.ReLU(inplace=True))
