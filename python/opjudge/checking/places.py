"""Where a kernel runs: in this process, or in a worker that may die."""

from __future__ import annotations

import importlib
import json
import os
import pickle
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import torch

from opjudge.checking.kernel import Kernel, KernelAdapter
from opjudge.checking.libopjudge import Context, library
from opjudge.checking.modules import Attributes
from opjudge.errors import CheckError
from opjudge.loader import serve
from opjudge.server import backend_table

_ONE_AT_A_TIME = threading.Lock()  # the guard on allocations is the whole process's
_START = "import sys; sys.path[:] = sys.argv[2:]; from opjudge.checking.places import work; work(sys.argv[1])"


@dataclass
class Opened:
    context: Context
    unshared: list[str] | None  # see Arguments.share_with
    has_cached: Callable[[], bool]  # whether a run has left tensors in the kernel's module


@dataclass
class Deferred:
    """A kernel that only a worker builds, since even that may crash or tamper with PyTorch."""

    build: Callable[[], Any]

    def __call__(self) -> Any:
        return self.build()


@cache
def _resident(device: torch.device, _process: int) -> tuple[Context, KernelAdapter]:
    adapter = KernelAdapter(device.type)
    context = Context(backend_table(adapter), device=device.index or 0)
    adapter.cancel = context.cancel
    return context, adapter


@contextmanager
def in_process(kernel: Kernel, device: torch.device) -> Iterator[Opened]:
    with _ONE_AT_A_TIME:
        context, adapter = _resident(device, os.getpid())
        attributes = Attributes(kernel.function)
        adapter.kernel, adapter.attributes = kernel, attributes
        try:
            yield Opened(
                context, kernel.arguments.share_with(kernel.function), lambda: bool(attributes.gained())
            )
        finally:
            attributes.close()
            adapter.attributes = Attributes(None)
            interruption, adapter.kernel, adapter.interruption = adapter.interruption, None, None
            if interruption:
                raise interruption from None


def _precisions() -> list[Any]:
    return [torch.backends.cuda.matmul, torch.backends.cudnn.conv]


def _dump(value: Any, path: Path) -> None:
    import cloudpickle

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, item: Any) -> Any:
            if type(item).__name__ == "JITFunction":  # Triton's holds locks and compiled code
                return importlib.import_module("triton").jit, (item.fn,)
            return super().reducer_override(item)

    try:
        with path.open("wb") as file:
            Pickler(file).dump(value)
    except (pickle.PicklingError, TypeError, AttributeError, RuntimeError) as error:
        raise CheckError(f"isolate=True must pickle the kernel and its arguments: {error}") from error


@contextmanager
def isolated(kernel: Kernel, device: torch.device, timeout: float) -> Iterator[Opened]:
    with tempfile.TemporaryDirectory(prefix="opjudge-") as name:
        folder = Path(name)
        _dump((kernel, device, [setting.fp32_precision for setting in _precisions()]), folder / "kernel")
        command = [sys.executable, "-c", _START, name, *map(os.path.abspath, sys.path)]
        with closing(Context(command=command, device=device.index or 0, timeout=timeout)) as context:
            unshared = json.loads((folder / "unshared").read_text(encoding="utf-8"))
            yield Opened(context, unshared, (folder / "cached").exists)


def work(name: str) -> None:
    def load() -> KernelAdapter:
        with (Path(name) / "kernel").open("rb") as file:
            kernel, device, precisions = pickle.load(file)
        for setting, precision in zip(_precisions(), precisions, strict=True):
            if setting.fp32_precision != precision:
                setting.fp32_precision = precision
        if isinstance(kernel.function, Deferred):
            kernel.function = kernel.function()
        unshared = kernel.arguments.share_with(kernel.function)
        (Path(name) / "unshared").write_text(json.dumps(unshared), encoding="utf-8")
        adapter = KernelAdapter(device.type)
        adapter.kernel, adapter.attributes = kernel, Attributes(kernel.function)
        adapter.on_cache = (Path(name) / "cached").touch
        return adapter

    sys.exit(serve(library(), load))
