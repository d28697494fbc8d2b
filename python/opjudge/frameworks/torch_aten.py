"""Defined operators that stand for one ATen call, such as `aten.tanh_backward.default`.

Their inputs and attributes have the names of ATen's arguments. An item of a list is NAME_0 and so on, and
a word or a dtype is an attribute NAME_WORD that is true.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from opjudge.call import Call, Declined
from opjudge.eager import as_sequence
from opjudge.libraries.torch_library import DTYPES

PREFIX = "aten."
_MOST_LISTED = 16  # as an attribute holds


def input_names(arguments: dict[str, Any]) -> list[str]:
    names = []
    for name, value in arguments.items():
        if isinstance(value, list | tuple):
            names += [f"{name}_{i}" for i, item in enumerate(value) if isinstance(item, Tensor)]
        elif isinstance(value, Tensor):
            names.append(name)
    return names


def attributes_of(arguments: dict[str, Any]) -> dict[str, Any]:
    attrs: dict[str, Any] = {}
    for name, value in arguments.items():
        if isinstance(value, str | torch.dtype | torch.memory_format):
            attrs[f"{name}_{str(value).removeprefix('torch.')}"] = True
        elif isinstance(value, int | float):
            attrs[name] = value if isinstance(value, bool) else float(value)
        elif isinstance(value, list | tuple) and 0 < len(value) <= _MOST_LISTED:
            attrs |= {name: list(map(float, value))} if isinstance(value[0], int | float) else {}
    return attrs


class Named(str):
    """An input, in place of its tensor."""

    def __repr__(self) -> str:
        return str(self)


class Blank(NamedTuple):
    """An `out` argument."""

    shape: tuple[int, ...]
    dtype: torch.dtype
    device: str

    def __repr__(self) -> str:
        return f"torch.empty({list(self.shape)}, dtype={self.dtype}, device={self.device!r})"


def operator_of(call: Call) -> Any:
    """A case file must not reach operators that do more than compute, such as reading a file."""
    name, _, overload = call.op.removeprefix(PREFIX).partition(".")
    op = getattr(getattr(torch.ops.aten, name, None), overload, None)
    if not isinstance(op, torch._ops.OpOverload) or any("file" in a.name for a in op._schema.arguments):
        raise Declined(f"PyTorch has no operator {call.op} that computes")
    return op


def _number(value: Any, kind: str, call: Call) -> Any:
    """An attribute holds every number as a float."""
    if isinstance(value, list):
        return [_number(item, kind, call) for item in value]
    if "bool" in kind or isinstance(value, bool):
        return bool(value)
    is_whole = "int" in kind.lower() or (
        "float" not in kind and "f" not in next(iter(call.outputs.values())).dtype
    )
    return max(min(int(value), 2**63 - 1), -(2**63)) if is_whole and value.is_integer() else value


def _argument(argument: Any, call: Call, device: str) -> Any:
    name, kind = argument.name, str(argument.real_type)
    items = {
        int(key.rpartition("_")[2]): Named(key) for key in call.inputs if re.fullmatch(rf"{name}_\d+", key)
    }
    words = [key.removeprefix(f"{name}_") for key in call.attrs if key.startswith(f"{name}_")]
    if name in call.inputs:
        return Named(name)
    if items:
        return [items.get(i) for i in range(max(items) + 1)]
    if argument.is_out:
        result = call.outputs[f"new_{name}"]
        return Blank(result.shape, DTYPES[result.dtype], device)
    if name in call.attrs:
        return _number(call.attrs[name], kind, call)
    if words and re.search("str|ScalarType|MemoryFormat", kind):
        return words[0] if "str" in kind else getattr(torch, words[0])
    if "Device" in kind:
        return device
    return argument.default_value if argument.has_default_value() else [] if kind.startswith("List") else None


def arguments_of(call: Call, device: str) -> dict[str, Any]:
    """By ATen's names, without those that have their defaults. Their repr is source code."""
    pairs = ((a, _argument(a, call, device)) for a in operator_of(call)._schema.arguments)
    return {a.name: value for a, value in pairs if not (a.has_default_value() and value == a.default_value)}


def function_of(call: Call, device: str) -> Callable[..., Any]:
    """Takes the call's inputs, and returns its results."""
    op, arguments = operator_of(call), arguments_of(call, device)

    def function(*tensors: Tensor) -> list[Any]:
        def filled(value: Any) -> Any:
            if isinstance(value, Blank):
                return torch.empty(value.shape, dtype=value.dtype, device=value.device)
            if isinstance(value, list):
                return list(map(filled, value))
            return given[value] if isinstance(value, Named) else value

        given = dict(zip(call.inputs, tensors, strict=True))
        named = {name: filled(value) for name, value in arguments.items()}
        results = as_sequence(op(**named))
        written = named | given
        return [written[n[4:]] if n.startswith("new_") else results[int(n[1:] or 0)] for n in call.outputs]

    return function
