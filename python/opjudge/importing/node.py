"""What a row of the table works with: a node, and the terms from which it makes steps."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

from opjudge.abi import FLOATING
from opjudge.frameworks.onnx_graph import ELEMENT_TYPES
from opjudge.importing.model import Model
from opjudge.importing.tensors import Array, Inexpressible, Tensor, constant, in_numpy_type, require

_TAKE_NUMBERS = ("a", "b")


def attributes_of(node: NodeProto) -> dict[str, Any]:
    def plain(value: Any) -> Any:
        if isinstance(value, TensorProto):
            return numpy_helper.to_array(value)
        return value.decode(errors="replace") if isinstance(value, bytes) else value

    return {attribute.name: plain(helper.get_attribute_value(attribute)) for attribute in node.attribute}


def single(number: float) -> float:
    """A real attribute of ONNX is an f32, and so is its default."""
    return float(np.float32(number))


@dataclass
class Step:
    op: str
    operands: dict[str, Tensor | float]
    attrs: dict[str, Any]
    results: dict[str, Tensor]


@dataclass(frozen=True)
class Term:
    """A tensor of the model, or the result of a step, of which neither dtype nor shape is known."""

    node: Node
    tensor: Tensor

    @property
    def dtype(self) -> str:
        return self.tensor.dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return self.tensor.shape

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def is_floating(self) -> bool:
        return self.dtype in FLOATING

    @property
    def is_fixed(self) -> bool:
        """Whether its values can stand as an attribute: they are known, and no rounding enters them."""
        tensor = self.tensor
        return tensor.array is not None and (tensor.is_constant or tensor.is_input or tensor.is_integral)

    def then(self, op: str, **arguments: Any) -> Term:
        """A step that takes it as `x`."""
        return self.node.step(op, x=self, **arguments)

    def with_other(self, op: str, other: Term | float) -> Term:
        return self.node.step(op, a=self, b=other)

    def reshape(self, *shape: int) -> Term:
        return self if self.tensor.type and self.shape == shape else self.then("reshape", shape=shape)

    def permute(self, *dims: int) -> Term:
        return self.then("permute", dims=dims)

    def cast(self, dtype: str) -> Term:
        return self if self.tensor.type and self.dtype == dtype else self.then("cast", to=dtype)

    def slice(self, dim: int, start: int, end: int) -> Term:
        return self.then("slice", dim=dim, start=start, end=end)

    def __add__(self, other: Term | float) -> Term:
        return self.with_other("add", other)

    def __sub__(self, other: Term | float) -> Term:
        return self.with_other("sub", other)

    def __mul__(self, other: Term | float) -> Term:
        return self.with_other("mul", other)

    def __truediv__(self, other: Term | float) -> Term:
        return self.with_other("div", other)

    def __neg__(self) -> Term:
        return self.then("neg")

    def scaled(self, factor: float) -> Term:
        return self if factor == 1 else self * factor


@dataclass
class Node:
    inputs: list[Tensor | None]
    outputs: list[Tensor | None]
    attrs: dict[str, Any]
    opset: int
    steps: list[Step] = field(default_factory=list)

    def __getitem__(self, position: int) -> Term:
        term = self.optional(position)
        if term is None:
            raise Inexpressible(f"input {position} is missing")
        return term

    def optional(self, position: int) -> Term | None:
        tensor = self.inputs[position] if position < len(self.inputs) else None
        return Term(self, tensor) if tensor else None

    @property
    def terms(self) -> list[Term]:
        return [self[position] for position in range(len(self.inputs))]

    @property
    def floating(self) -> Term:
        """The first input. Steps would turn integers into floating values without a word."""
        require(self[0].is_floating, f"its input is {self[0].dtype}, expected a floating dtype")
        return self[0]

    @property
    def y(self) -> Tensor:
        return next(tensor for tensor in self.outputs if tensor)

    def wants(self, output: int) -> bool:
        return output < len(self.outputs) and self.outputs[output] is not None

    def real(self, name: str, default: float) -> float:
        return single(self.attrs.get(name, default))

    def numbers(self, position: int, attr: str = "") -> list[Any]:
        """An input that is an attribute here, as it was in older opsets. Empty where it is absent."""
        term = self.optional(position)
        if term is None:
            return list(np.ravel(self.attrs.get(attr, [])).tolist())
        if term.tensor.array is None:
            raise Inexpressible(f"input {position} is known only at run time: use --tensors")
        return list(in_numpy_type(term.tensor.array).ravel().tolist())

    def constant(self, values: Array, dtype: str) -> Term:
        array = np.asarray(values, helper.tensor_dtype_to_np_dtype(ELEMENT_TYPES[dtype]))
        tensor = constant("", array)
        tensor.is_literal = True
        return Term(self, tensor)

    def rounded_constant(self, number: float) -> Term:
        """A number that ONNX's definition of an operator holds in f32, and a kernel may hold exactly."""
        return self.step("fill", shape=[], value=number, dtype="f64").cast("f32").cast("f64")

    def step_with(self, results: list[str], op: str, **arguments: Any) -> list[Term]:
        """Terms are the operator's inputs, and the other arguments its attributes. None is left out."""
        step = Step(op, {}, {}, {name: Tensor("") for name in results})
        for name, value in arguments.items():
            if isinstance(value, Term):
                step.operands[name] = value.tensor
            elif value is not None:
                (step.operands if name in _TAKE_NUMBERS else step.attrs)[name] = value
        self.steps.append(step)
        return [Term(self, tensor) for tensor in step.results.values()]

    def step(self, op: str, **arguments: Any) -> Term:
        return self.step_with(["y"], op, **arguments)[0]

    def where(self, condition: Term, a: Term | float, b: Term | float) -> Term:
        return self.step("where", condition=condition, a=a, b=b)

    def joined(self, parts: list[Term], dim: int) -> Term:
        names = ("x", "x1", "x2", "x3", "x4", "x5")
        while len(parts) > len(names):
            parts = [self.joined(parts[i : i + len(names)], dim) for i in range(0, len(parts), len(names))]
        return self.step("cat", dim=dim, **dict(zip(names, parts, strict=False)))

    def give(self, terms: list[Term | None]) -> None:
        """Makes these the node's outputs."""
        renamed: dict[Tensor, Tensor] = {}
        for term, output in zip(terms, self.outputs, strict=False):
            if term and output:
                is_fresh = not term.tensor.type and term.tensor not in renamed
                renamed[term.tensor if is_fresh else term.then("reshape", shape=output.shape).tensor] = output
        for step in self.steps:
            step.results = {name: renamed.get(t, t) for name, t in step.results.items()}
            step.operands = {
                name: renamed.get(t, t) if isinstance(t, Tensor) else t for name, t in step.operands.items()
            }


def node_at(model: Model, position: int) -> Node:
    proto = model.nodes[position]
    inputs, outputs = ([model.tensors.get(name) for name in names] for names in (proto.input, proto.output))
    return Node(inputs, outputs, attributes_of(proto), model.opset)
