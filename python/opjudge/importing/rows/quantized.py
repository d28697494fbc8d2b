"""Operators on integers and 8-bit floats that stand for real values."""

from __future__ import annotations

import math
from typing import Any

from opjudge.abi import NARROW
from opjudge.importing.node import Node, Term
from opjudge.importing.rows.windows import convolved
from opjudge.importing.tensors import require


def _scales(n: Node, codes: str) -> dict[str, Any]:
    """The scale and the zero point, with an axis for each of x from theirs on."""
    axis, block, rank = n.attrs.get("axis", 1), n.attrs.get("block_size"), n[0].rank
    shape = (
        n[1].shape
        if block
        else ()
        if math.prod(n[1].shape) == 1
        else (*n[1].shape, *[1] * (rank - 1 - axis % rank))
    )
    zero_point = n.optional(2)
    require(codes not in NARROW or not any(n.numbers(2)), "an 8-bit float has a zero point")
    return {
        "scale": n[1].reshape(*shape),
        "zero_point": zero_point.reshape(*shape) if zero_point and codes not in NARROW else None,
        "block": [block if i == axis % rank else 1 for i in range(rank)] if block else None,
    }


def QuantizeLinear(n: Node) -> Term:
    require(n.attrs.get("saturate", 1) or n.y.dtype not in NARROW, "it does not saturate")
    return n.floating.then("quantize", to=n.y.dtype, **_scales(n, n.y.dtype))


def DequantizeLinear(n: Node) -> Term:
    scales = _scales(n, n[0].dtype)
    if n[0].dtype != "i32":
        return n[0].then("dequantize", to=n.y.dtype, **scales)
    require(not scales["block"], "its i32 values are scaled by block")
    codes = n[0].with_other("sub", scales["zero_point"]) if scales["zero_point"] else n[0]
    return codes.cast("f32").with_other("mul", scales["scale"]).cast(n.y.dtype)


def DynamicQuantizeLinear(n: Node) -> list[Term]:
    low, high = n[0].then("amin").then("clamp", max=0), n[0].then("amax").then("clamp", min=0)
    scale = (high - low) / 255
    zero_point = (-low / scale).then("clamp", min=0, max=255).then("round")
    y = ((n[0] / scale).then("round") + zero_point).then("clamp", min=0, max=255)
    return [y.cast("u8"), scale, zero_point.cast("u8")]


def _centred(codes: Term, zero_point: Term | None, trailing_axes: int) -> Term:
    """In f64, whose sums of such products are exact. A zero point of one axis has so many after it."""
    if not zero_point:
        return codes.cast("f64")
    shape = (*zero_point.shape, *[1] * trailing_axes) if zero_point.rank == 1 else zero_point.shape
    return (codes.cast("i32") - zero_point.cast("i32").reshape(*shape)).cast("f64")


def MatMulInteger(n: Node) -> Term:
    a, b = _centred(n[0], n.optional(2), min(n[0].rank - 1, 1)), _centred(n[1], n.optional(3), 0)
    return a.with_other("matmul", b).then("round").cast("i32")


def ConvInteger(n: Node) -> Term:
    x, weight = _centred(n[0], n.optional(2), 0), _centred(n[1], n.optional(3), n[1].rank - 1)
    return convolved(n, x, weight, None, n[1].shape[2:]).then("round").cast("i32")


def _real(n: Node, position: int, trailing_axes: int) -> Term:
    """From the codes, the scale and the zero point that stand there."""
    scale, zero_point = n[position + 1], n[position + 2]
    shape = () if math.prod(scale.shape) == 1 else (*scale.shape, *[1] * trailing_axes * (scale.rank == 1))
    require(n[position].dtype not in NARROW, "its codes are 8-bit floats")
    return n[position].then("dequantize", scale=scale.reshape(*shape), zero_point=zero_point.reshape(*shape))


def _requantized(n: Node, y: Term) -> Term:
    return y.then("quantize", scale=n[6].reshape(), zero_point=n[7].reshape(), to=n.y.dtype)


def QLinearMatMul(n: Node) -> Term:
    require(n.y.dtype != "i8", "ONNX's text saturates an i8 result, and its tests wrap it around")
    return _requantized(n, _real(n, 0, 1).with_other("matmul", _real(n, 3, 0)))


def QLinearConv(n: Node) -> Term:
    bias = n[8].cast("f32") * (n[1] * n[4]) if n.optional(8) else None
    return _requantized(n, convolved(n, _real(n, 0, 0), _real(n, 3, n[3].rank - 1), bias, n[3].shape[2:]))
