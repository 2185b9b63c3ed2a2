"""The speed baseline for the int8 backends: the same architecture in eager torch."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import torch

from models.grading.grader import apply_softmax
from models.train.networks import build_body
from models.train.tensors import to_input_tensor


@contextmanager
def use_single_thread() -> Iterator[None]:
    """Limit torch to one thread within the block."""
    thread_count = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(thread_count)


def build_eager_grader(
    architecture: str, class_count: int, width: float, channels_last: bool
) -> Callable[[np.ndarray], np.ndarray]:
    """Return a function from a patch to its probabilities, for timing only.

    Its weights are untrained, because an exported grader contains no torch weights.
    """
    network = build_body(architecture, class_count, width).eval()
    memory_format = torch.channels_last if channels_last else torch.contiguous_format
    for parameter in network.parameters():
        if parameter.ndim == 4:
            parameter.data = parameter.data.contiguous(memory_format=memory_format)

    def predict_probabilities(patch: np.ndarray) -> np.ndarray:
        with torch.inference_mode():
            inputs = to_input_tensor(patch[None]).contiguous(memory_format=memory_format)
            return apply_softmax(network(inputs).numpy()[0])

    return predict_probabilities
