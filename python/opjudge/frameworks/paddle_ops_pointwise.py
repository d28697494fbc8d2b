"""The pointwise operators in Paddle, written as paddle_ops.py says."""

from __future__ import annotations

from typing import Any

import paddle
import paddle.nn.functional as F
from paddle import Tensor


def relu(x: Tensor) -> Tensor:
    return F.relu(x)


def leaky_relu(x: Tensor, *, negative_slope: float) -> Tensor:
    return F.leaky_relu(x, negative_slope)


def sigmoid(x: Tensor) -> Tensor:
    return F.sigmoid(x)


def tanh(x: Tensor) -> Tensor:
    return paddle.tanh(x)


def gelu(x: Tensor, *, approximate: str) -> Tensor:
    return F.gelu(x, approximate == "tanh")


def silu(x: Tensor) -> Tensor:
    return F.silu(x)


def floor(x: Tensor) -> Tensor:
    return paddle.floor(x)


def add(a: Tensor, b: Tensor, *, alpha: float) -> Tensor:
    return paddle.add(a, b, alpha=int(alpha) if alpha.is_integer() else alpha)


def sub(a: Tensor, b: Tensor, *, alpha: float) -> Tensor:
    return paddle.subtract(a, b, alpha=int(alpha) if alpha.is_integer() else alpha)


def mul(a: Tensor, b: Tensor) -> Tensor:
    return paddle.multiply(a, b)


def div(a: Tensor, b: Tensor) -> Tensor:
    return paddle.divide(a, b)


def pow(a: Tensor, b: Tensor) -> Tensor:
    return paddle.pow(a, b)


def cast(x: Tensor, *, to: str, saturate: bool) -> Tensor:
    names = {"f16": "float16", "bf16": "bfloat16", "f32": "float32", "f64": "float64"}
    names |= {"i32": "int32", "i64": "int64", "u8": "uint8", "bool": "bool"}
    return paddle.cast(x, names[to])


def fill(*, shape: list[int], value: float, dtype: Any) -> Tensor:
    return paddle.full(shape, value, dtype)


def ceil(x: Tensor) -> Tensor:
    return paddle.ceil(x)


def trunc(x: Tensor) -> Tensor:
    return paddle.trunc(x)


def round(x: Tensor) -> Tensor:
    return paddle.round(x)


def sign(x: Tensor) -> Tensor:
    return paddle.sign(x)


def neg(x: Tensor) -> Tensor:
    return paddle.neg(x)


def abs(x: Tensor) -> Tensor:
    return paddle.abs(x)


def exp(x: Tensor) -> Tensor:
    return paddle.exp(x)


def expm1(x: Tensor) -> Tensor:
    return paddle.expm1(x)


def log(x: Tensor) -> Tensor:
    return paddle.log(x)


def log2(x: Tensor) -> Tensor:
    return paddle.log2(x)


def log1p(x: Tensor) -> Tensor:
    return paddle.log1p(x)


def sqrt(x: Tensor) -> Tensor:
    return paddle.sqrt(x)


def rsqrt(x: Tensor) -> Tensor:
    return paddle.rsqrt(x)


def reciprocal(x: Tensor) -> Tensor:
    return paddle.reciprocal(x)


def sin(x: Tensor) -> Tensor:
    return paddle.sin(x)


def cos(x: Tensor) -> Tensor:
    return paddle.cos(x)


def erf(x: Tensor) -> Tensor:
    return paddle.erf(x)


def isnan(x: Tensor) -> Tensor:
    return paddle.isnan(x)


def isinf(x: Tensor) -> Tensor:
    return paddle.isinf(x)


def logical_not(x: Tensor) -> Tensor:
    return paddle.logical_not(x)


def bitwise_not(x: Tensor) -> Tensor:
    return paddle.bitwise_not(x)


def selu(x: Tensor) -> Tensor:
    return F.selu(x)


def mish(x: Tensor) -> Tensor:
    return F.mish(x)


def hardswish(x: Tensor) -> Tensor:
    return F.hardswish(x)


def softsign(x: Tensor) -> Tensor:
    return F.softsign(x)


def softplus(x: Tensor, *, beta: float, threshold: float) -> Tensor:
    return F.softplus(x, beta, threshold)


def hardtanh(x: Tensor, *, min_val: float, max_val: float) -> Tensor:
    return F.hardtanh(x, min_val, max_val)


def maximum(a: Tensor, b: Tensor) -> Tensor:
    return paddle.maximum(a, b)


def minimum(a: Tensor, b: Tensor) -> Tensor:
    return paddle.minimum(a, b)


def logical_and(a: Tensor, b: Tensor) -> Tensor:
    return paddle.logical_and(a, b)


def logical_or(a: Tensor, b: Tensor) -> Tensor:
    return paddle.logical_or(a, b)


def logical_xor(a: Tensor, b: Tensor) -> Tensor:
    return paddle.logical_xor(a, b)


def bitwise_and(a: Tensor, b: Tensor) -> Tensor:
    return paddle.bitwise_and(a, b)


def bitwise_or(a: Tensor, b: Tensor) -> Tensor:
    return paddle.bitwise_or(a, b)


def bitwise_xor(a: Tensor, b: Tensor) -> Tensor:
    return paddle.bitwise_xor(a, b)


def bitwise_left_shift(a: Tensor, b: Tensor) -> Tensor:
    return paddle.bitwise_left_shift(a, b)


def bitwise_right_shift(a: Tensor, b: Tensor) -> Tensor:
    return paddle.bitwise_right_shift(a, b)


def where(condition: Tensor, a: Tensor, b: Tensor) -> Tensor:
    return paddle.where(condition, a, b)


def log_sigmoid(x: Tensor) -> Tensor:
    return F.log_sigmoid(x)


def hardsigmoid(x: Tensor) -> Tensor:
    return F.hardsigmoid(x, 1 / 6)


def elu(x: Tensor, *, alpha: float, scale: float, input_scale: float) -> Tensor:
    return F.elu(x, alpha)


def clamp(x: Tensor, *, min: float | None, max: float | None) -> Tensor:
    return paddle.clip(
        x,
        *[
            int(bound) if bound is not None and bound.is_integer() and -(2**53) < bound < 2**53 else bound
            for bound in (min, max)
        ],
    )


def eq(a: Tensor, b: Tensor) -> Tensor:
    return paddle.equal(a, b)


def ne(a: Tensor, b: Tensor) -> Tensor:
    return paddle.not_equal(a, b)


def lt(a: Tensor, b: Tensor) -> Tensor:
    return paddle.less_than(a, b)


def le(a: Tensor, b: Tensor) -> Tensor:
    return paddle.less_equal(a, b)


def gt(a: Tensor, b: Tensor) -> Tensor:
    return paddle.greater_than(a, b)


def ge(a: Tensor, b: Tensor) -> Tensor:
    return paddle.greater_equal(a, b)


# A divisor of 0 leaves its element unspecified, and must not fail the others.


def floor_divide(a: Tensor, b: Tensor) -> Tensor:
    divisor = b if b.astype("bool").all() else paddle.where(b == 0, paddle.ones_like(b), b)
    return paddle.floor_divide(a, divisor)


def remainder(a: Tensor, b: Tensor) -> Tensor:
    divisor = b if b.astype("bool").all() else paddle.where(b == 0, paddle.ones_like(b), b)
    return paddle.remainder(a, divisor)
