"""The network that `models.spray.object_detector` runs, and its training."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from models.callbacks import LogCallback
from models.grading.grader import dequantize_input
from models.train.litert_conversion import convert_to_int8_litert

STEM_WIDTH = 24
WIDTH = 32
BLOCK_COUNT = 3  # each widens the view by 0.4 m on every side
BATCH_SIZE = 48
LEARNING_RATE = 0.015
CALIBRATION_TILE_COUNT = 64
LOG_INTERVAL_STEPS = 500


class ObjectNetwork(nn.Module):
    """Halves the rows and columns of its input. The one output channel is a logit."""

    def __init__(self, channel_count: int) -> None:
        super().__init__()
        self.stem = nn.Sequential(*_build_layer(channel_count, STEM_WIDTH), *_build_layer(STEM_WIDTH, WIDTH, 2))
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.Conv2d(WIDTH, WIDTH, 3, padding=1, groups=WIDTH, bias=False), *_build_layer(WIDTH, WIDTH))
            for _ in range(BLOCK_COUNT)
        )
        self.head = nn.Conv2d(WIDTH, 1, 1)

    def forward(self, inputs: Tensor) -> Tensor:
        activations = self.stem(inputs.permute(0, 3, 1, 2))
        for block in self.blocks:
            activations = activations + block(activations)
        logits: Tensor = self.head(activations)
        return logits.permute(0, 2, 3, 1)


def _build_layer(input_count: int, output_count: int, stride: int = 1) -> list[nn.Module]:
    return [nn.Conv2d(input_count, output_count, stride, stride, bias=False), nn.BatchNorm2d(output_count), nn.ReLU6()]


def train_object_network(
    inputs: np.ndarray, object_fractions: np.ndarray, weights: np.ndarray, step_count: int, log: LogCallback
) -> bytes:
    """Train on int8 `inputs`, with a target and a weight for each cell, and return an int8 LiteRT file."""
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    network = ObjectNetwork(inputs.shape[-1])
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.03, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, LEARNING_RATE, step_count, pct_start=0.15)
    loss_sum = 0.0
    for step in range(1, step_count + 1):
        indices = rng.integers(len(inputs), size=BATCH_SIZE)
        logits = network(torch.from_numpy(dequantize_input(inputs[indices])))[..., 0]
        loss = functional.binary_cross_entropy_with_logits(
            logits, torch.from_numpy(object_fractions[indices]), torch.from_numpy(weights[indices])
        )
        optimizer.zero_grad()
        torch.autograd.backward(loss)
        optimizer.step()
        schedule.step()
        loss_sum += loss.item()
        if step % LOG_INTERVAL_STEPS == 0:
            log(f"Step {step} of {step_count}: loss {loss_sum / LOG_INTERVAL_STEPS:.4f}")
            loss_sum = 0.0
    return convert_to_int8_litert(network.eval(), dequantize_input(inputs[:CALIBRATION_TILE_COUNT]))
