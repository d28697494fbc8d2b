"""Builds the ONNX model of one call."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from typing import Any

from onnx import ModelProto, NodeProto, TensorProto, helper

from opjudge.call import Call, Declined, Tensor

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

    def __init__(self, call: Call) -> None:
        self.call = call
        # Providers register kernels one opset at a time, and the newest have the most gaps.
        self.opset = 20
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []

    def shape(self, name: str) -> tuple[int, ...]:
        return self.call[name].shape

    def node(self, op_type: str, *inputs: str, **attrs: Any) -> str:
        return self.node_with_results(1, op_type, *inputs, **attrs)[0]

    def node_with_results(self, count: int, op_type: str, *inputs: str, **attrs: Any) -> list[str]:
        given = list(inputs)
        while given and not given[-1]:
            given.pop()
        results = [f"t{len(self._nodes)}_{i}" for i in range(count)]
        self._nodes.append(helper.make_node(op_type, given, results, **attrs))
        return results

    def constant(self, values: Sequence[float], shape: Sequence[int], dtype: str) -> str:
        name = f"c{len(self._constants)}"
        self._constants.append(helper.make_tensor(name, ELEMENT_TYPES[dtype], shape, values))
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

    def model(self, results: dict[str, str]) -> ModelProto:
        """`results` gives the value of each of the call's results that the graph computes."""
        renamed = {value: name for name, value in results.items()}
        for node in self._nodes:
            node.input[:] = [renamed.get(value, value) for value in node.input]
            node.output[:] = [renamed.get(value, value) for value in node.output]
        used = {value for node in self._nodes for value in node.input}
        inputs = [_declare(name, t, t.shape) for name, t in self.call.inputs.items() if t and name in used]
        outputs = [_declare(name, self.call.outputs[name], None) for name in results]
        graph = helper.make_graph(self._nodes, self.call.op, inputs, outputs, self._constants)
        return helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", self.opset)])


def _declare(name: str, tensor: Tensor, shape: Sequence[int] | None) -> Any:
    return helper.make_tensor_value_info(name, ELEMENT_TYPES[tensor.dtype], shape)
