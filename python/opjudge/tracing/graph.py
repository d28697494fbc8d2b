"""The values of a trace, and the steps between them."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from opjudge import abi
from opjudge.errors import Untraceable

Shape = tuple[int, ...]

# What a step of these gives is one of its operands' elements, or its negative.
_SELECTIONS = {"reshape", "permute", "expand", "slice", "slice_scatter", "index", "index_select", "gather"}
_SELECTIONS |= {"cat", "stop_gradient", "abs", "neg", "amax", "amin", "max", "min", "fill"}

_CAT_INPUTS = ("x", "x1", "x2", "x3", "x4", "x5")


class Line(NamedTuple):
    """Where the user's code made a call."""

    file: str
    number: int

    def __str__(self) -> str:
        return f"{self.file}:{self.number}"


@dataclass(eq=False, slots=True)
class Step:
    op: str
    inputs: dict[str, Value | float]
    attrs: dict[str, Any]
    line: Line | None = None
    # Why no operator says what this step does. That matters only if a result depends on the step.
    failure: str | None = None
    arithmetic: tuple[str, ...] = ()

    @property
    def operands(self) -> list[Value]:
        return [value for value in self.inputs.values() if isinstance(value, Value)]


@dataclass(eq=False, slots=True)
class Value:
    """A step's result, an argument, or a constant."""

    shape: Shape
    dtype: str
    step: Step | None = None
    result: str = "y"
    constant: Any = None  # its tensor
    differentiable: bool = False  # a gradient goes from it to an argument
    pinned: bool = False  # the trace holds only for the elements that it had
    moved: dict[str, Value] = field(default_factory=dict)  # its rearrangements, so that each is made once

    @property
    def floating(self) -> bool:
        return self.dtype in abi.FLOATING


def result_of(step: Step, shape: Iterable[int], dtype: str, result: str = "y") -> Value:
    flows = dtype in abi.FLOATING + abi.NARROW and step.op not in ("stop_gradient", "bitcast")
    return Value(
        tuple(shape),
        dtype,
        step,
        result,
        differentiable=flows and any(v.differentiable for v in step.operands),
    )


def rearranged(op: str, x: Value, new_shape: Iterable[int], **attrs: Any) -> Value:
    key = f"{op}{attrs}"
    if key not in x.moved:
        x.moved[key] = result_of(Step(op, {"x": x}, attrs), new_shape, x.dtype)
    return x.moved[key]


def operand_of(op: str, value: Value) -> Value | None:
    """The `x` of the step that made the value, if that is an `op`."""
    return value.step.operands[0] if value.step and value.step.op == op else None


def reshape(x: Value, shape: Shape) -> Value:
    x = operand_of("reshape", x) or x
    return x if x.shape == shape else rearranged("reshape", x, shape, shape=list(shape))


def permute(x: Value, dims: list[int]) -> Value:
    if x.step and x.step.op == "permute":
        dims = [x.step.attrs["dims"][dim] for dim in dims]
        x = x.step.operands[0]
    return x if dims == sorted(dims) else rearranged("permute", x, (x.shape[dim] for dim in dims), dims=dims)


def expand(x: Value, shape: Shape) -> Value:
    return x if x.shape == shape else rearranged("expand", x, shape, shape=list(shape))


def stop_gradient(x: Value) -> Value:
    return rearranged("stop_gradient", x, x.shape)


def straight_through(old: Value, new: Value) -> Value:
    """The new elements, with the gradient going to the old ones."""
    zeros = result_of(Step("sub", {"a": old, "b": stop_gradient(old)}, {}), old.shape, old.dtype)
    return result_of(Step("add", {"a": cast(new, old.dtype), "b": zeros}, {}), old.shape, old.dtype)


def cast(x: Value, dtype: str, line: Line | None = None) -> Value:
    return x if x.dtype == dtype else result_of(Step("cast", {"x": x}, {"to": dtype}, line), x.shape, dtype)


def bitcast(x: Value, dtype: str) -> Value:
    return x if x.dtype == dtype else result_of(Step("bitcast", {"x": x}, {"to": dtype}), x.shape, dtype)


def fill(shape: Shape, dtype: str, value: float) -> Value:
    if dtype in abi.NARROW:
        return cast(fill(shape, "f32", value), dtype)
    return result_of(Step("fill", {}, {"shape": list(shape), "value": value, "dtype": dtype}), shape, dtype)


def joined(parts: list[Value]) -> Value:
    """Of values with one axis."""
    most = len(_CAT_INPUTS)
    if len(parts) > most:
        return joined([joined(parts[i : i + most]) for i in range(0, len(parts), most)])
    if len(parts) == 1:
        return parts[0]
    step = Step("cat", dict(zip(_CAT_INPUTS, parts, strict=False)), {"dim": 0})
    return result_of(step, [sum(part.shape[0] for part in parts)], parts[0].dtype)


def low_byte(x: Value) -> Value:
    masked = Step("bitwise_and", {"a": cast(x, "i64"), "b": fill((), "i64", 255)}, {})
    return cast(result_of(masked, x.shape, "i64"), "u8")


def ancestry(ends: Iterable[Value], through: Callable[[Value], bool] = bool) -> Iterator[Value]:
    """Each value that the ends depend on, after its own operands. It does not recurse: loops unroll."""
    seen: set[Value] = set()
    stack = [(value, False) for value in reversed(list(ends))]
    while stack:
        value, ready = stack.pop()
        if ready:
            yield value
        elif value not in seen and through(value):
            seen.add(value)
            stack.append((value, True))
            stack += [(operand, False) for operand in reversed(value.step.operands if value.step else [])]


def reached_by_gradients(ends: Iterable[Value]) -> set[Value]:
    return set(ancestry(ends, lambda value: value.differentiable))


def pin(value: Value) -> None:
    for source in ancestry([value], lambda v: not v.pinned):
        source.pinned = True


def is_exact(value: Value) -> bool:
    """Whether no rounding went into it."""
    return all(
        not (v.floating and v.step) or v.step.op in _SELECTIONS or _widens(v) for v in ancestry([value])
    )


def is_constant(value: Value) -> bool:
    """Whether no argument went into it."""
    return all(v.step or v.constant is not None for v in ancestry([value]))


def _widens(value: Value) -> bool:
    source = operand_of("cast", value)
    return source is not None and value.dtype in ("f32", "f64") and source.dtype != "f64"


def unique(wanted: str, taken: Container[str]) -> str:
    name, count = wanted, 1
    while name in taken:
        count += 1
        name = f"{wanted}_{count}"
    return name


@dataclass
class Definition:
    """In the words of a case file."""

    inputs: dict[str, Value]  # the arguments, then the constants
    steps: list[dict[str, Any]]
    lines: dict[str, Line | None]  # by the name of a step's result


def define(arguments: dict[str, Value], results: dict[str, Value]) -> Definition:
    """The steps that lead to the results. Raises Untraceable if one of them has no operator."""
    names = {value: name for name, value in arguments.items()}
    ends = []
    for name, value in results.items():
        if value in names or not value.step:  # a name needs a step of its own
            value = result_of(Step("cast", {"x": value}, {"to": value.dtype}), value.shape, value.dtype)
        names[value] = name
        ends.append(value)
    definition, taken = Definition(dict(arguments), [], {}), {*arguments, *results}
    written: dict[Step, dict[str, Any]] = {}
    for value in ancestry(ends):
        step = value.step
        if value not in names:
            names[value] = unique(_describing(value, len(names)), taken)
            taken.add(names[value])
        if not step:
            definition.inputs[names[value]] = value
            continue
        if step.failure:
            raise Untraceable(f"{step.line}: {step.failure}")
        if step not in written:
            operands = {key: names[v] if isinstance(v, Value) else v for key, v in step.inputs.items()}
            written[step] = {"op": step.op, "in": operands, "out": {}, "attrs": step.attrs}
        written[step]["out"][value.result] = names[value]
        definition.lines[names[value]] = step.line
    definition.steps = list(written.values())
    return definition


def _describing(value: Value, number: int) -> str:
    """A diagnosis names a step, and the user must find it in the reference."""
    if not value.step:
        return f"constant{number}"
    return f"{value.step.op}{number}" + (f"_line{value.step.line.number}" if value.step.line else "")
