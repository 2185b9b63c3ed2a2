"""The network that `models.spray.object_verifier` runs, and its training."""

import litert_torch
import numpy as np
import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from models.callbacks import LogCallback

BACKBONE_NAME = "mobilenetv3_small_100.lamb_in1k"  # Apache-2.0
STAGE_COUNT = 4  # of its six
FEATURE_COUNT = 48
INPUT_SCALE = 1 / 50  # gives about the variance of the backbone's original inputs
BATCH_SIZE = 64
LEARNING_RATE = 0.003
LABEL_SMOOTHING = 0.005  # the photographs of ground show a few real objects
MIN_PRIORITY = 0.06  # a patch is drawn in proportion to this plus its latest error
MAX_PRIORITY = 0.5
COLOUR_DEVIATION = 3.0  # in input levels, which are logarithmic
LOG_INTERVAL_STEPS = 500


class VerifierNetwork(nn.Module):
    """Maps encoded BGR patches (patch, row, column, channel) to a logit, followed by the features that give it."""

    def __init__(self, is_pretrained: bool) -> None:
        super().__init__()
        backbone = timm.create_model(BACKBONE_NAME, pretrained=is_pretrained)
        self.stem = backbone.get_submodule("conv_stem")
        self.stages = nn.Sequential(
            backbone.get_submodule("bn1"), *list(backbone.get_submodule("blocks").children())[:STAGE_COUNT]
        )
        self.head = nn.Linear(FEATURE_COUNT, 1)
        with torch.no_grad():  # the backbone expects RGB
            weight = self.stem.get_parameter("weight")
            weight.copy_(weight.flip(1))

    def forward(self, inputs: Tensor) -> Tensor:
        features = self.stages(self.stem(inputs.permute(0, 3, 1, 2) * INPUT_SCALE)).mean(dim=(2, 3))
        return torch.cat([self.head(features), features], dim=1)


def train_verifier_network(
    patches: np.ndarray, has_figure: np.ndarray, step_count: int, log: LogCallback, is_pretrained: bool = True
) -> VerifierNetwork:
    """Train on encoded int8 `patches`. Those that the network still misjudges are drawn more often."""
    torch.manual_seed(0)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    network = VerifierNetwork(is_pretrained)
    network.to(device)
    inputs = torch.from_numpy(patches).to(device)
    targets = torch.from_numpy(has_figure).to(device).float().clamp(LABEL_SMOOTHING, 1 - LABEL_SMOOTHING)
    priorities = torch.full_like(targets, MAX_PRIORITY)
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.03, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, LEARNING_RATE, step_count, pct_start=0.1)
    loss_sum = 0.0
    for step in range(1, step_count + 1):
        indices = torch.multinomial(priorities, BATCH_SIZE, replacement=True)
        logits = network(_augment_patches(inputs[indices], step))[:, 0]
        loss = functional.binary_cross_entropy_with_logits(logits, targets[indices])
        optimizer.zero_grad()
        torch.autograd.backward(loss)
        optimizer.step()
        schedule.step()
        errors = (logits.detach().sigmoid() - targets[indices]).abs()
        priorities[indices] = (MIN_PRIORITY + errors).clamp(max=MAX_PRIORITY)
        loss_sum += loss.item()
        if step % LOG_INTERVAL_STEPS == 0:
            log(f"Step {step} of {step_count}: loss {loss_sum / LOG_INTERVAL_STEPS:.4f}")
            loss_sum = 0.0
    network.cpu().eval()
    return network


def convert_to_litert(network: VerifierNetwork, patch: np.ndarray) -> bytes:
    """The file stays in floating point, because MobileNetV3's activations lose much in int8."""
    litert_torch.config.show_progress = False
    return bytes(litert_torch.convert(network, (torch.from_numpy(patch[None]).float(),)).model_content())


def _augment_patches(patches: Tensor, step: int) -> Tensor:
    """Cycle through the eight rotations and reflections of a square, and vary the colour of what is in the frame."""
    oriented = torch.rot90(patches.flip(1) if step & 4 else patches, step % 4, (1, 2)).float().contiguous()
    return oriented + COLOUR_DEVIATION * torch.randn_like(oriented[:, :1, :1]) * oriented.any(dim=3, keepdim=True)
