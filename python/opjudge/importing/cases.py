"""Steps as a case: a call of one of our operators where that will do, and else of a definition."""

from __future__ import annotations

import keyword
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from opjudge.abi import FLOATING
from opjudge.importing.node import Step
from opjudge.importing.tensors import Array, Tensor, in_numpy_type

_LONGEST_NAME = 100
_RESERVED = ("arithmetic", "inf", "nan", "np", "model", "session", "onnx", "onnxruntime")
_FILLED = (*FLOATING, "i32", "i64", "u8", "bool")
_REARRANGEMENTS: dict[str, Callable[[Array, dict[str, Any]], Array]] = {
    "reshape": lambda array, attrs: array.reshape(attrs["shape"]),
    "permute": lambda array, attrs: array.transpose(attrs["dims"]),
}


@dataclass(frozen=True)
class Value:
    """Without an array, the case generates its values."""

    dtype: str
    shape: tuple[int, ...]
    array: Array | None = None
    resolution: float = 0

    def rearranged(self, step: Step) -> Value:
        given = np.broadcast_to(False, self.shape) if self.array is None else self.array
        array = _REARRANGEMENTS[step.op](given, step.attrs)
        return replace(self, shape=array.shape, array=None if self.array is None else array)


@dataclass
class Case:
    op: str
    attrs: dict[str, Any]
    inputs: dict[str, Value]
    results: dict[str, Value] = field(default_factory=dict)  # those that were observed
    definition: dict[str, Any] | None = None


def signature(steps: Sequence[Step], results: Sequence[Tensor]) -> str:
    """Equal for steps that differ only in names and in the values of tensors other than single numbers."""
    numbers: dict[Tensor, str] = {}

    def described(operand: Tensor | float) -> str:
        if not isinstance(operand, Tensor):
            return repr(operand)
        layout = (operand.dtype, operand.shape) if operand.type else None
        array = operand.array if operand.is_constant else None
        setting = array.tobytes() if array is not None and (array.size == 1 or not operand.name) else None
        return numbers.setdefault(operand, f"{len(numbers)}{layout}{hash(setting)}")

    calls = [
        (s.op, s.attrs, {name: described(t) for name, t in [*s.operands.items(), *s.results.items()]})
        for s in steps
    ]
    return repr([calls, [described(tensor) for tensor in results]])


def needed_steps(steps: Sequence[Step], results: Sequence[Tensor]) -> list[Step]:
    needed: set[Tensor | float] = set(results)
    kept = []
    for step in reversed(steps):
        if not needed.isdisjoint(step.results.values()):
            needed.update(step.operands.values())
            kept.append(step)
    return kept[::-1]


def inputs_of(steps: Sequence[Step]) -> list[Tensor]:
    computed = {tensor for step in steps for tensor in step.results.values()}
    operands = dict.fromkeys(operand for step in steps for operand in step.operands.values())
    return [operand for operand in operands if isinstance(operand, Tensor) and operand not in computed]


def _is_setting(tensor: Tensor, array: Array) -> bool:
    """Whether a case needs its values even if no result was observed: those of an exponent, of positions or
    of a mask, but not those of a weight."""
    is_mask = tensor.dtype in FLOATING and not np.isfinite(in_numpy_type(array)).all()
    return array.size == 1 or tensor.is_literal or tensor.dtype in ("i32", "i64", "bool") or is_mask


def _value(tensor: Tensor, *, is_observed: bool) -> Value:
    array = tensor.array
    is_kept = array is not None and (is_observed or _is_setting(tensor, array))
    return Value(tensor.dtype, tensor.shape, array if is_kept else None)


def as_one_call(steps: Sequence[Step], observed: dict[Tensor, Value]) -> Case | None:
    """Inputs that are only reshaped or permuted first are written that way."""
    *before, call = steps
    values = {tensor: _value(tensor, is_observed=bool(observed)) for tensor in inputs_of(steps)}
    for step in before:
        if step.op not in _REARRANGEMENTS or step.results["y"].type:
            return None
        operand = step.operands["x"]
        assert isinstance(operand, Tensor)
        values[step.results["y"]] = values[operand].rearranged(step)
    inputs = {name: values[operand] for name, operand in call.operands.items() if isinstance(operand, Tensor)}
    results = {name: observed[tensor] for name, tensor in call.results.items() if tensor in observed}
    return Case(call.op, call.attrs, inputs, results) if len(inputs) == len(call.operands) else None


class _Names(dict[Tensor, str]):
    """The model's own, as far as a definition and a Python script can have them."""

    def __init__(self) -> None:
        self._taken = set(_RESERVED)

    def __missing__(self, tensor: Tensor) -> str:
        name = stem = re.sub(r"[^A-Za-z0-9]+", "_", tensor.name)[-_LONGEST_NAME:].strip("_")
        if not stem or stem[0].isdigit():
            name = stem = f"t{stem or len(self)}"
        while name in self._taken or keyword.iskeyword(name):
            name = f"{stem}_{len(self)}" if name == stem else name + "_"
        self._taken.add(name)
        self[tensor] = name
        return name


def _as_number(tensor: Tensor) -> float | None:
    """A runtime fuses some patterns only if such a number is a constant of the graph."""
    if (
        not tensor.is_constant
        or tensor.array is None
        or tensor.array.size != 1
        or tensor.dtype not in _FILLED
    ):
        return None
    number = in_numpy_type(tensor.array).item()
    return float(number) if tensor.dtype in FLOATING or abs(number) <= 2**53 else None


def _fill(tensor: Tensor, *, is_index: bool) -> dict[str, Any] | None:
    """Weights of the usual default would make a deep model overflow, and so would a mask of large numbers."""
    if tensor.array is None or not tensor.array.size or not tensor.is_constant:
        return {"integers": [0, 1]} if tensor.dtype in ("i32", "i64") and not is_index else None
    sample = in_numpy_type(tensor.array.ravel()[:: tensor.array.size // 2**16 | 1]).astype(np.float64)
    if tensor.is_integral:
        return {"integers": [int(sample.min()), int(sample.max())]}
    if not np.isfinite(sample).all():
        return None
    if sample.min() >= 0 or sample.max() <= 0 or tensor.dtype not in FLOATING:
        return {"uniform": [sample.min(), sample.max()]}
    return {"normal": [float(f"{sample.mean():.3g}"), float(f"{sample.std():.3g}")]}


def _written(step: Step, names: _Names) -> dict[str, Any]:
    operands = {key: names[t] if isinstance(t, Tensor) else t for key, t in step.operands.items()}
    out = {key: names[tensor] for key, tensor in step.results.items()}
    written = {"op": step.op, "in": operands, "out": out["y"] if len(out) == 1 else out, "attrs": step.attrs}
    return {key: value for key, value in written.items() if value}


def as_definition(
    op: str, steps: Sequence[Step], results: Sequence[Tensor], observed: dict[Tensor, Value], *, fills: bool
) -> Case:
    """With `fills`, generated weights have the mean and the spread of the model's."""
    names, rules, inputs, numbers = _Names(), {}, {}, []
    first_uses = {t: key for step in reversed(steps) for key, t in reversed(step.operands.items())}
    result_names = [names[tensor] for tensor in results]
    for tensor in inputs_of(steps):
        if (number := _as_number(tensor)) is not None:
            attrs = {"shape": tensor.shape, "value": number, "dtype": tensor.dtype}
            numbers.append(Step("fill", {}, attrs, {"y": tensor}))
            continue
        inputs[names[tensor]] = _value(tensor, is_observed=bool(observed))
        rules[names[tensor]] = rule = dict[str, Any](shape=tensor.shape, dtype=tensor.dtype)
        if fills and (fill := _fill(tensor, is_index=first_uses[tensor] in ("index", "target"))):
            rule["fill"] = fill
    written = [_written(step, names) for step in [*numbers, *steps]]
    definition = {"name": op, "inputs": rules, "steps": written, "results": result_names}
    return Case(op, {}, inputs, {names[tensor]: value for tensor, value in observed.items()}, definition)
