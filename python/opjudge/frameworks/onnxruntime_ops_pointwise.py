"""The pointwise operators as ONNX nodes, written as onnxruntime_ops.py says."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from onnx import helper

from opjudge.abi import FLOATING
from opjudge.frameworks.onnx_graph import ELEMENT_TYPES, Graph
from opjudge.frameworks.onnxruntime_ops import _allowed_in_onnx, _require


def _node(op_type: str, **attrs: Any) -> Callable[..., str]:
    return lambda g, *inputs: g.node(op_type, *inputs, **attrs)


relu = _node("Relu")
sigmoid = _node("Sigmoid")
tanh = _node("Tanh")
mish = _node("Mish")
hardswish = _node("HardSwish")
softsign = _node("Softsign")
floor = _node("Floor")
ceil = _node("Ceil")
round = _node("Round")
sign = _node("Sign")
neg = _node("Neg")
abs = _node("Abs")
exp = _node("Exp")
log = _node("Log")
sqrt = _node("Sqrt")
reciprocal = _node("Reciprocal")
sin = _node("Sin")
cos = _node("Cos")
erf = _node("Erf")
mul = _node("Mul")
div = _node("Div")
pow = _node("Pow")
eq = _node("Equal")
lt = _node("Less")
le = _node("LessOrEqual")
gt = _node("Greater")
ge = _node("GreaterOrEqual")
isnan = _node("IsNaN")
isinf = _node("IsInf")
logical_and = _node("And")
logical_or = _node("Or")
logical_xor = _node("Xor")
logical_not = _node("Not")
bitwise_and = _node("BitwiseAnd")
bitwise_or = _node("BitwiseOr")
bitwise_xor = _node("BitwiseXor")
bitwise_not = _node("BitwiseNot")
where = _node("Where")
bitwise_left_shift = _node("BitShift", direction="LEFT")
bitwise_right_shift = _node("BitShift", direction="RIGHT")


def _number(g: Graph, value: float | None) -> str:
    if value is None:
        return ""
    return g.constant([value if g.call.dtype in FLOATING else int(value)], [], g.call.dtype)


def leaky_relu(g: Graph, x: str, *, negative_slope: float) -> str:
    return g.node("LeakyRelu", x, alpha=g.single("negative_slope", negative_slope))


def gelu(g: Graph, x: str, *, approximate: str) -> str:
    return g.node("Gelu", x, approximate=approximate)


def silu(g: Graph, x: str) -> str:
    """As exporters write it. ONNX Runtime fuses the two nodes."""
    return g.node("Mul", x, g.node("Sigmoid", x))


def rsqrt(g: Graph, x: str) -> str:
    return g.node("Reciprocal", g.node("Sqrt", x))


def trunc(g: Graph, x: str) -> str:
    return g.node("Where", g.node("Less", x, _number(g, 0)), g.node("Ceil", x), g.node("Floor", x))


def softplus(g: Graph, x: str, *, beta: float, threshold: float) -> str:
    _require(beta == 1 and threshold >= 20 and g.call.dtype != "f64", "ONNX has no beta and no threshold")
    return g.node("Softplus", x)


def elu(g: Graph, x: str, *, alpha: float, scale: float, input_scale: float) -> str:
    _require(input_scale == 1, "ONNX has no input_scale")
    if scale == 1:
        return g.node("Elu", x, alpha=g.single("alpha", alpha))
    return g.node("Selu", x, alpha=g.single("alpha", alpha), gamma=g.single("scale", scale))


def selu(g: Graph, x: str) -> str:
    _require(g.call.dtype != "f64", "ONNX rounds the constants to f32")
    return g.node("Selu", x)


def hardsigmoid(g: Graph, x: str) -> str:
    return g.node("HardSigmoid", x, alpha=g.single("the slope", 1 / 6))


def clamp(g: Graph, x: str, *, min: float | None, max: float | None) -> str:
    _require(
        not g.call.may_be_invalid or not g.call[x].count, "the bounds are tensors, which may hold anything"
    )
    is_crossed = min is not None and max is not None and min > max
    _require(not (is_crossed and g.is_before(11)), "before opset 11, min is at most max")
    if g.call.dtype in FLOATING:  # in ONNX a bound that is left out is the dtype's last finite number
        min, max = -math.inf if min is None else min, math.inf if max is None else max
    return g.node("Clip", x, _number(g, min), _number(g, max))


def hardtanh(g: Graph, x: str, *, min_val: float, max_val: float) -> str:
    return clamp(g, x, min=min_val, max=max_val)


def add(g: Graph, a: str, b: str, *, alpha: float) -> str:
    _require(alpha == 1 or (g.is_step and g.call.dtype in ("f32", "f64")), "ONNX has no alpha")
    return g.node(g.call.op.capitalize(), a, b if alpha == 1 else g.node("Mul", b, _number(g, alpha)))


sub = add


def maximum(g: Graph, a: str, b: str) -> str:
    _require(g.shape(a) == g.shape(b) or not g.is_before(8), "before opset 8, it does not broadcast")
    return g.node("Max" if g.call.op == "maximum" else "Min", a, b)


minimum = maximum


def ne(g: Graph, a: str, b: str) -> str:
    return g.node("Not", g.node("Equal", a, b))


def _divisor(g: Graph, b: str) -> str:
    """A divisor of 0 leaves its element unspecified, and must not fail the others."""
    _require(g.call.dtype not in FLOATING, "ONNX also divides floating values")
    return g.node("Where", g.node("Equal", b, _number(g, 0)), _number(g, 1), b)


def trunc_divide(g: Graph, a: str, b: str) -> str:
    return g.node("Div", a, _divisor(g, b))


def floor_divide(g: Graph, a: str, b: str) -> str:
    """Div rounds toward zero, so it is one too high where the two kinds of remainder differ."""
    divisor = _divisor(g, b)
    quotient = g.node("Div", a, divisor)
    is_floor = g.node("Equal", g.node("Sub", a, g.node("Mul", quotient, divisor)), g.node("Mod", a, divisor))
    return g.node("Where", is_floor, quotient, g.node("Sub", quotient, _number(g, 1)))


def remainder(g: Graph, a: str, b: str) -> str:
    return g.node("Mod", a, _divisor(g, b))


def cast(g: Graph, x: str, *, to: str, saturate: bool) -> str:
    _require(not saturate, "ONNX saturates only to fp8")
    return g.node("Cast", x, to=ELEMENT_TYPES[to])


def fill(g: Graph, *, shape: list[int], value: float, dtype: str | None) -> str:
    _allowed_in_onnx(g, min(shape, default=0) >= 0, "any value, which the model holds already rounded")
    held = value if g.call.dtype in FLOATING else int(value)
    if g.is_step and set(shape) <= {1}:  # fusions look for their numbers among the constants
        return g.node("Identity", g.constant([held], shape, dtype or g.call.dtype))
    filler = helper.make_tensor("value", ELEMENT_TYPES[dtype or g.call.dtype], [1], [held])
    return g.node("ConstantOfShape", g.ints(shape), value=filler)
