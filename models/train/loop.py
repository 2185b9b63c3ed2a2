"""The training loop of every network: seeded, resumable and data-parallel. It handles examples only by index."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from models.callbacks import LogCallback
from models.errors import ModelError
from models.evaluation.history import TrainingHistory
from models.train.checkpoint import Checkpoint
from models.train.distributed import DistributedContext

WARMUP_FRACTION = 0.15
CHECKPOINT_INTERVAL_S = 15.0
LOG_INTERVAL_S = 5.0
MAX_VALIDATIONS = 25
BATCH_NORM_CALIBRATION_BATCHES = 12
MIN_BATCH_SIZE_PER_PROCESS = 4  # batch normalisation needs several examples

BatchLossFunction = Callable[[nn.Module, np.ndarray, np.random.Generator], Tensor]  # (network, example indices, rng)
ValidationFunction = Callable[[], dict[str, float]]


@dataclass(frozen=True)
class TrainingSchedule:
    example_count: int
    epoch_count: int
    peak_learning_rate: float
    seed: int
    batch_size: int = 32
    weight_decay: float = 0.2
    optimiser_class: Callable[..., torch.optim.Optimizer] = torch.optim.AdamW
    is_rate_constant: bool = False

    def get_learning_rate(self, progress: float) -> float:
        """Return the rate of a cosine warm-up and decay, for `progress` from 0 to 1."""
        if self.is_rate_constant:
            return self.peak_learning_rate
        warmup = progress / WARMUP_FRACTION
        decay = (1 - progress) / (1 - WARMUP_FRACTION)
        return self.peak_learning_rate * math.sin(math.pi / 2 * min(warmup, decay)) ** 2


def fit_network(
    network: nn.Module,
    compute_loss: BatchLossFunction,
    schedule: TrainingSchedule,
    context: DistributedContext,
    log: LogCallback,
    checkpoint: Checkpoint | None = None,
    validate: ValidationFunction | None = None,
) -> TrainingHistory:
    """Train `network` in place, and leave it on the CPU in evaluation mode.

    The generators are reseeded in each epoch, so a resumed run ends with the same weights as an uninterrupted one.
    """
    network.to(context.device, memory_format=torch.channels_last)
    trainable_parameters = [parameter for parameter in network.parameters() if parameter.requires_grad]
    optimiser = schedule.optimiser_class(trainable_parameters, weight_decay=schedule.weight_decay, fused=True)
    history = checkpoint.restore_state(network, optimiser) if checkpoint else []
    if history:
        log(f"resuming after epoch {len(history)}")
    wrapped_network = context.wrap_ddp(network)
    validation_interval = math.ceil(schedule.epoch_count / MAX_VALIDATIONS)
    last_checkpoint_s = time.monotonic()
    last_log_s = -math.inf
    for epoch in range(len(history), schedule.epoch_count):
        remaining_epochs = schedule.epoch_count - 1 - epoch
        metrics = {"loss": _run_epoch(wrapped_network.train(), compute_loss, optimiser, schedule, epoch, context)}
        network.eval()
        if validate and remaining_epochs % validation_interval == 0:
            metrics |= validate()
        history.append(metrics)
        is_checkpoint_due = remaining_epochs == 0 or time.monotonic() > last_checkpoint_s + CHECKPOINT_INTERVAL_S
        if checkpoint and context.is_main_process and is_checkpoint_due:
            checkpoint.save_state(network, optimiser, history)
            last_checkpoint_s = time.monotonic()
        if remaining_epochs == 0 or time.monotonic() > last_log_s + LOG_INTERVAL_S:
            summary = ", ".join(f"{name.replace('_', ' ')} {value:.3f}" for name, value in metrics.items())
            log(f"epoch {epoch + 1} of {schedule.epoch_count}, {summary}")
            last_log_s = time.monotonic()
    _recalibrate_batch_norms(network.eval(), compute_loss, schedule)
    network.cpu().eval()
    return history


@torch.no_grad()
def _recalibrate_batch_norms(network: nn.Module, compute_loss: BatchLossFunction, schedule: TrainingSchedule) -> None:
    """Recompute the statistics for the final weights, which the running averages lag behind."""
    layers = [layer for layer in network.modules() if isinstance(layer, nn.BatchNorm2d | nn.SyncBatchNorm)]
    if not layers:
        return
    for layer in layers:
        layer.reset_running_stats()
        layer.train()
        layer.momentum = None  # selects a cumulative average
    rng = np.random.default_rng(schedule.seed)
    batches = np.resize(rng.permutation(schedule.example_count), (BATCH_NORM_CALIBRATION_BATCHES, schedule.batch_size))
    for batch in batches:
        compute_loss(network, batch, rng)


def _run_epoch(
    network: nn.Module,
    compute_loss: BatchLossFunction,
    optimiser: torch.optim.Optimizer,
    schedule: TrainingSchedule,
    epoch: int,
    context: DistributedContext,
) -> float:
    """Return the epoch's mean loss. The last batch is padded with examples from the first."""
    batch_size = max(schedule.batch_size, MIN_BATCH_SIZE_PER_PROCESS * context.world_size)
    indices = np.random.default_rng([schedule.seed, epoch]).permutation(schedule.example_count)
    batches = np.resize(indices, (math.ceil(len(indices) / batch_size), batch_size))
    rng = np.random.default_rng([schedule.seed, epoch, context.rank + 1])
    torch.manual_seed(rng.integers(1 << 62))
    losses = []
    for step, batch in enumerate(batches):
        progress = (epoch + (step + 0.5) / len(batches)) / schedule.epoch_count
        optimiser.param_groups[0]["lr"] = schedule.get_learning_rate(progress)
        loss = compute_loss(network, batch[context.rank :: context.world_size], rng)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        losses.append(loss.detach())
    mean_loss: float = torch.stack(losses).mean().item()
    if not math.isfinite(mean_loss):
        raise ModelError(f"Training diverged in epoch {epoch + 1}. Try another --seed.")
    return mean_loss
