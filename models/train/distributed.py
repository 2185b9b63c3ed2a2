"""Selection of the training device, and data-parallel training with one process per device under torchrun."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import distributed, nn

from models.errors import ModelError
from models.fit.grader_config import TrainingDevice


@dataclass(frozen=True)
class DistributedContext:
    device: torch.device
    rank: int = 0
    world_size: int = 1

    @property
    def is_main_process(self) -> bool:
        """True in the one process that logs and writes files."""
        return self.rank == 0

    def wrap_ddp(self, network: nn.Module) -> nn.Module:
        """Return a wrapper of `network` that averages its gradients over the processes."""
        if self.world_size == 1:
            return network
        if self.device.type == "cuda":
            network = nn.SyncBatchNorm.convert_sync_batchnorm(network)
        return nn.parallel.DistributedDataParallel(network)


@contextmanager
def init_distributed(requested_device: TrainingDevice) -> Iterator[DistributedContext]:
    """Select this process's device and, under torchrun, join the process group for the duration of the block."""
    if requested_device == TrainingDevice.CUDA and not torch.cuda.is_available():
        raise ModelError("torch finds no CUDA device. Pass --device cpu, or install a CUDA build of torch.")
    use_cuda = requested_device != TrainingDevice.CPU and torch.cuda.is_available()
    if use_cuda:
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
        torch.cuda.set_device(device)
    else:
        device = torch.device("cpu")
    if not distributed.is_torchelastic_launched():
        yield DistributedContext(device)
        return
    distributed.init_process_group("nccl" if use_cuda else "gloo")
    try:
        yield DistributedContext(device, distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()
