"""Conversion of a network with a (1, rows, columns, 3) input to an int8 or a float ONNX file."""

import copy
import tempfile
from collections import defaultdict
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import torch
from torch import nn

from models.backends.onnx import import_onnxruntime

# The oldest supported ONNX Runtime reads both versions.
OPSET_VERSION = 18
IR_VERSION = 9
INPUT_NAME = "pictures"
OUTPUT_NAME = "logits"


def convert_to_int8_onnx(float_model: onnx.ModelProto, calibration_inputs: np.ndarray) -> bytes:
    import_onnxruntime()
    from onnxruntime import quantization

    feeds = ({INPUT_NAME: sample[None]} for sample in calibration_inputs)
    with tempfile.TemporaryDirectory() as directory:
        float_path = Path(directory, "float.onnx")
        int8_path = Path(directory, "int8.onnx")
        onnx.save(float_model, float_path)
        quantization.quantize_static(
            float_path,
            int8_path,
            SimpleNamespace(get_next=lambda: next(feeds, None)),
            per_channel=True,
            activation_type=quantization.QuantType.QUInt8,  # signed activations miss the fast x86 kernels
            # As on LiteRT, the classifier stays in float.
            nodes_to_exclude=[node.name for node in float_model.graph.node if node.op_type == "Gemm"],
        )
        return serialize_onnx_model(onnx.load(int8_path))


def export_onnx_model(network: nn.Module, example_input: np.ndarray) -> onnx.ModelProto:
    program = torch.onnx.export(
        network,
        (torch.from_numpy(example_input),),
        input_names=[INPUT_NAME],
        output_names=[OUTPUT_NAME],
        opset_version=OPSET_VERSION,
        verbose=False,
    )
    return program.model_proto


def serialize_onnx_model(model: onnx.ModelProto) -> bytes:
    model = copy.deepcopy(model)
    _strip_metadata(model.graph)
    model.ir_version = IR_VERSION
    return bytes(model.SerializeToString())


def _strip_metadata(graph: onnx.GraphProto) -> None:
    """Shorten names and drop the exporter's annotations, which are large and hold the training machine's paths."""
    tensor_numbers = count()
    unchanged_names = {name: name for name in ("", INPUT_NAME, OUTPUT_NAME)}
    short_names = defaultdict(lambda: f"t{next(tensor_numbers)}", unchanged_names)
    graph.ClearField("value_info")
    for element in (graph, *graph.node, *graph.initializer, *graph.input, *graph.output):
        element.ClearField("metadata_props")
        element.ClearField("doc_string")
    for tensor in graph.initializer:
        tensor.name = short_names[tensor.name]
    for index, node in enumerate(graph.node):
        node.name = f"n{index}"
        node.input[:] = [short_names[name] for name in node.input]
        node.output[:] = [short_names[name] for name in node.output]
