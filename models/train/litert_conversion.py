"""Conversion of a network with a (1, rows, columns, 3) input to an int8 LiteRT file."""

import io
from contextlib import redirect_stderr
from typing import Any

import litert_torch
import numpy as np
import torch
from ai_edge_litert.tools import flatbuffer_utils
from ai_edge_quantizer import calibrator, quantizer, recipe
from ai_edge_quantizer.utils import qsv_utils
from torch import nn

from models.grading.grader import dequantize_input

# Logits rounded to 256 levels would tie on borderline inputs, so the classifier stays in float.
FLOAT_OPERATIONS = ("OUTPUT", "FULLY_CONNECTED")
COPYING_OPERATIONS = ("SLICE", "CONCATENATION")

TensorRanges = dict[str, dict[str, np.ndarray]]  # "min" and "max" by tensor name


def convert_to_int8_litert(network: nn.Module, calibration_inputs: np.ndarray) -> bytes:
    litert_torch.config.show_progress = False
    float_content = litert_torch.convert(network, (torch.from_numpy(calibration_inputs[:1]),)).model_content()
    model_quantizer = quantizer.Quantizer(bytearray(float_content), recipe.static_wi8_ai8())
    for operation in FLOAT_OPERATIONS:
        model_quantizer.update_quantization_recipe(".*", operation, algorithm_key="no_quantize")
    ranges = _measure_ranges(float_content, calibration_inputs)
    float_model = flatbuffer_utils.read_model_from_bytearray(float_content)
    _pin_input_range(float_model, ranges)
    _unify_ranges_across_copies(float_model, ranges)
    result = model_quantizer.quantize(ranges, enable_progress_bar=False, enable_progress_report=False)
    int8_model = flatbuffer_utils.read_model_from_bytearray(result.quantized_model)
    flatbuffer_utils.strip_strings(int8_model)  # tensor names are over 10% of the file
    return bytes(flatbuffer_utils.convert_object_to_bytearray(int8_model))


def _measure_ranges(content: bytes, inputs: np.ndarray) -> TensorRanges:
    """Measure each tensor's true extremes. The default, a moving average of them, clips the largest activations."""
    interpreter = calibrator.CalibrationInterpreter(
        content, calibrator.CalibrationMode.CALIBRATION_PRESERVE_ALL_TENSORS, qsv_utils.min_max_update
    )
    run_signature = interpreter.get_signature_runner()
    with redirect_stderr(io.StringIO()):  # it draws a progress bar for every input
        for sample in inputs:
            run_signature(args_0=sample[None])
    return dict(interpreter.get_calibration_results())


def _pin_input_range(model: Any, ranges: TensorRanges) -> None:
    """Set the range at which the network's int8 input equals `quantize_input`'s output, so flight needs no floats."""
    graph = model.subgraphs[0]
    minimum, maximum = dequantize_input(np.array([-128, 127], np.int8))
    _set_range(ranges, graph.tensors[graph.inputs[0]].name.decode(), minimum, maximum)


def _unify_ranges_across_copies(model: Any, ranges: TensorRanges) -> None:
    """Give one scale to tensors that are linked by slicing or concatenation, to avoid requantizing each slice."""
    graph = model.subgraphs[0]
    groups: list[set[str]] = []
    for operator in graph.operators:
        operation = flatbuffer_utils.opcode_to_name(model, operator.opcodeIndex)
        if operation in COPYING_OPERATIONS:
            data_inputs = operator.inputs[:1] if operation == "SLICE" else operator.inputs
            names = {graph.tensors[index].name.decode() for index in (*data_inputs, *operator.outputs)}
            overlapping_groups = [group for group in groups if group & names]
            groups = [group for group in groups if not group & names]
            groups.append(names.union(*overlapping_groups))
    for group in groups:
        minimum = min(ranges[name]["min"].min() for name in group)
        maximum = max(ranges[name]["max"].max() for name in group)
        for name in group:
            _set_range(ranges, name, minimum, maximum)


def _set_range(ranges: TensorRanges, name: str, minimum: float, maximum: float) -> None:
    ranges[name] = {
        "min": np.full_like(ranges[name]["min"], minimum),
        "max": np.full_like(ranges[name]["max"], maximum),
    }
