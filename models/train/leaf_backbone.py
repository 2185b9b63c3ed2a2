"""Conversion of the pretrained network of `leaf-cnn` to the ONNX file that its model stores."""

import numpy as np
import torch
from torch import Tensor, nn

from models.leaves.backbone import TIMM_NAME, LeafBackbone
from models.train.conversion import NetworkConverter
from models.train.networks import build_imagenet_normalization, create_timm_network


class StageStatistics(nn.Module):
    """Outputs the spatial mean and standard deviation of every stage. Early stages retain colour and fine texture."""

    def __init__(self, stages: nn.Module) -> None:
        super().__init__()
        self.stages = stages

    def forward(self, images: Tensor) -> Tensor:
        statistics = []
        for activations in self.stages(images):
            means = activations.mean((2, 3), keepdim=True)
            deviations = (activations - means).square().mean((2, 3)).sqrt()
            statistics += [means.flatten(1), deviations]
        return torch.cat(statistics, dim=1)


def build_leaf_backbone(size_px: int, pretrained: bool, seed: int) -> LeafBackbone:
    torch.manual_seed(seed)
    stages = create_timm_network(TIMM_NAME, pretrained, features_only=True)
    network = nn.Sequential(build_imagenet_normalization(), StageStatistics(stages))
    content = NetworkConverter(network, np.zeros((1, size_px, size_px, 3), np.uint8)).convert_network("onnx-float")
    return LeafBackbone(content, size_px)
