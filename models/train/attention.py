"""Insertion of CBAM attention blocks into timm's networks, at the positions given in the cotton paper."""

from timm.layers.cbam import CbamModule
from timm.models._efficientnet_blocks import InvertedResidual
from timm.models.densenet import DenseBlock
from timm.models.resnet import Bottleneck
from torch import nn


def insert_cbam(network: nn.Module) -> None:
    for name, layer in list(network.named_modules()):
        if isinstance(layer, Bottleneck):  # at the start of each residual branch
            layer.conv1 = nn.Sequential(_build_cbam(layer.conv1.in_channels), layer.conv1)
        elif isinstance(layer, InvertedResidual):  # after the depthwise convolution
            layer.se = _build_cbam(layer.conv_dw.out_channels)
        elif isinstance(layer, DenseBlock):  # before each dense block
            network.set_submodule(name, nn.Sequential(_build_cbam(layer["denselayer1"].conv1.in_channels), layer))


def _build_cbam(channels: int) -> nn.Module:
    """Initialise the block as a uniform gain, which the next batch norm cancels, to preserve pretrained features."""
    block = CbamModule(channels)
    nn.init.zeros_(block.channel.fc2.weight)
    nn.init.zeros_(block.spatial.conv.bn.weight)
    return block
