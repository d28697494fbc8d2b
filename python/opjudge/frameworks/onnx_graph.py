"""The ONNX nodes of one call of a primitive."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from typing import Any

from onnx import NodeProto, TensorProto, helper

from opjudge.call import Call, Declined
from opjudge.frameworks.onnx_opsets import USUAL_OPSET

ELEMENT_TYPES = {
    "f32": TensorProto.FLOAT,
    "f64": TensorProto.DOUBLE,
    "f16": TensorProto.FLOAT16,
    "bf16": TensorProto.BFLOAT16,
    "i32": TensorProto.INT32,
    "i64": TensorProto.INT64,
    "u8": TensorProto.UINT8,
    "bool": TensorProto.BOOL,
    "i8": TensorProto.INT8,
    "e4m3fn": TensorProto.FLOAT8E4M3FN,
    "e5m2": TensorProto.FLOAT8E5M2,
}


class Graph:
    """Values go by name: the call's inputs have their own, and an absent one is ""."""

    def __init__(self, call: Call, *, is_step: bool) -> None:
        self.call = call
        self.is_step = is_step  # of a defined operator
        self.opset = USUAL_OPSET  # the one that it takes where the case gives none
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []

    def is_before(self, opset: int) -> bool:
        return 0 < self.call.opset < opset

    def shape(self, name: str) -> tuple[int, ...]:
        return self.call[name].shape

    def node(self, op_type: str, *inputs: str, **attrs: Any) -> str:
        return self.node_with_results(1, op_type, *inputs, **attrs)[0]

    def node_with_results(self, count: int, op_type: str, *inputs: str, **attrs: Any) -> list[str]:
        given = list(inputs)
        while given and not given[-1]:
            given.pop()
        results = [f"t{len(self.nodes)}_{i}" for i in range(count)]
        self.nodes.append(helper.make_node(op_type, given, results, **attrs))
        return results

    def constant(self, values: Sequence[float], shape: Sequence[int], dtype: str) -> str:
        name = f"c{len(self.constants)}"
        self.constants.append(helper.make_tensor(name, ELEMENT_TYPES[dtype], shape, values))
        return name

    def ints(self, values: Sequence[int] | None) -> str:
        return "" if values is None else self.constant(values, [len(values)], "i64")

    def filled(self, shape: Sequence[int], value: float, dtype: str) -> str:
        return self.node("Expand", self.constant([value], [], dtype), self.ints(shape))

    def single(self, name: str, value: float) -> float:
        """ONNX holds a real attribute as f32, which an f64 call would notice."""
        if self.call.dtype == "f64" and struct.unpack("f", struct.pack("f", value))[0] != value:
            raise Declined(f"ONNX rounds {name} to f32")
        return value
