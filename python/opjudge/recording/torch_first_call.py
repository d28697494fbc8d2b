"""The first occurrence of a distinct PyTorch call: its inputs, then its results, then its gradients."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch import Tensor

from opjudge.eager import as_sequence
from opjudge.frameworks.torch_adapter import arithmetic
from opjudge.libraries.torch_library import DTYPES
from opjudge.recording.record import Record, Value, require

_DTYPE_NAMES = {dtype: name for name, dtype in DTYPES.items()}
_BINARY = {"add", "sub", "mul", "div", "pow"}
_NORMS = {"batch_norm", "layer_norm", "rms_norm", "group_norm"}
_WITHOUT_GRADIENT = {
    ("cross_entropy", "weight"),
    ("batch_norm", "running_mean"),
    ("batch_norm", "running_var"),
}


@dataclass
class TorchCall:
    op: str
    inputs: dict[str, Any]  # tensors, Python numbers, and None for those that are absent
    attrs: dict[str, Any] = field(default_factory=dict)
    updated: dict[str, Tensor | None] = field(default_factory=dict)  # results that are written in place


def dtype_name(dtype: torch.dtype) -> str:
    require(dtype in _DTYPE_NAMES, f"a tensor is {dtype}")
    return _DTYPE_NAMES[dtype]


def _layout(tensor: Tensor) -> tuple[int, ...] | None:
    require(tensor.layout == torch.strided and not tensor.is_nested, "a tensor is sparse or nested")
    require(not tensor.is_meta, "a tensor has no storage")
    # Even the stride of an axis of size 1 counts: PyTorch chooses a kernel by it.
    plain = tuple(math.prod(tensor.shape[axis + 1 :]) for axis in range(tensor.ndim))
    return None if tensor.stride() == plain or not tensor.numel() else tuple(tensor.stride())


def _value(tensor: Tensor, strides: tuple[int, ...] | None = None) -> Value:
    """With a copy of the tensor's values."""
    dtype = dtype_name(tensor.dtype)
    held = tensor.detach().to("cpu", torch.float32 if dtype == "bf16" else tensor.dtype, copy=True)
    return Value(dtype, tuple(tensor.shape), held.to_dense().numpy(), strides)


class FirstCall:
    def __init__(self, call: TorchCall) -> None:
        self._call = call
        self._given = {name: given for name, given in call.inputs.items() if given is not None}
        tensors = {name: given for name, given in self._given.items() if isinstance(given, Tensor)}
        self.device = next((tensor.device.type for tensor in tensors.values()), "cpu")
        self._autocast = self.device in ("cpu", "cuda") and torch.is_autocast_enabled(self.device)
        self._strides = {name: _layout(tensor) for name, tensor in tensors.items()}
        wanted = [
            name for name, tensor in tensors.items() if tensor.requires_grad and torch.is_grad_enabled()
        ]
        grads = [name for name in wanted if (call.op, name) not in _WITHOUT_GRADIENT]
        self.record = Record(call.op, {}, call.attrs, grads=grads, observer=f"torch-{self.device}")
        self.record.backend = f"torch:{self.device}"
        self._copies: dict[str, Tensor] = {}
        self._describe_inputs(next((t.dtype for t in tensors.values() if t.is_floating_point()), None))

    @property
    def key(self) -> str:
        """A Python number is a value like any other, but for an exponent, which selects the kernel."""
        exponent = self._given["b"] if self._call.op == "pow" and "b" not in self._strides else None
        autocast = self._autocast and torch.get_autocast_dtype(self.device)
        dtypes = [getattr(given, "dtype", None) for given in self._given.values()]
        return repr([self.record.signature, dtypes, self.device, autocast, exponent])

    def _used_dtype(self, name: str, given: Any, computed: torch.dtype | None) -> torch.dtype:
        """Autocast, a `dtype` argument and type promotion all convert inputs to the dtype of the result."""
        op = self._call.op
        if not isinstance(given, Tensor):
            return computed or torch.float32
        is_parameter = op in _NORMS and name != "x" and given.dtype == torch.float32
        converted = op in _BINARY or (given.is_floating_point() and op != "cast" and not is_parameter)
        return computed if computed and converted else given.dtype

    def _describe_inputs(self, computed: torch.dtype | None) -> None:
        for name, given in self._given.items():
            dtype, strides = self._used_dtype(name, given, computed), self._strides.get(name)
            if not isinstance(given, Tensor):
                require(isinstance(given, int | float), f"an operand is a {type(given).__name__}")
                value = _value(torch.tensor(float(given), dtype=torch.float64, device="cpu").to(dtype))
            elif name in self._copies:
                value = _value(self._copies[name].to(dtype), strides)
            else:
                value = Value(dtype_name(dtype), tuple(given.shape), None, strides)
            self.record.inputs[name] = value

    def keep_inputs(self) -> None:
        """Before the call, which may overwrite them."""
        self._copies = {name: self._given[name].detach().to("cpu", copy=True) for name in self._strides}
        self._describe_inputs(DTYPES[self.record.dtype])

    def _operands_are_exact(self, computed: torch.dtype) -> bool:
        """A scalar beside a half-precision tensor takes part in f32, which no case can say."""
        if self._call.op not in _BINARY or computed.itemsize > 2:
            return True
        operands = (self._copies.get(name, given) for name, given in self._given.items())
        singles = [torch.as_tensor(operand, dtype=torch.float32, device="cpu") for operand in operands]
        return all(t.ndim or t.isnan() or t.to(computed).float() == t for t in singles)

    def note_results(self, returned: Any, *, with_values: bool) -> None:
        results = dict(zip(("y", "indices"), as_sequence(returned), strict=False))
        y = results["y"]
        require(y.is_floating_point() or self._call.op in ("cast", "argmax"), "the result is not floating")
        if not y.is_floating_point():
            self.record.grads = []
        self._describe_inputs(y.dtype if y.is_floating_point() else None)
        if with_values and self._operands_are_exact(y.dtype):
            results |= {name: tensor for name, tensor in self._call.updated.items() if tensor is not None}
            self.record.results = {name: _value(tensor) for name, tensor in results.items()}
        else:
            self.record.results = {"y": Value(dtype_name(y.dtype), tuple(y.shape))}
        self.record.arithmetic = arithmetic(self._call.op, self.record.dtype, self.device)

    def watch_gradients(self, returned: Any, on_change: Callable[[], None]) -> None:
        """Each input must be an alias that only this call uses, or its gradient is a sum over several."""
        y = as_sequence(returned)[0]
        if not y.requires_grad or not self.record.is_observed:
            return
        y.register_hook(partial(_note_gradient, self.record, "y", on_change))
        for name in self.record.grads or ():
            given, used = self._given[name], DTYPES[self.record.inputs[name].dtype]
            if torch.promote_types(given.dtype, used) == given.dtype:  # else it is rounded once more
                given.register_hook(partial(_note_gradient, self.record, name, on_change))


def _note_gradient(record: Record, name: str, on_change: Callable[[], None], gradient: Tensor | None) -> None:
    """Only the first backward pass counts."""
    key = f"grad.{name}"
    with torch._C.DisableTorchFunction():
        if gradient is None or key in record.inputs or key in record.results:
            return
        if name == "y":
            record.inputs[key] = _value(gradient, _layout(gradient))
        elif "grad.y" in record.inputs:
            record.results[key] = _value(gradient.to(DTYPES[record.inputs[name].dtype]))
    on_change()
