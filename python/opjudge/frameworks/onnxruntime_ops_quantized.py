"""The operators on integer codes as ONNX nodes, written as onnxruntime_ops.py says."""

from __future__ import annotations

from typing import Any

from opjudge.frameworks.onnx_graph import Graph
from opjudge.frameworks.onnxruntime_ops import _require


def _scaled(g: Graph, op_type: str, codes: str, real: str, block: Any) -> str:
    """With one scale for the tensor, or one for each position along an axis."""
    _require(not g.call.may_be_invalid, "the nodes are made from the shapes")
    x, scale, zero_point = g.shape("x"), g.call["scale"], g.call.inputs["zero_point"]
    _require(scale.dtype == real, "the scale has the dtype of the real values")
    _require(not zero_point or zero_point.dtype == codes, "the zero point has the dtype of the codes")
    axes = [axis for axis, size in enumerate(scale.shape, len(x) - scale.rank) if size != 1]
    _require(
        not block and len(axes) <= 1 and all(x[axis] == scale.count for axis in axes),
        "ONNX has no such blocks",
    )
    shape = [x[axis] for axis in axes]
    zeros = (
        g.node("Reshape", "zero_point", g.ints(shape))
        if zero_point
        else g.constant([0] * scale.count, shape, codes)
    )
    return g.node(
        op_type, "x", g.node("Reshape", "scale", g.ints(shape)), zeros, axis=axes[0] if axes else None
    )


def quantize(g: Graph, *_: str, to: str, block: Any) -> str:
    return _scaled(g, "QuantizeLinear", to, g.call["x"].dtype, block)


def dequantize(g: Graph, *_: str, to: str, block: Any) -> str:
    return _scaled(g, "DequantizeLinear", g.call["x"].dtype, to, block)


def int_matmul(g: Graph, a: str, b: str) -> str:
    _require(len(g.shape(a)) == len(g.shape(b)) == 2, "ONNX allows any rank")
    return g.node("MatMulInteger", a, g.node("Transpose", b))
