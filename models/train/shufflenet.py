"""ShuffleNetV2 with squeeze-and-excitation and 5x5 depthwise kernels, in its trainable form.

The attribute names of the modules are state-dict keys, which model files store: never change one.
"""

import torch
from torch import Tensor, nn

STEM_CHANNELS = 24
HEAD_CHANNELS = 1024
STAGE_CHANNELS_BY_WIDTH = {0.5: (48, 96, 192), 1.0: (116, 232, 464)}
STAGE_UNIT_COUNTS = (4, 8, 4)
DEPTHWISE_KERNEL_PX = 5
SQUEEZE_RATIO = 4


class SqueezeExcite(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.squeeze = nn.Conv2d(channels, channels // SQUEEZE_RATIO, 1)
        self.excite = nn.Conv2d(channels // SQUEEZE_RATIO, channels, 1)

    def forward(self, features: Tensor) -> Tensor:
        squeezed = self.squeeze(features.mean((2, 3), keepdim=True)).relu()
        return features * self.excite(squeezed).sigmoid()


class ShuffleBranch(nn.Module):
    def __init__(self, input_channels: int, channels: int, stride: int) -> None:
        super().__init__()
        self.first = _build_pointwise_layer(input_channels, channels)
        self.depthwise = _build_depthwise_layer(channels, stride)
        self.last = _build_pointwise_layer(channels, channels)
        self.attention = SqueezeExcite(channels)

    def forward(self, features: Tensor) -> Tensor:
        return self.attention(self.last(self.depthwise(self.first(features))))


class ShuffleStage(nn.Module):
    """One unit that halves the resolution, followed by units that each transform half of the channels."""

    def __init__(self, input_channels: int, channels: int, unit_count: int) -> None:
        super().__init__()
        half_channels = channels // 2
        self.half_channels = half_channels
        self.bypass = nn.Sequential(
            _build_depthwise_layer(input_channels, stride=2), _build_pointwise_layer(input_channels, half_channels)
        )
        self.entry = ShuffleBranch(input_channels, half_channels, stride=2)
        self.branches = nn.ModuleList(
            ShuffleBranch(half_channels, half_channels, stride=1) for _ in range(unit_count - 1)
        )

    def forward(self, features: Tensor) -> Tensor:
        features = _interleave_channels(self.bypass(features), self.entry(features))
        for branch in self.branches:
            passthrough, branch_input = features.chunk(2, dim=1)
            features = _interleave_channels(passthrough, branch(branch_input))
        return features


class ShuffleNet(nn.Module):
    """Maps (batch, 3, rows, columns) images to (batch, output_count) logits."""

    def __init__(self, output_count: int, width: float) -> None:
        super().__init__()
        channels = (STEM_CHANNELS, *STAGE_CHANNELS_BY_WIDTH[width])
        # The convolution also pads for the pooling layer, whose own padding took 10% of the int8 inference time.
        self.stem = nn.Sequential(
            nn.Conv2d(3, STEM_CHANNELS, 3, stride=2, padding=2, bias=False),
            nn.BatchNorm2d(STEM_CHANNELS),
            nn.ReLU(inplace=True),
            nn.MaxPool2d(3, stride=2),
        )
        self.stages = nn.Sequential(*map(ShuffleStage, channels, channels[1:], STAGE_UNIT_COUNTS))
        self.head = _build_pointwise_layer(channels[-1], HEAD_CHANNELS)
        self.classifier = nn.Linear(HEAD_CHANNELS, output_count)
        self._initialize_weights()

    @torch.no_grad()
    def _initialize_weights(self) -> None:
        """Start as a shallow low-pass network, which learns colour before it can overfit a small dataset's shapes."""
        blur_taps = torch.tensor([0.0, 1, 2, 1, 0])
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d) and layer.groups > 1:
                layer.weight.mul_(0.3).add_(blur_taps.outer(blur_taps) / 8)
            elif isinstance(layer, ShuffleStage):
                for branch in layer.branches:
                    branch.last[1].weight.fill_(0.1)
        self.classifier.weight.zero_()

    def forward(self, images: Tensor) -> Tensor:
        features = self.head(self.stages(self.stem(images)))
        return self.classifier(features.mean((2, 3), keepdim=True).flatten(1))


def _interleave_channels(first: Tensor, second: Tensor) -> Tensor:
    return torch.stack([first, second], dim=2).flatten(1, 2)


def _build_pointwise_layer(input_channels: int, output_channels: int) -> nn.Sequential:
    convolution = nn.Conv2d(input_channels, output_channels, 1, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(output_channels), nn.ReLU(inplace=True))


def _build_depthwise_layer(channels: int, stride: int) -> nn.Sequential:
    convolution = nn.Conv2d(
        channels, channels, DEPTHWISE_KERNEL_PX, stride, padding=DEPTHWISE_KERNEL_PX // 2, groups=channels, bias=False
    )
    return nn.Sequential(convolution, nn.BatchNorm2d(channels))
