"""What must hold on machines with several GPUs, older ones, or CUDA's debugging switches."""

import ctypes
import importlib

import pytest

from driver import ROOT

pytestmark = pytest.mark.once


@pytest.fixture
def module(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "python")
    return lambda name: importlib.import_module(f"opjudge.{name}")


def matmul(module, dtype, device_id):
    calls = module("call")
    tensor = calls.Tensor(dtype, (2, 2), (2, 1), 4096, device_id)
    return calls.Call("matmul", False, {"a": tensor, "b": tensor}, {}, {"y": tensor}, {}, {}, 0)


def test_dlpack_gets_the_workers_device(module):
    abi, shape = module("abi"), (ctypes.c_int64 * 1)(1)
    given = abi.DLTensor(4096, abi.DEVICES["cuda"], 3, 1, *abi.DTYPES["f32"], 1, shape, shape)
    capsule = module("libraries").dlpack_capsule(module("call")._read_tensor(ctypes.pointer(given)), "cuda")
    open_capsule = ctypes.PYFUNCTYPE(ctypes.POINTER(abi.DLTensor), ctypes.py_object, ctypes.c_char_p)
    assert open_capsule(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")[0].device_id == 3


@pytest.mark.framework("onnxruntime", "onnx")
def test_onnx_runtime_on_a_gpu_gets_its_device_and_declares_half_sums(module, monkeypatch):
    adapter, asked = module("frameworks.onnxruntime_adapter"), []
    monkeypatch.setattr(adapter.onnxruntime, "InferenceSession", lambda *given, **_: asked.append(given[2]))
    monkeypatch.setattr(module("frameworks.gpu"), "_capability", lambda _: 7)
    backend = adapter.FrameworkAdapter("cuda")
    assert "half_partial_sums" in backend.supports(matmul(module, "f16", 3)).arithmetic
    assert "half_partial_sums" not in backend.supports(matmul(module, "f32", 3)).arithmetic
    assert asked == [[("CUDAExecutionProvider", {"device_id": 3})]] * 2
    with pytest.raises(module("call").Declined, match="bf16 needs a GPU of compute capability 8"):
        backend.supports(matmul(module, "bf16", 3))


def test_a_worker_does_not_inherit_blocking_launches(opjudge, write_case, tmp_path):
    source = "import os, opjudge\nassert 'CUDA_LAUNCH_BLOCKING' not in os.environ\n"
    (tmp_path / "k.py").write_text(
        source + "backend = opjudge.Kernels(forward={'relu': lambda x: x * (x > 0)})"
    )
    case = write_case({"op": "relu", "inputs": {"x": {"shape": [3]}}})
    assert opjudge.run(case, "--backend", "k.py", env={"CUDA_LAUNCH_BLOCKING": "1"}).status == 0


@pytest.mark.gpu
def test_blocking_launches_in_process_skip_the_stream_probe_openly(opjudge, write_case):
    words = [write_case({"op": "relu", "inputs": {"x": {"shape": [3]}}}), "--backend", "cuda/default"]
    blocking = {"CUDA_LAUNCH_BLOCKING": "1"}
    assert "stream" in opjudge.run(*words, env=blocking).check["probes"]
    check = opjudge.run(*words, "--in-process", env=blocking).check
    assert "stream" not in check["probes"]
    assert "CUDA_LAUNCH_BLOCKING" in str(check["skipped"])
