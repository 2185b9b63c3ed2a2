"""Conversion of a torch network to the file format of an inference backend."""

import warnings
from typing import Any

import numpy as np
from torch import Tensor, nn

from models.bundle import ModelBundle
from models.evaluation.fingerprints import FINGERPRINTS_ARRAY
from models.grading.colour_head import BIASES_ARRAY, WEIGHTS_ARRAY
from models.grading.grader import dequantize_input, quantize_input
from models.grading.ood_detector import REFERENCE_POINTS_ARRAY, WHITENING_ARRAY
from models.stderr import suppress_stderr

RETAINED_ARRAYS = (WHITENING_ARRAY, REFERENCE_POINTS_ARRAY, FINGERPRINTS_ARRAY)
OPTIONAL_ARRAYS = (WEIGHTS_ARRAY, BIASES_ARRAY)


class ChannelsLast(nn.Module):
    """Accepts (batch, rows, columns, 3) inputs, the layout of both cameras and int8 kernels."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: Tensor) -> Tensor:
        return self.network(images.permute(0, 3, 1, 2))


class NetworkConverter:
    """Exports to ONNX at most once, because tracing takes most of a conversion's time."""

    def __init__(self, network: nn.Module, calibration_patches: np.ndarray) -> None:
        """`calibration_patches` is (count, rows, columns, 3) uint8 BGR. It also fixes the size of the input."""
        self._network = ChannelsLast(network).eval()
        self._calibration_inputs = dequantize_input(quantize_input(calibration_patches))
        self._onnx_model: Any = None

    def convert_network(self, backend: str) -> bytes:
        """Return the network's file for `backend`: int8 for "litert" and "onnx", and float for "onnx-float"."""
        with warnings.catch_warnings(), suppress_stderr():  # the converters log their internals
            warnings.simplefilter("ignore")
            if backend == "litert":
                from models.train.litert_conversion import convert_to_int8_litert

                return convert_to_int8_litert(self._network, self._calibration_inputs)
            from models.train.onnx_conversion import convert_to_int8_onnx, export_onnx_model, serialize_onnx_model

            if self._onnx_model is None:
                self._onnx_model = export_onnx_model(self._network, self._calibration_inputs[:1])
            if backend == "onnx-float":
                return serialize_onnx_model(self._onnx_model)
            return convert_to_int8_onnx(self._onnx_model, self._calibration_inputs)


def copy_retained_members(trained: ModelBundle) -> dict[str, bytes]:
    """Return the members of a trained model that its exported model also contains."""
    names = (*RETAINED_ARRAYS, *filter(trained.has_array, OPTIONAL_ARRAYS))
    return {f"{name}.npy": trained.members[f"{name}.npy"] for name in names}
