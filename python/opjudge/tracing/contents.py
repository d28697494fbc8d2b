"""Which value of the trace each real tensor holds. It is kept by storage, which views share."""

from __future__ import annotations

from dataclasses import dataclass
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from opjudge.errors import Inexpressible, require
from opjudge.libraries.torch_library import DTYPES
from opjudge.tracing import graph
from opjudge.tracing.graph import Value
from opjudge.tracing.memory import Memory
from opjudge.tracing.views import Layout

NAMES = {dtype: name for name, dtype in DTYPES.items()}
# Each of these stands in a trace as one of ours that holds all its values.
_WIDENED = {torch.int16: "i32", torch.uint16: "i32", torch.uint32: "i64"}


def name_of(dtype: torch.dtype) -> str:
    if not (name := NAMES.get(dtype) or _WIDENED.get(dtype)):
        raise Inexpressible(f"there is no dtype for {dtype}")
    return name


def as_real(tensor: Tensor) -> Tensor:
    """A complex tensor stands in a trace as its pairs of parts."""
    require(tensor.layout == torch.strided and not tensor.is_nested, "a tensor is sparse or nested")
    require(not (tensor.is_conj() or tensor.is_neg()), "a tensor is conjugated")
    return torch.view_as_real(tensor) if tensor.is_complex() else tensor


def constant(tensor: Tensor) -> Value:
    narrow = tensor.is_floating_point() and tensor.dtype not in NAMES
    name = "f32" if narrow else name_of(tensor.dtype)
    return Value(tuple(tensor.shape), name, constant=tensor.detach().to(DTYPES[name]))


def _are_alike(a: torch.dtype, b: torch.dtype) -> bool:
    """Whether bitcast goes from either to the other."""
    return a.itemsize == b.itemsize and all(dtype in NAMES and dtype != torch.bool for dtype in (a, b))


@dataclass(slots=True)
class _Storage:
    memory: Memory
    dtype: torch.dtype
    hidden_write: bool = False  # it was changed where autograd did not see it


class Contents:
    def __init__(self) -> None:
        self._storages: WeakKeyDictionary[torch.UntypedStorage, _Storage] = WeakKeyDictionary()
        self._captured: dict[tuple[torch.UntypedStorage, Layout, torch.dtype], Value] = {}

    def _storage(self, tensor: Tensor) -> _Storage | None:
        return self._storages.get(tensor.untyped_storage()) if tensor.layout == torch.strided else None

    def owns(self, tensor: Tensor) -> bool:
        """Otherwise the reference captured it from outside, and it is a constant."""
        return self._storage(tensor) is not None

    def is_differentiable(self, tensor: Tensor) -> bool:
        return bool((storage := self._storage(tensor)) and storage.memory.differentiable)

    def has_hidden_write(self, tensor: Tensor) -> bool:
        return bool((storage := self._storage(tensor)) and storage.hidden_write)

    def changed(self, tensor: Tensor, value: Value) -> bool:
        """Whether the tensor's storage no longer holds the value that it was bound to."""
        return not (storage := self._storage(tensor)) or storage.memory.value is not value

    def bind(self, tensor: Tensor, value: Value) -> None:
        """For a tensor that has its storage to itself."""
        tensor = torch.view_as_real(tensor) if tensor.is_complex() else tensor
        self._storages[tensor.untyped_storage()] = _Storage(Memory(Layout.of(tensor), value), tensor.dtype)

    def read(self, tensor: Tensor) -> Value:
        tensor = as_real(tensor)
        layout = Layout.of(tensor)
        if not (storage := self._storage(tensor)):
            key = (tensor.untyped_storage(), layout, tensor.dtype)
            if key not in self._captured:
                self._captured[key] = constant(tensor)
            return self._captured[key]
        if storage.dtype == tensor.dtype:
            return storage.memory.read(layout)
        if _are_alike(storage.dtype, tensor.dtype):
            return graph.bitcast(storage.memory.read(layout), NAMES[tensor.dtype])
        value = storage.memory.value
        require(
            not value.floating and graph.is_exact(value),
            f"it reads the bits of {storage.dtype} as {tensor.dtype}",
        )
        graph.pin(value)
        return constant(tensor.clone())

    def write(self, tensor: Tensor, value: Value, *, hidden: bool = False) -> None:
        tensor = as_real(tensor)
        storage = self._storages[tensor.untyped_storage()]
        if storage.dtype != tensor.dtype:
            alike = _are_alike(storage.dtype, tensor.dtype)
            require(alike, f"it writes the bits of {storage.dtype} as {tensor.dtype}")
            value = graph.bitcast(graph.cast(value, NAMES[tensor.dtype]), NAMES[storage.dtype])
        storage.hidden_write |= hidden and storage.memory.differentiable
        storage.memory.write(Layout.of(tensor), graph.cast(value, storage.memory.dtype))
