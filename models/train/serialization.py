"""Storage of a float network's weights in a bundle as plain arrays, and loading of a trained grader."""

import numpy as np
import torch
from torch import nn

from models.bundle import ModelBundle, pack_arrays
from models.fit.grader_config import GraderConfig, TrainingRecipe
from models.grading.grader import Grader
from models.train.networks import GraderNetwork, build_body
from models.train.tensors import dequantize_to_tensor


def pack_weights(network: nn.Module) -> dict[str, bytes]:
    arrays = {f"weights/{name}": tensor.contiguous().numpy() for name, tensor in network.state_dict().items()}
    return pack_arrays(**arrays)


def load_weights(network: nn.Module, bundle: ModelBundle) -> None:
    network.load_state_dict(
        {name: torch.from_numpy(bundle.read_array(f"weights/{name}")) for name in network.state_dict()}
    )


def load_grader_network(bundle: ModelBundle) -> GraderNetwork:
    info = bundle.info
    recipe = TrainingRecipe(info.get("recipe", TrainingRecipe.DEFAULT))
    config = GraderConfig(
        info["architecture"], info["size_px"], info["width"], recipe=recipe
    )  # validates the stored values
    logit_count, output_count = bundle.read_array("weights/readout.weight").shape
    member_count = len(config.member_configs)
    if not output_count <= logit_count == member_count * len(info["labels"]):
        raise ValueError("the labels and the network do not match")
    body = build_body(config.architecture, output_count // member_count, config.width, recipe=recipe)
    network = GraderNetwork(body, output_count, logit_count)
    load_weights(network, bundle)
    network.eval()
    return network


def load_float_grader(bundle: ModelBundle) -> Grader:
    """Return a grader that runs a trained model in torch."""
    network = load_grader_network(bundle)

    def run_network(inputs: np.ndarray) -> np.ndarray:
        with torch.inference_mode():
            return np.asarray(network(dequantize_to_tensor(inputs)))

    return Grader.from_bundle(bundle, run_network)
