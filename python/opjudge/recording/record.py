"""One call, in the terms of a case file."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from opjudge import abi

Array = NDArray[Any]


class Inexpressible(Exception):
    """A call of a known operator that no case can describe. The message is the reason."""


def require(condition: object, reason: str) -> None:
    if not condition:
        raise Inexpressible(reason)


@dataclass(frozen=True)
class Value:
    """A tensor. Without an array, the case leaves its values to the operator's default fill."""

    dtype: str
    shape: tuple[int, ...]
    array: Array | None = None  # bf16 is widened to f32
    strides: tuple[int, ...] | None = None  # None where it is contiguous
    resolution: float = 0
    fill: dict[str, Any] | None = None  # without an array, in place of the default

    @property
    def rank(self) -> int:
        return len(self.shape)

    def rearranged(self, function: Callable[[Array], Array]) -> Value:
        """After a transpose, a reshape or the like, whether or not the values are known."""
        if self.array is None:
            return replace(self, shape=function(np.broadcast_to(False, self.shape)).shape)
        array = function(self.array)
        return replace(self, shape=array.shape, array=array)

    def reshaped(self, *shape: int) -> Value:
        return self.rearranged(lambda array: array.reshape(shape))


@dataclass
class Record:
    op: str
    inputs: dict[str, Value]
    attrs: dict[str, Any] = field(default_factory=dict)
    results: dict[str, Value] = field(default_factory=dict)
    grads: list[str] | None = None  # default: all
    backend: str = ""  # the one that runs such a call in its framework
    observer: str = ""  # the label of `results`
    arithmetic: Collection[str] = ()
    note: str = ""
    operators: list[dict[str, Any]] = field(default_factory=list)  # the definitions that `op` needs
    opset: int = 0  # of the ONNX model that it came from

    def __post_init__(self) -> None:
        self.attrs = {name: value for name, value in self.attrs.items() if value is not None}

    @property
    def dtype(self) -> str:
        tensors = [*self.inputs.values(), *self.results.values()]
        return next((t.dtype for t in tensors if t.dtype in abi.FLOATING), "f32")

    @property
    def signature(self) -> str:
        """Equal for calls that differ only in their values."""
        layouts = [(name, t.dtype, t.shape, t.strides) for name, t in self.inputs.items()]
        return repr([self.op, self.dtype, self.attrs, layouts, self.grads, self.operators])

    @property
    def is_observed(self) -> bool:
        known = (t.array is not None for t in [*self.inputs.values(), *self.results.values()])
        return bool(self.results) and all(known)
