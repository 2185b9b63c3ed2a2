"""ONNX Runtime inference on the CPU, CUDA or TensorRT.

By default ONNX Runtime falls back to the CPU in four cases: the provider is not built in, its libraries do not load,
it lacks an operation, or a run fails. This module turns each of them into an error.
"""

import hashlib
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np

from models.errors import ModelError
from models.stderr import suppress_stderr

# TensorRT delegates the operations that it lacks to CUDA.
GPU_PROVIDERS = {
    "cuda": ("CUDAExecutionProvider",),
    "tensorrt": ("TensorrtExecutionProvider", "CUDAExecutionProvider"),
}
LOG_SEVERITY_FATAL = 4


def import_onnxruntime() -> Any:
    """Import ONNX Runtime with its telemetry disabled. It reads the setting once, on import."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    with suppress_stderr():
        import onnxruntime
    return onnxruntime


def validate_provider(backend: str) -> None:
    """Raise ModelError if `backend` needs a GPU provider that the installed ONNX Runtime was built without."""
    if backend not in GPU_PROVIDERS:
        return
    try:
        available_providers = import_onnxruntime().get_available_providers()
    except ImportError:
        available_providers = []
    for provider in GPU_PROVIDERS[backend]:
        if provider not in available_providers:
            raise ModelError(
                f"The {backend} backend needs ONNX Runtime's {provider}, which is missing. Replace onnxruntime with "
                "the onnxruntime-gpu that is built for this board's CUDA, or choose litert."
            )


def open_session(content: bytes, backend: str, threads: int) -> Callable[[np.ndarray], np.ndarray]:
    """Load an ONNX network, and return a function from its input tensor to its output tensor."""
    validate_provider(backend)
    runtime = import_onnxruntime()
    options = runtime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = LOG_SEVERITY_FATAL  # failures arrive as exceptions
    # Busy-waiting between inferences would take a core from the control process.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    # 20% slower, but without VNNI instructions the default x86 kernels saturate on full-range int8 weights.
    options.add_session_config_entry("session.x64quantprecision", "1")
    if backend in GPU_PROVIDERS:
        session = _create_gpu_session(runtime, content, options, backend)
    else:
        with _translate_runtime_errors():
            session = runtime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
    session.disable_fallback()
    input_name = session.get_inputs()[0].name

    def run_inference(inputs: np.ndarray) -> np.ndarray:
        with _translate_runtime_errors():
            return np.asarray(session.run(None, {input_name: inputs})[0])

    return run_inference


def _create_gpu_session(runtime: Any, content: bytes, options: Any, backend: str) -> Any:
    providers = GPU_PROVIDERS[backend]
    message = f"ONNX Runtime cannot run the grader on {backend}"
    hint = "Check that the CUDA, cuDNN and TensorRT versions that it was built for are installed, or choose litert"
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    provider_options = [_configure_engine_cache(content) if name.startswith("Tensorrt") else {} for name in providers]
    try:
        with redirect_stdout(sys.stderr), _translate_runtime_errors():
            session = runtime.InferenceSession(content, options, list(providers), provider_options, enable_fallback=0)
    except ValueError as error:
        cause = " ".join(str(error).split())[:300]
        raise ModelError(f"{message} ({cause}). {hint}.") from error
    for provider in providers:
        if provider not in session.get_providers():
            raise ModelError(f"{message}: it could not start {provider}. {hint}.")
    return session


def _configure_engine_cache(content: bytes) -> dict[str, str]:
    """Create the network's TensorRT engine cache directory, and return the provider options that enable it.

    Building an engine can take minutes, and a worker must restart in seconds. Each network has its own directory,
    because ONNX Runtime's engine names do not depend on the weights.
    """
    cache_root = os.environ.get("STATE_DIRECTORY") or os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    digest = hashlib.sha256(content).hexdigest()[:16]
    directory = Path(cache_root, "sprayline-tensorrt", f"{import_onnxruntime().__version__}-{digest}")
    directory.mkdir(parents=True, exist_ok=True)
    return {"trt_engine_cache_enable": "True", "trt_engine_cache_path": str(directory)}


@contextmanager
def _translate_runtime_errors() -> Iterator[None]:
    """Re-raise as ValueError. ONNX Runtime's errors share no base class below Exception."""
    try:
        yield
    except Exception as error:
        raise ValueError(str(error)) from error
