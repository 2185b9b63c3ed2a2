"""A training run's state between epochs, stored as safetensors, which holds only arrays and text."""

import json
import os
import tempfile
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor, nn

from models.evaluation.history import TrainingHistory

FORMAT_VERSION = "1"
NETWORK_PREFIX = "network"  # an optimiser tensor's prefix is the index of its parameter


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    run_digest: str  # a hash of the images and settings, so that another run's state is never restored

    def save_state(self, network: nn.Module, optimiser: torch.optim.Optimizer, history: TrainingHistory) -> None:
        """Replace the file atomically, so that an interruption leaves the previous checkpoint."""
        tensors = {f"{NETWORK_PREFIX}/{name}": tensor for name, tensor in network.state_dict().items()}
        for index, state in optimiser.state_dict()["state"].items():
            tensors |= {f"{index}/{name}": tensor for name, tensor in state.items()}
        metadata = {"version": FORMAT_VERSION, "run": self.run_digest, "history": json.dumps(history)}
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".sprayline-", dir=self.path.parent) as staging_directory:
            temporary_path = Path(staging_directory, self.path.name)
            save_file({name: tensor.cpu().contiguous() for name, tensor in tensors.items()}, temporary_path, metadata)
            with temporary_path.open("rb") as file:
                os.fsync(file.fileno())
            temporary_path.replace(self.path)

    def restore_state(self, network: nn.Module, optimiser: torch.optim.Optimizer) -> TrainingHistory:
        """Load the state and return its history. Without a valid checkpoint, change nothing and return []."""
        states: dict[str, dict[str, Tensor]] = {}
        try:
            with safe_open(self.path, "pt") as file:
                metadata = file.metadata() or {}
                if metadata.get("version") != FORMAT_VERSION or metadata.get("run") != self.run_digest:
                    return []
                for key in file.keys():  # noqa: SIM118
                    prefix, name = key.split("/")
                    states.setdefault(prefix, {})[name] = file.get_tensor(key)
        except (FileNotFoundError, SafetensorError):
            return []
        network_state = states.pop(NETWORK_PREFIX)
        if _get_shapes(network_state) != _get_shapes(network.state_dict()):  # written by another release
            return []
        network.load_state_dict(network_state)
        optimiser_state = {int(index): state for index, state in states.items()}
        optimiser.load_state_dict(optimiser.state_dict() | {"state": optimiser_state})
        for parameter, state in optimiser.state.items():
            for name, tensor in state.items():
                if tensor.ndim:  # the fused optimiser assumes that the state has its parameter's memory layout
                    state[name] = torch.empty_like(parameter).copy_(tensor)
        return list(json.loads(metadata["history"]))


def _get_shapes(state: dict[str, Tensor]) -> dict[str, tuple[int, ...]]:
    return {name: tuple(tensor.shape) for name, tensor in state.items()}
