"""Time graders on each int8 backend and on baseline runtimes, from uint8 patch to probabilities, on one thread."""

import os
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import redirect_stdout
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, cast

import numpy as np
from typing_extensions import NotRequired, TypedDict

from models.bundle import open_bundle
from models.grading.grader import KIND, NETWORK_MEMBERS, Network, dequantize_input, load_grader

DEFAULT_ROUND_COUNT = 300
WARM_UP_ROUND_COUNT = 10
LEGACY_ARCHITECTURE_NAME = "shufflenet_v2_se_5x5"  # the name of shufflenet-se in the graders of release 0.1

InferenceCall = Callable[[], object]


class GraderComparison(TypedDict):
    """The keys up to `accuracy` are copied from the model file. The others are measured."""

    architecture: str
    width: float
    size_px: int
    float_bytes: int
    agreement: dict[str, float]
    held_out_inputs: NotRequired[int]
    accuracy: NotRequired[dict[str, float]]
    network_bytes: dict[str, int]
    file_bytes: int
    median_ms: dict[str, float]
    speed_up: dict[str, float]  # of each int8 runtime over eager torch; empty without torch


def compare_grader_runtimes(path: Path, round_count: int = DEFAULT_ROUND_COUNT) -> GraderComparison:
    """Time one grader on every runtime that is installed."""
    int8_calls = _build_int8_calls(path)
    with open_bundle(path, KIND) as bundle:
        info = bundle.info
        patch = bundle.read_array("test_patches")[0]
        metadata = {key: info[key] for key in ("architecture", "width", "size_px", "float_bytes")} | info["scores"]
        network_bytes = {backend: len(bundle.members[name]) for backend, name in NETWORK_MEMBERS.items()}
    if find_spec("torch"):
        from models.train.baseline import use_single_thread

        with use_single_thread():
            medians_ms = _measure_median_cpu_ms(int8_calls | _build_torch_calls(info, patch), round_count)
        speed_ups = {name: medians_ms["torch"] / medians_ms[name] for name in int8_calls}
    else:
        medians_ms = _measure_median_cpu_ms(int8_calls, round_count)
        speed_ups = {}
    measurements = {
        "network_bytes": network_bytes,
        "file_bytes": path.stat().st_size,
        "median_ms": medians_ms,
        "speed_up": speed_ups,
    }
    return cast(GraderComparison, metadata | measurements)


def compare_grader_files(paths: Sequence[Path], round_count: int) -> dict[str, float]:
    """Return the median milliseconds of each model on each int8 runtime, keyed "PATH: RUNTIME".

    "PATH: litert, judge" is a complete prediction, which includes the out-of-distribution test.
    """
    calls: dict[str, InferenceCall] = {}
    for path in paths:
        calls |= {f"{path}: {runtime}": call for runtime, call in _build_int8_calls(path).items()}
        with open_bundle(path, KIND) as bundle:
            calls[f"{path}: litert, judge"] = partial(
                load_grader(path).predict_label, bundle.read_array("test_patches")[0]
            )
    return _measure_median_cpu_ms(calls, round_count)


def _build_int8_calls(path: Path) -> dict[str, InferenceCall]:
    graders = {"litert": load_grader(path)}
    if find_spec("onnxruntime"):
        graders["onnx"] = load_grader(path, "onnx")
    with open_bundle(path, KIND) as bundle:
        patch = bundle.read_array("test_patches")[0]
        if find_spec("openvino"):
            network = _load_openvino_network(bundle.members[NETWORK_MEMBERS["onnx"]])
            graders["openvino"] = replace(graders["litert"], network=network)
    return {runtime: partial(grader.predict_probabilities, patch) for runtime, grader in graders.items()}


def _build_torch_calls(info: Mapping[str, Any], patch: np.ndarray) -> dict[str, InferenceCall]:
    """Build the float network that a grader's `info` describes, in both memory formats."""
    from models.train.baseline import build_eager_grader

    architecture = info["architecture"].replace(LEGACY_ARCHITECTURE_NAME, "shufflenet-se")
    return {
        name: partial(build_eager_grader(architecture, len(info["labels"]), info["width"], channels_last), patch)
        for name, channels_last in (("torch", False), ("torch_channels_last", True))
    }


def _load_openvino_network(onnx_model: bytes) -> Network:
    """OpenVINO is a baseline, not a backend. It runs the int8 ONNX network with its own kernels."""
    os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
    with redirect_stdout(sys.stderr):
        import openvino

    core = openvino.Core()
    settings = {"INFERENCE_NUM_THREADS": 1, "PERFORMANCE_HINT": "LATENCY"}
    request = core.compile_model(core.read_model(onnx_model), "CPU", settings).create_infer_request()
    return lambda inputs: np.asarray(request.infer(dequantize_input(inputs), share_inputs=True)[0])


def _measure_median_cpu_ms(calls: Mapping[str, InferenceCall], round_count: int) -> dict[str, float]:
    """Interleaving gives every call the same background load, and cold caches as in flight."""
    times_s: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(WARM_UP_ROUND_COUNT + round_count):
        for name, call in calls.items():
            started_s = time.process_time()
            call()
            times_s[name].append(time.process_time() - started_s)
    return {name: 1e3 * float(np.median(samples_s[WARM_UP_ROUND_COUNT:])) for name, samples_s in times_s.items()}
