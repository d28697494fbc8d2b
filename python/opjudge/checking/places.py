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

from opjudge.checking.libopjudge import Context, library
from opjudge.checking.subject import Subject, SubjectAdapter
from opjudge.errors import CheckError
from opjudge.loader import serve
from opjudge.server import backend_table

# A context, and the inputs that its kernel does not share: see Arguments.share_with.
Place = tuple[Context, list[str] | None]

_ONE_AT_A_TIME = threading.Lock()  # the guard on allocations is the whole process's
_START = "import sys; sys.path[:] = sys.argv[2:]; from opjudge.checking.places import work; work(sys.argv[1])"


@dataclass
class Deferred:
    """A kernel that only a worker builds, since even that may crash or tamper with PyTorch."""

    build: Callable[[], Any]

    def __call__(self) -> Any:
        return self.build()


@cache
def _resident(device: torch.device, _process: int) -> tuple[Context, SubjectAdapter]:
    adapter = SubjectAdapter(device.type)
    context = Context(backend_table(adapter), device=device.index or 0)
    adapter.cancel = context.cancel
    return context, adapter


@contextmanager
def in_process(subject: Subject, device: torch.device) -> Iterator[Place]:
    with _ONE_AT_A_TIME:
        context, adapter = _resident(device, os.getpid())
        adapter.subject = subject
        try:
            yield context, subject.arguments.share_with(subject.kernel)
        finally:
            interruption, adapter.subject, adapter.interruption = adapter.interruption, None, None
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
def isolated(subject: Subject, device: torch.device, timeout: float) -> Iterator[Place]:
    with tempfile.TemporaryDirectory(prefix="opjudge-") as name:
        folder = Path(name)
        _dump((subject, device, [setting.fp32_precision for setting in _precisions()]), folder / "subject")
        command = [sys.executable, "-c", _START, name, *map(os.path.abspath, sys.path)]
        with closing(Context(command=command, device=device.index or 0, timeout=timeout)) as context:
            yield context, json.loads((folder / "unshared").read_text(encoding="utf-8"))


def work(name: str) -> None:
    def load() -> SubjectAdapter:
        with (Path(name) / "subject").open("rb") as file:
            subject, device, precisions = pickle.load(file)
        for setting, precision in zip(_precisions(), precisions, strict=True):
            if setting.fp32_precision != precision:
                setting.fp32_precision = precision
        if isinstance(subject.kernel, Deferred):
            subject.kernel = subject.kernel()
        unshared = subject.arguments.share_with(subject.kernel)
        (Path(name) / "unshared").write_text(json.dumps(unshared), encoding="utf-8")
        adapter = SubjectAdapter(device.type)
        adapter.subject = subject
        return adapter

    sys.exit(serve(library(), load))
