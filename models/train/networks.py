"""Construction of every grader architecture, as a module from preprocessed BGR images to a vector of outputs.

The attribute names of the modules are state-dict keys, which model files store: never change one.
"""

import logging
from collections.abc import Sequence
from importlib import import_module
from types import ModuleType

import torch
from torch import Tensor, nn

from models.errors import ModelError
from models.fit.grader_config import GraderArchitecture, TrainingRecipe, get_architecture_spec
from models.grading.grader import INPUT_SCALE
from models.train.shufflenet import ShuffleNet

IMAGENET_MEAN_RGB = (123.7, 116.3, 103.5)
IMAGENET_STD_RGB = (58.4, 57.1, 57.4)
NMS_SCHEMA = "(Tensor dets, Tensor scores, float iou_threshold) -> Tensor"


class GraderNetwork(nn.Module):
    """`body` is trained. `readout` is fixed, and maps the body's outputs to a logit per label."""

    def __init__(self, body: nn.Module, output_count: int, logit_count: int) -> None:
        super().__init__()
        self.body = body
        self.readout = nn.Linear(output_count, logit_count).requires_grad_(False)

    def forward(self, images: Tensor) -> Tensor:
        return self.readout(self.body(images))


class MultiStageClassifier(nn.Module):
    """Classifies the pooled features of every stage. ImageNet training makes the last one ignore shades of green."""

    GAIN_NUMERATOR = 200  # divided by a stage's width, so that wide stages learn no faster than narrow ones

    def __init__(self, stages: nn.Module, widths: Sequence[int], output_count: int) -> None:
        super().__init__()
        self.stages = stages
        self.scale = nn.BatchNorm2d(sum(widths)).requires_grad_(False)
        gains = [torch.full([width], self.GAIN_NUMERATOR / max(width, 64)) for width in widths]
        self.scale.weight.copy_(torch.cat(gains))
        self.classifier = nn.Linear(sum(widths), output_count)

    def forward(self, images: Tensor) -> Tensor:
        pooled = [features.float().mean((2, 3), keepdim=True) for features in self.stages(images)]
        return self.classifier(self.scale(torch.cat(pooled, dim=1)).flatten(1))

    def get_classifier(self) -> nn.Linear:
        return self.classifier


class EnsembleBody(nn.ModuleList):
    def forward(self, images: Tensor) -> Tensor:
        return torch.cat([member(images) for member in self], dim=1)


def merge_networks(networks: Sequence[GraderNetwork]) -> GraderNetwork:
    """Return one network that outputs the concatenated logits of `networks`."""
    if len(networks) == 1:
        return networks[0]
    readout_weights = torch.block_diag(*(network.readout.weight for network in networks))
    logit_count, output_count = readout_weights.shape
    merged = GraderNetwork(EnsembleBody(network.body for network in networks), output_count, logit_count)
    merged.readout.weight.copy_(readout_weights)
    merged.readout.bias.copy_(torch.cat([network.readout.bias for network in networks]))
    return merged


def build_body(
    architecture: str,
    output_count: int,
    width: float,
    pretrained: bool = False,
    recipe: TrainingRecipe = TrainingRecipe.DEFAULT,
) -> nn.Module:
    spec = get_architecture_spec(architecture, recipe)
    if spec.members:
        return EnsembleBody(build_body(member, output_count, width, pretrained, recipe) for member in spec.members)
    if architecture == "shufflenet-se":
        return ShuffleNet(output_count, width)
    if spec.timm_name:
        return nn.Sequential(build_imagenet_normalization(), _build_timm_classifier(spec, output_count, pretrained))
    torchvision_models = import_torchvision().models
    if architecture == "shufflenet":
        constructors = {0.5: torchvision_models.shufflenet_v2_x0_5, 1.0: torchvision_models.shufflenet_v2_x1_0}
        return constructors[width](num_classes=output_count)
    return torchvision_models.alexnet(num_classes=output_count)


def import_torchvision() -> ModuleType:
    """Import torchvision, whose PyPI build fails to register its detection operators with a CPU-only torch.

    Classifiers use none of those operators, so declaring their schemas is enough.
    """
    try:
        return import_module("torchvision")
    except RuntimeError as error:
        if "torchvision::nms" not in str(error):
            raise
    for operator in ("nms", "qnms"):
        torch.library.define(f"torchvision::{operator}", NMS_SCHEMA)
    return import_module("torchvision")


def create_timm_network(timm_name: str, pretrained: bool, **options: object) -> nn.Module:
    import_torchvision()  # timm imports it too
    import timm

    for logger_name in ("huggingface_hub", "timm"):  # they log every retry and every unused layer
        logging.getLogger(logger_name).setLevel(logging.ERROR)
    try:
        return timm.create_model(timm_name, pretrained=pretrained, **options)
    except Exception as error:  # the hub client's errors share no base class
        raise ModelError(
            f"The pretrained weights timm/{timm_name} could not be downloaded from Hugging Face "
            f"({type(error).__name__}). Run once with a connection, or pass --no-pretrained to use random weights. "
            "For one member of an ensemble, pass --from-scratch with its name."
        ) from error


def _build_timm_classifier(spec: GraderArchitecture, output_count: int, pretrained: bool) -> nn.Module:
    assert spec.timm_name is not None
    head_options = {"features_only": True} if spec.pool_all_stages else {"num_classes": output_count}
    network = create_timm_network(spec.timm_name, pretrained, **head_options)
    if spec.pool_all_stages:
        network = MultiStageClassifier(network, network.feature_info.channels(), output_count)
    nn.init.zeros_(network.get_classifier().weight)  # large initial gradients would destroy the pretrained features
    if spec.use_cbam:
        from models.train.attention import insert_cbam

        insert_cbam(network)
    return network


def build_imagenet_normalization() -> nn.Module:
    """Return a fixed 1x1 convolution from the preprocessed BGR input to ImageNet-normalised RGB."""
    mean = torch.tensor(IMAGENET_MEAN_RGB)
    standard_deviation = torch.tensor(IMAGENET_STD_RGB)
    layer = nn.Conv2d(3, 3, 1).requires_grad_(False)
    layer.weight.copy_(torch.diag(1 / INPUT_SCALE / standard_deviation).flip(1)[..., None, None])
    layer.bias.copy_((128 - mean) / standard_deviation)
    return layer
