"""Turns what one call of PyTorch means into the values that its results hold."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch._subclasses.fake_tensor import FakeTensor

from opjudge import abi
from opjudge.errors import Inexpressible, require
from opjudge.tracing import graph
from opjudge.tracing.contents import NAMES, Contents, as_real, constant, name_of
from opjudge.tracing.graph import Line, Step, Value
from opjudge.tracing.table import Use

_ON_BOOLEANS = {"fill", "cat", "flip", "roll", "repeat", "tril", "triu", "pad", "slice_scatter", "where"}
_ON_BOOLEANS |= {"index", "index_select", "index_put", "gather", "scatter", "any", "all"}
_ON_BOOLEANS |= {"eq", "ne", "lt", "le", "gt", "ge", *(f"logical_{op}" for op in ("and", "or", "xor", "not"))}
_ON_INTEGERS = {"add", "sub", "mul", "neg", "abs", "sign", "maximum", "minimum", "clamp", "arange"}
_ON_INTEGERS |= {"floor_divide", "trunc_divide", "sum", "cumsum", "amax", "amin", "argmax", "sort", "topk"}
_ON_INTEGERS |= {f"bitwise_{op}" for op in ("and", "or", "xor", "not", "left_shift", "right_shift")}
_ON_INTEGERS |= {"argmin", "max", "min", "prod", "cumprod", "remainder", "index_add", "scatter_reduce"}
_ON_INTEGERS |= {"scatter_add", "int_matmul", *_ON_BOOLEANS}
_PRODUCTS = {"matmul", "linear", "conv1d", "conv2d", "conv3d"}
_RANGES: dict[str | None, range] = {"u8": range(256), "i8": range(-128, 128), "i32": range(-(2**31), 2**31)}


def tensors_in(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from tensors_in(item)


def _is_whole(tensor: Tensor) -> bool:
    return not (tensor.is_floating_point() or tensor.is_complex())


def _wraps(source: Tensor, dtype: torch.dtype) -> bool:
    if not (_is_whole(source) and source.numel()) or dtype.is_floating_point or dtype == torch.bool:
        return False
    if source.dtype in (dtype, torch.bool) or (dtype.is_signed and dtype.itemsize > source.itemsize):
        return False
    if isinstance(source, FakeTensor):  # it has no data, and a cast leaves unspecified what wraps
        return False
    low, high = source.long().aminmax()
    return bool(low < torch.iinfo(dtype).min or high > torch.iinfo(dtype).max)


class Recorder:
    """Of one call. A result that it cannot express is a value with a failure."""

    def __init__(self, contents: Contents, name: object, line: Line | None, arguments: Any) -> None:
        self._contents, self._name, self._line, self._arguments = contents, name, line, arguments

    def record(self, meaning: Any, returned: Any) -> None:
        """`meaning` is what the call's row returned, or why it has none."""
        results = list(tensors_in(returned))
        values: list[Value] = []
        reason = str(meaning) if isinstance(meaning, Inexpressible) else "opjudge has only its first result"
        try:
            if isinstance(meaning, Use):
                values = self._use(meaning, results)
            elif not isinstance(meaning, Inexpressible):
                values = [
                    self._like(t, result) for t, result in zip(tensors_in(meaning), results, strict=False)
                ]
        except Inexpressible as error:
            reason = str(error)
        values += [self.unexpressed(result, reason) for result in results[len(values) :]]
        for result, value in zip(results, values, strict=True):
            if result.layout == torch.strided:
                self._contents.bind(result, value)

    def _like(self, source: Tensor, result: Tensor) -> Value:
        require(source.is_complex() == result.is_complex(), "it converts complex numbers")
        value, dtype = self._contents.read(source), name_of(as_real(result).dtype)
        if _wraps(source, result.dtype):
            require(result.itemsize == 1, "integers wrap")
            value = graph.bitcast(graph.low_byte(value), dtype)
        value, result = graph.cast(value, dtype, self._line), as_real(result)
        return graph.reshape(value, tuple(result.shape))

    def _use(self, use: Use, results: list[Tensor]) -> list[Value]:
        dtype, attrs = use.dtype or results[0].dtype, {k: v for k, v in use.attrs.items() if v is not None}
        require(dtype in NAMES and NAMES[dtype] not in abi.PACKED, f"{use.op} does not take {dtype}")
        # A narrow dtype has no arithmetic, and f32 holds all its values.
        dtype = torch.float32 if NAMES[dtype] in abi.NARROW else dtype
        if not results[0].numel():
            return [graph.fill(tuple(t.shape), name_of(t.dtype), 0) for t in results]
        if use.op in _PRODUCTS and _is_whole(results[0]) and self._has_rounded_operand(use):
            dtype = torch.float64  # PyTorch's own sums hold only for the way that it rounded
        taken = _ON_BOOLEANS if dtype == torch.bool else _ON_INTEGERS
        require(dtype.is_floating_point or use.op in taken, f"{use.op} does not take {dtype}")
        require(dtype != torch.int32 or use.op not in ("sum", "cumsum"), "integers may wrap")
        if use.op == "fill":
            value = attrs["value"]
            attrs |= {
                "shape": list(results[0].shape),
                "value": float(value) if dtype.is_floating_point else int(value),
            }
        if not use.inputs:
            attrs["dtype"] = NAMES[dtype]
        inputs = {
            name: self._operand(given, None if name in use.as_is else NAMES[dtype])
            for name, given in use.inputs.items()
            if given is not None
        }
        step = Step(use.op, inputs, attrs, self._line, arithmetic=use.arithmetic)
        for name, tensor in use.updates.items():
            update = graph.result_of(step, tensor.shape, name_of(tensor.dtype), name)
            self._contents.write(tensor, graph.stop_gradient(update) if update.differentiable else update)
        named = zip(use.results, results, strict=False)
        return [self._result(step, name, tensor) for name, tensor in named]

    def _has_rounded_operand(self, use: Use) -> bool:
        return not all(graph.is_exact(self._contents.read(t)) for t in tensors_in(list(use.inputs.values())))

    def _result(self, step: Step, name: str, tensor: Tensor) -> Value:
        dtype, shape = name_of(tensor.dtype), tensor.shape
        if step.op in _PRODUCTS and _is_whole(tensor):
            computed = graph.rearranged("round", graph.result_of(step, shape, "f64"), shape)
        else:
            computed = graph.result_of(step, shape, "f32" if dtype in abi.NARROW else dtype, name)
        return graph.cast(computed, dtype, self._line)

    def _operand(self, given: Any, dtype: str | None) -> Value | float:
        if isinstance(given, Tensor):
            require(not given.is_complex(), "an operand is complex")
            value = self._contents.read(given)
            return graph.cast(value, dtype or value.dtype, self._line)
        require(isinstance(given, int | float), f"an operand is {given!r}")
        if dtype and "f" in dtype:
            return float(given)
        require(int(given) in _RANGES.get(dtype, range(-(2**53), 2**53)), "integers may wrap")
        return graph.fill((), dtype or "i64", int(given))

    def unexpressed(self, result: Tensor, reason: str, *, repeatable: bool = True) -> Value:
        """Integers come out exact whoever computes them, so PyTorch's stand in as a constant."""
        operands = {}
        for number, tensor in enumerate(tensors_in(self._arguments)):
            try:
                operands[str(number)] = self._contents.read(tensor)
            except Inexpressible:
                repeatable = False
        sound = repeatable and not any(v.step and v.step.failure for v in graph.ancestry(operands.values()))
        if sound and _is_whole(result) and result.dtype != torch.uint64:
            for value in operands.values():
                graph.pin(value)
            return constant(result.clone())
        failure = f"the reference calls {self._name}, which opjudge cannot express" + (
            reason and f": {reason}"
        )
        step = Step("", dict(operands), {}, self._line, failure)
        shape = (*result.shape, 2) if result.is_complex() else result.shape
        return graph.result_of(step, shape, NAMES.get(result.dtype, "f32"))
