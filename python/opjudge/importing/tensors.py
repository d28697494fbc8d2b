"""What is known of a model's tensors."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, TypeProto, helper

from opjudge.frameworks.onnx_graph import ELEMENT_TYPES

Array = NDArray[Any]

DTYPES = {element_type: name for name, element_type in ELEMENT_TYPES.items()}


class Inexpressible(Exception):
    """A node that no case can describe. The message is the reason."""


def require(condition: object, reason: str) -> None:
    if not condition:
        raise Inexpressible(reason)


@dataclass(eq=False)
class Tensor:
    """Any value of a graph, so a sequence too."""

    name: str
    type: TypeProto | None = None
    value: Any = None
    is_constant: bool = False  # it follows from the weights and the inputs' shapes
    is_recorded: bool = False  # `value` is what the nodes of the recorded run read, and no stand-in
    is_input: bool = False  # of the model
    is_literal: bool = False  # a few numbers that stand in the graph itself, and are no weight

    def hold(self, value: Any, *, is_recorded: bool) -> None:
        self.value, self.is_recorded = value, is_recorded
        if isinstance(value, np.ndarray):
            self.type = _type_of(value, value.shape)
        elif isinstance(value, list) and value and isinstance(value[0], np.ndarray):
            self.type = helper.make_sequence_type_proto(_type_of(value[0], None))

    @property
    def array(self) -> Array | None:
        return self.value if isinstance(self.value, np.ndarray) else None

    @property
    def element_type(self) -> int:
        return int(self.type.tensor_type.elem_type if self.type else TensorProto.UNDEFINED)

    @property
    def is_integral(self) -> bool:
        return bool(self.element_type) and helper.tensor_dtype_to_np_dtype(self.element_type).kind in "biu"

    @property
    def is_sized(self) -> bool:
        if not self.type or not self.type.tensor_type.HasField("shape"):
            return False
        return all(d.HasField("dim_value") and d.dim_value >= 0 for d in self.type.tensor_type.shape.dim)

    @property
    def shape(self) -> tuple[int, ...]:
        if self.array is not None:
            return self.array.shape
        require(not self.type or self.type.HasField("tensor_type"), "a value is not a tensor")
        require(self.is_sized, "a shape is known only at run time: use --tensors")
        assert self.type
        return tuple(dim.dim_value for dim in self.type.tensor_type.shape.dim)

    @property
    def dtype(self) -> str:
        require(not self.type or self.type.HasField("tensor_type"), "a value is not a tensor")
        require(self.element_type, "a dtype is known only at run time: use --tensors")
        require(self.element_type in DTYPES, f"a tensor is {TensorProto.DataType.Name(self.element_type)}")
        return DTYPES[self.element_type]


def _type_of(array: Array, shape: tuple[int, ...] | None) -> TypeProto:
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(array.dtype), shape)


def constant(name: str, array: Array) -> Tensor:
    tensor = Tensor(name, is_constant=True)
    tensor.hold(array, is_recorded=True)
    return tensor


def in_numpy_type(array: Array) -> Array:
    """bf16 and the 8-bit floats as f32, which holds them exactly."""
    return array if array.dtype.type.__module__ == "numpy" else array.astype(np.float32)
