"""Selection of ONNX Runtime providers and of a backend for flight. The GPU providers are faked."""

import os
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from edge.common.errors import InputError
from edge.perception.pipeline import load_perception
from edge.preflight.computer import check_timing
from edge.runtime.post_fork_loader import prepare_for_fork
from models.backends.onnx import import_onnxruntime
from models.bundle import open_bundle
from models.errors import ModelError
from models.grading.grader import FLOAT_MEMBER, load_grader
from sim.assets import SHIPPED_GRADER
from sim.benchmarks.backends import compare_backends, recommend_setting
from sim.demo import DEMO_RIG
from tests.support.cli import assert_cli_error
from tests.support.paths import STORED
from tests.support.training import write_modified_model

CUDA = "CUDAExecutionProvider"
TENSORRT = "TensorrtExecutionProvider"
CPU = "CPUExecutionProvider"
SPRAY_MODEL = STORED / "field-v1.model"


@pytest.fixture(scope="module")
def grader_path(tmp_path_factory):
    """The shipped grader with its int8 network as the float one, which only the training environment can export."""
    with open_bundle(SHIPPED_GRADER) as bundle:
        float_members = {
            FLOAT_MEMBER: bundle.members["network.onnx"],
            "test_probabilities_float.npy": bundle.members["test_probabilities_onnx.npy"],
        }
    return write_modified_model(SHIPPED_GRADER, tmp_path_factory.mktemp("grader"), members=float_members)


@pytest.fixture
def gpu_runtime(monkeypatch, tmp_path):
    """The real runtime, listing providers that it cannot start, as a GPU build does when CUDA is missing."""
    runtime = import_onnxruntime()
    monkeypatch.setenv("STATE_DIRECTORY", str(tmp_path))
    monkeypatch.setattr(runtime, "get_available_providers", lambda: [TENSORRT, CUDA, CPU])
    return runtime


@pytest.fixture
def fake_gpu(gpu_runtime, monkeypatch):
    """Sessions run on the CPU, but report each requested provider that is in `working_providers`."""
    session_class = gpu_runtime.InferenceSession
    fake = SimpleNamespace(working_providers={TENSORRT, CUDA}, calls=[], sessions=[])

    def create_session(content, options, providers, provider_options=None, **_):
        session = session_class(content, providers=[CPU])
        session.get_providers = lambda: [*(name for name in providers if name in fake.working_providers), CPU]
        fake.calls.append((options, providers, provider_options))
        fake.sessions.append(session)
        return session

    monkeypatch.setattr(gpu_runtime, "InferenceSession", create_session)
    return fake


@pytest.mark.parametrize(("backend", "provider"), [("cuda", CUDA), ("tensorrt", TENSORRT)])
def test_every_loader_rejects_missing_provider(grader_path, backend, provider):
    for load in (
        partial(load_grader, grader_path, backend),
        partial(compare_backends, grader_path, [backend]),
        partial(load_perception, SPRAY_MODEL, None, backend),
    ):
        with pytest.raises(ModelError, match=f"{provider}, which is missing.*onnxruntime-gpu"):
            load()


def test_fly_rejects_missing_provider_before_connecting(grader_path, rendered_flight):
    arguments = ("--config", rendered_flight.rig_path, "--model", SPRAY_MODEL, "--grader", grader_path)
    assert CUDA in assert_cli_error("fly", *arguments, "--backend", "cuda")


@pytest.mark.filterwarnings("ignore:Specified provider")
@pytest.mark.parametrize("backend", ["cuda", "tensorrt"])
def test_real_runtime_does_not_fall_back_to_cpu(gpu_runtime, grader_path, backend, capfd):
    with pytest.raises(ModelError, match=f"cannot run the grader on {backend}"):
        load_grader(grader_path, backend)
    assert not capfd.readouterr().out


def test_loader_rejects_fallback_from_tensorrt_to_cuda(fake_gpu, grader_path):
    fake_gpu.working_providers.remove(TENSORRT)
    with pytest.raises(ModelError, match=f"could not start {TENSORRT}"):
        load_grader(grader_path, "tensorrt")


def test_tensorrt_session_disables_fallback_and_caches_engine(fake_gpu, grader_path, tmp_path):
    load_grader(grader_path, "tensorrt")
    ((options, providers, provider_options),) = fake_gpu.calls
    assert providers == [TENSORRT, CUDA]
    assert options.get_session_config_entry("session.disable_cpu_ep_fallback") == "1"
    assert [Path(provider_options[0]["trt_engine_cache_path"])] == list(tmp_path.glob("*/*"))
    assert not fake_gpu.sessions[0]._enable_fallback


def test_benchmark_times_available_backends_and_lists_unavailable_ones(fake_gpu, grader_path):
    fake_gpu.working_providers.remove(TENSORRT)
    result = compare_backends(grader_path, requested_thread_counts=[2, 1], round_count=1)
    assert [(row["backend"], row["numbers"], row["threads"]) for row in result["settings"]] == [
        *((backend, "int8", threads) for backend in ("litert", "onnx") for threads in (1, 2)),
        *(("onnx-float", "float", threads) for threads in (1, 2)),
        ("cuda", "float", 1),
    ]
    assert all(0 < row["p50_ms"] <= row["worst_ms"] for row in result["settings"])
    assert list(result["unavailable"]) == ["tensorrt"]


def test_float_backend_rejects_grader_without_float_network():
    with pytest.raises(ModelError, match=r"only int8\. Export the trained grader again"):
        load_grader(STORED / "grader-v1.model", "onnx-float")


@pytest.mark.parametrize(
    ("latencies_ms", "core_count", "expected_options"),
    [
        ({("litert", 1): 0.4, ("litert", 2): 0.2, ("cuda", 1): 0.1}, 4, "--backend litert --threads 1"),
        ({("litert", 1): 20, ("litert", 2): 11, ("litert", 4): 6, ("onnx", 2): 10}, 4, "--backend litert --threads 2"),
        ({("litert", 1): 20, ("litert", 2): 11, ("onnx", 1): 15}, 2, "--backend onnx --threads 1"),
        ({("litert", 1): 20, ("litert", 4): 6, ("cuda", 1): 2}, 6, "--backend cuda --threads 1"),
        ({("litert", 4): 6}, 1, "--backend litert --threads 4"),
    ],
)
def test_recommendation_is_simplest_fast_setting_with_spare_core(latencies_ms, core_count, expected_options):
    rows = [
        {"backend": backend, "threads": threads, "p50_ms": latency_ms}
        for (backend, threads), latency_ms in latencies_ms.items()
    ]
    assert recommend_setting(rows, core_count)["options"] == expected_options


@pytest.mark.parametrize(("duration_s", "expected_status"), [(0.01, "PASS"), (0.04, "FAIL")])
def test_timing_check_passes_only_within_frame_period(monkeypatch, duration_s, expected_status):
    monkeypatch.setattr("edge.preflight.computer.measure_perception_time_s", lambda *_: duration_s)
    timing, _ = check_timing(DEMO_RIG, load_perception(SPRAY_MODEL, None, "litert"), 0.03)
    assert (timing.subject, timing.status) == ("timing", expected_status)


def test_multithreaded_grader_is_loaded_only_after_fork(tmp_path):
    path = tmp_path / "grader.model"
    path.write_bytes(SHIPPED_GRADER.read_bytes())
    load_calls = []

    def load_and_record(backend, threads):
        load_calls.append((backend, threads))
        return load_perception(SPRAY_MODEL, path, backend, threads)

    perception, load_after_fork = prepare_for_fork(load_and_record, "litert", 2, bool)
    assert load_calls == [("litert", 1)]
    assert perception.provenance["grader"]["threads"] == 2
    size_px = perception.grader.size_px
    assert load_after_fork().grader.predict_probabilities(
        np.zeros((size_px, size_px, 3), np.uint8)
    ).sum() == pytest.approx(1)
    path.write_bytes((STORED / "grader-v1.model").read_bytes())
    with pytest.raises(InputError, match="has changed"):
        load_after_fork()


def test_crashing_backend_is_rejected_at_startup():
    with pytest.raises(ModelError, match="crashed"):
        prepare_for_fork(lambda backend, _: os._exit(1) if backend == "cuda" else SimpleNamespace(), "cuda", 1, bool)
