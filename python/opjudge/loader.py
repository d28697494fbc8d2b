"""Finds the adapter that a backend's name stands for, and serves opjudge with it."""

from __future__ import annotations

import ctypes
import importlib
import os
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

from opjudge.adapter import Adapter
from opjudge.call import Failure
from opjudge.fork_server import fork_workers
from opjudge.kernels import load_kernels
from opjudge.preloading import asked_for, preload
from opjudge.server import backend_table, explain

_PROTOCOL_DESCRIPTORS = (3, 4)

# The devices of each framework, under the names that it gives them.
_FRAMEWORKS = {
    "torch": ("cpu", "cuda", "DEVICE", "compile"),
    "paddle": ("cpu", "gpu"),
    "onnxruntime": ("cpu", "cuda"),
}
# A child cannot use CUDA once its parent has, and any other import may have.
_SURVIVE_A_FORK = ("torch:cpu", "torch:cuda", "paddle:cpu", "onnxruntime:cpu")


def missing_module(error: ModuleNotFoundError) -> str:
    return (
        f"the interpreter {sys.executable} has no module {error.name}; "
        "install it there, or name another interpreter in OPJUDGE_PYTHON"
    )


def _adapter_module(framework: str) -> ModuleType:
    return importlib.import_module(f"opjudge.frameworks.{framework}_adapter")


def _torch_adapter(device: str) -> Any:
    if device.partition(":")[0] != "compile":
        return _adapter_module("torch").FrameworkAdapter(device)
    from opjudge.frameworks.torch_compile import FrameworkAdapter

    return FrameworkAdapter(device.partition(":")[2] or "cpu")


def _named(adapter: Adapter, name: str) -> Adapter:
    adapter.name = name
    return adapter


def _load(spec: str) -> Adapter:
    preload(asked_for())
    if spec.endswith(".py"):
        return load_kernels(Path(spec))
    framework, _, device = spec.partition(":")
    if framework == "torch" and device:
        return _named(_torch_adapter(device), spec)
    if device not in _FRAMEWORKS.get(framework, ()):
        names = ", ".join(f"{name}:{d}" for name, devices in _FRAMEWORKS.items() for d in devices)
        raise Failure(f"there is no backend {spec}; the frameworks are {names}")
    return _named(_adapter_module(framework).FrameworkAdapter("cpu" if device == "cpu" else "cuda"), spec)


def main(library_path: str, spec: str, role: str = "worker") -> int:
    library = ctypes.CDLL(library_path)
    if role == "fork_server":
        if spec not in _SURVIVE_A_FORK:
            return 0
        _adapter_module(spec.partition(":")[0])
        library.oj_worker_read_symbols()
        fork_workers()
    return serve(library, partial(_load, spec))


def serve(library: ctypes.CDLL, load: Callable[[], Adapter]) -> int:
    # A compiler that a kernel starts must not keep the protocol open after this process has died.
    for descriptor in _PROTOCOL_DESCRIPTORS:
        os.set_inheritable(descriptor, False)
    try:
        table = backend_table(load())
    except BaseException as error:
        reason = missing_module(error) if isinstance(error, ModuleNotFoundError) else explain(error)
        return int(library.oj_worker_refuse(reason.encode(errors="replace")))
    return int(library.oj_worker_serve(ctypes.byref(table)))
