"""Conversion of images to torch inputs, and the choice of compute precision."""

from contextlib import AbstractContextManager

import numpy as np
import torch
from torch import Tensor

from models.grading.grader import dequantize_input, quantize_input


def to_input_tensor(patches: np.ndarray) -> Tensor:
    """Convert (batch, rows, columns, 3) uint8 BGR patches to a (batch, 3, rows, columns) float tensor."""
    return dequantize_to_tensor(quantize_input(patches))


def dequantize_to_tensor(inputs: np.ndarray) -> Tensor:
    """Convert (batch, rows, columns, 3) int8 inputs to a (batch, 3, rows, columns) float tensor."""
    return torch.from_numpy(dequantize_input(inputs)).permute(0, 3, 1, 2)


def autocast_bfloat16(device: torch.device, enabled: bool = True) -> AbstractContextManager[None]:
    """Use bfloat16 only if `device` supports it natively. Emulation is several times slower than float32."""
    if device.type == "cuda":
        is_native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        is_native = torch.cpu.get_capabilities().get("avx512_bf16", False)
    context: AbstractContextManager[None] = torch.autocast(
        device.type, torch.bfloat16, enabled=enabled and bool(is_native)
    )
    return context
