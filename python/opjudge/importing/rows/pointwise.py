"""Operators that work element by element."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import reduce

from opjudge.abi import NARROW
from opjudge.importing.node import Node, Term
from opjudge.importing.tensors import require


def _unary(op: str) -> Callable[[Node], Term]:
    return lambda n: n[0].then(op)


def _binary(op: str) -> Callable[[Node], Term]:
    def row(n: Node) -> Term:
        require("axis" not in n.attrs, "it broadcasts along an axis, as before opset 7")
        return n[0].with_other(op, n[1])

    return row


def _variadic(op: str) -> Callable[[Node], Term]:
    return lambda n: reduce(lambda a, b: a.with_other(op, b), n.terms)


Abs = _unary("abs")
BitwiseNot = _unary("bitwise_not")
Ceil = _unary("ceil")
Cos = _unary("cos")
Erf = _unary("erf")
Exp = _unary("exp")
Floor = _unary("floor")
HardSwish = _unary("hardswish")
IsNaN = _unary("isnan")
Log = _unary("log")
Mish = _unary("mish")
Neg = _unary("neg")
Not = _unary("logical_not")
Reciprocal = _unary("reciprocal")
Round = _unary("round")
Sigmoid = _unary("sigmoid")
Sign = _unary("sign")
Sin = _unary("sin")
Softsign = _unary("softsign")
Sqrt = _unary("sqrt")
Tanh = _unary("tanh")

Add = _binary("add")
And = _binary("logical_and")
BitwiseAnd = _binary("bitwise_and")
BitwiseOr = _binary("bitwise_or")
BitwiseXor = _binary("bitwise_xor")
Equal = _binary("eq")
Greater = _binary("gt")
GreaterOrEqual = _binary("ge")
Less = _binary("lt")
LessOrEqual = _binary("le")
Mul = _binary("mul")
Or = _binary("logical_or")
Sub = _binary("sub")
Xor = _binary("logical_xor")

Max = _variadic("maximum")
Min = _variadic("minimum")
Sum = _variadic("add")


def Mean(n: Node) -> Term:
    return Sum(n) / len(n.inputs)


def Div(n: Node) -> Term:
    return _binary("div" if n[0].is_floating else "trunc_divide")(n)


def Mod(n: Node) -> Term:
    if not n.attrs.get("fmod"):
        return n[0].with_other("remainder", n[1])
    quotient = (n[0] / n[1]).then("trunc") if n[0].is_floating else n[0].with_other("trunc_divide", n[1])
    return n.where(quotient.with_other("eq", 0), n[0], n[0] - quotient * n[1])  # even if b is infinite


def Pow(n: Node) -> Term:
    require("axis" not in n.attrs, "it broadcasts along an axis, as before opset 7")
    if n.floating.dtype == n[1].dtype or not n[1].is_floating:
        return n[0].with_other("pow", n[1].cast(n[0].dtype))
    wide = "f64" if "f64" in (n[0].dtype, n[1].dtype) else "f32"
    return n[0].cast(wide).with_other("pow", n[1].cast(wide)).cast(n[0].dtype)


def BitShift(n: Node) -> Term:
    return _binary(f"bitwise_{n.attrs['direction'].lower()}_shift")(n)


def Where(n: Node) -> Term:
    return n.where(*n.terms)


def IsInf(n: Node) -> Term:
    below, above = n.attrs.get("detect_negative", 1), n.attrs.get("detect_positive", 1)
    if below and above:
        return n[0].then("isinf")
    return n[0].with_other("eq", math.inf if above else -math.inf if below else math.nan)


def Cast(n: Node) -> Term:
    saturates = n.y.dtype in NARROW and n.attrs.get("saturate", 1)
    return n[0].then("cast", to=n.y.dtype, saturate=True if saturates else None)


CastLike = Cast


def BitCast(n: Node) -> Term:
    return n[0].then("bitcast", to=n.y.dtype)


def Clip(n: Node) -> Term:
    """A bound that is left out is the dtype's last finite number, but runtimes let an infinity pass."""
    x, bounds = n[0], {"maximum": n.optional(1), "minimum": n.optional(2)}
    if all(bound.is_fixed for bound in bounds.values() if bound):
        low, high = n.numbers(1, "min") or [None], n.numbers(2, "max") or [None]
        return x.then("clamp", min=low[0], max=high[0]) if low + high != [None, None] else x
    for op, bound in bounds.items():
        x = x.with_other(op, bound.reshape()) if bound else x
    return x


def Relu(n: Node) -> Term:
    return n[0].then("relu") if n[0].is_floating else n[0].then("clamp", min=0)


def LeakyRelu(n: Node) -> Term:
    return n[0].then("leaky_relu", negative_slope=n.real("alpha", 0.01))


def PRelu(n: Node) -> Term:
    require(n.opset >= 7, "its slope goes by channel, as before opset 7")
    return n.where(n[0].with_other("lt", 0), n[0] * n[1], n[0])


def ThresholdedRelu(n: Node) -> Term:
    return n.where(n[0].with_other("gt", n.real("alpha", 1)), n[0], 0)


def Shrink(n: Node) -> Term:
    x, limit, bias = n.floating, n.real("lambd", 0.5), n.real("bias", 0)
    return n.where(x.with_other("lt", -limit), x + bias, n.where(x.with_other("gt", limit), x - bias, 0))


def Elu(n: Node) -> Term:
    return n[0].then("elu", alpha=n.real("alpha", 1))


def Selu(n: Node) -> Term:
    alpha, gamma = n.real("alpha", 1.6732632423543772), n.real("gamma", 1.0507009873554805)
    return n[0].then("elu", alpha=alpha, scale=gamma)


def Celu(n: Node) -> Term:
    return n[0].then("elu", alpha=n.real("alpha", 1), input_scale=1 / n.real("alpha", 1))


def Softplus(n: Node) -> Term:
    """From 40 on, it is x in every dtype."""
    return n[0].then("softplus", threshold=40 if n[0].dtype == "f64" else None)


def HardSigmoid(n: Node) -> Term:
    return (n[0] * n.real("alpha", 0.2) + n.real("beta", 0.5)).then("clamp", min=0, max=1)


def Gelu(n: Node) -> Term:
    x, form = n[0], n.attrs.get("approximate", "none")
    if x.dtype != "f64" or form == "none":
        return x.then("gelu", approximate=form)
    inner = (x + x * x * x * n.rounded_constant(0.044715)) * n.rounded_constant(2 / math.pi).then("sqrt")
    return x * 0.5 * (inner.then("tanh") + 1)


def Swish(n: Node) -> Term:
    alpha = n.real("alpha", 1)
    return n[0].then("silu") if alpha == 1 else n[0] * (n[0] * alpha).then("sigmoid")


def Tan(n: Node) -> Term:
    return n[0].then("sin") / n[0].then("cos")


def Sinh(n: Node) -> Term:
    return (n[0].then("expm1") - (-n[0]).then("expm1")) * 0.5


def Cosh(n: Node) -> Term:
    return (n[0].then("exp") + (-n[0]).then("exp")) * 0.5


def Asinh(n: Node) -> Term:
    size, square = n[0].then("abs"), n[0] * n[0]
    return (size + square / ((square + 1).then("sqrt") + 1)).then("log1p") * n[0].then("sign")


def Acosh(n: Node) -> Term:
    return ((n[0] - 1).then("sqrt") * (n[0] + 1).then("sqrt") + n[0]).then("log")


def Atanh(n: Node) -> Term:
    return (n[0].then("log1p") - (-n[0]).then("log1p")) * 0.5


def Dropout(n: Node) -> list[Term | None]:
    drops = any(n.numbers(2)) and (n.numbers(1) or [0.5])[0] != 0
    require(not drops and (n.opset >= 7 or n.attrs.get("is_test")), "it drops elements at random")
    has_mask = n.wants(1) and n.opset >= 12  # before, the mask of inference was not specified
    return [n[0], n.step("fill", shape=n[0].shape, value=1, dtype="bool") if has_mask else None]
