"""The pointwise operators in PyTorch, written as torch_ops.py says."""

from __future__ import annotations

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor


def relu(x: Tensor) -> Tensor:
    return torch.relu(x)


def leaky_relu(x: Tensor, *, negative_slope: float) -> Tensor:
    return F.leaky_relu(x, negative_slope)


def sigmoid(x: Tensor) -> Tensor:
    return torch.sigmoid(x)


def tanh(x: Tensor) -> Tensor:
    return torch.tanh(x)


def gelu(x: Tensor, *, approximate: str) -> Tensor:
    return F.gelu(x, approximate=approximate)


def silu(x: Tensor) -> Tensor:
    return F.silu(x)


def floor(x: Tensor) -> Tensor:
    return torch.floor(x)


def add(a: Tensor, b: Tensor, *, alpha: float) -> Tensor:
    return torch.add(a, b, alpha=int(alpha) if alpha.is_integer() else alpha)


def sub(a: Tensor, b: Tensor, *, alpha: float) -> Tensor:
    return torch.sub(a, b, alpha=int(alpha) if alpha.is_integer() else alpha)


def mul(a: Tensor, b: Tensor) -> Tensor:
    return torch.mul(a, b)


def div(a: Tensor, b: Tensor) -> Tensor:
    return torch.div(a, b)


def pow(a: Tensor, b: Tensor) -> Tensor:
    return torch.pow(a, b)


def fill(*, shape: list[int], value: float, dtype: torch.dtype, device: str) -> Tensor:
    return torch.full(shape, value, dtype=dtype, device=device)


def ceil(x: Tensor) -> Tensor:
    return torch.ceil(x)


def trunc(x: Tensor) -> Tensor:
    return torch.trunc(x)


def round(x: Tensor) -> Tensor:
    return torch.round(x)


def sign(x: Tensor) -> Tensor:
    return torch.sign(x)


def neg(x: Tensor) -> Tensor:
    return torch.neg(x)


def abs(x: Tensor) -> Tensor:
    return torch.abs(x)


def exp(x: Tensor) -> Tensor:
    return torch.exp(x)


def expm1(x: Tensor) -> Tensor:
    return torch.expm1(x)


def log(x: Tensor) -> Tensor:
    return torch.log(x)


def log2(x: Tensor) -> Tensor:
    return torch.log2(x)


def log1p(x: Tensor) -> Tensor:
    return torch.log1p(x)


def sqrt(x: Tensor) -> Tensor:
    return torch.sqrt(x)


def rsqrt(x: Tensor) -> Tensor:
    return torch.rsqrt(x)


def reciprocal(x: Tensor) -> Tensor:
    return torch.reciprocal(x)


def sin(x: Tensor) -> Tensor:
    return torch.sin(x)


def cos(x: Tensor) -> Tensor:
    return torch.cos(x)


def erf(x: Tensor) -> Tensor:
    return torch.erf(x)


def isnan(x: Tensor) -> Tensor:
    return torch.isnan(x)


def isinf(x: Tensor) -> Tensor:
    return torch.isinf(x)


def logical_not(x: Tensor) -> Tensor:
    return torch.logical_not(x)


def bitwise_not(x: Tensor) -> Tensor:
    return torch.bitwise_not(x)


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
    return torch.maximum(a, b)


def minimum(a: Tensor, b: Tensor) -> Tensor:
    return torch.minimum(a, b)


def logical_and(a: Tensor, b: Tensor) -> Tensor:
    return torch.logical_and(a, b)


def logical_or(a: Tensor, b: Tensor) -> Tensor:
    return torch.logical_or(a, b)


def logical_xor(a: Tensor, b: Tensor) -> Tensor:
    return torch.logical_xor(a, b)


def bitwise_and(a: Tensor, b: Tensor) -> Tensor:
    return torch.bitwise_and(a, b)


def bitwise_or(a: Tensor, b: Tensor) -> Tensor:
    return torch.bitwise_or(a, b)


def bitwise_xor(a: Tensor, b: Tensor) -> Tensor:
    return torch.bitwise_xor(a, b)


def bitwise_left_shift(a: Tensor, b: Tensor) -> Tensor:
    return torch.bitwise_left_shift(a, b)


def bitwise_right_shift(a: Tensor, b: Tensor) -> Tensor:
    return torch.bitwise_right_shift(a, b)


def where(condition: Tensor, a: Tensor, b: Tensor) -> Tensor:
    return torch.where(condition, a, b)


def exp2(x: Tensor) -> Tensor:
    return torch.exp2(x)


def log_sigmoid(x: Tensor) -> Tensor:
    return F.logsigmoid(x)


def hardsigmoid(x: Tensor) -> Tensor:
    return F.hardsigmoid(x)


def elu(x: Tensor, *, alpha: float, scale: float, input_scale: float) -> Any:
    return torch.ops.aten.elu(x, alpha, scale, input_scale)


def clamp(x: Tensor, *, min: float | None, max: float | None) -> Tensor:
    return torch.clamp(
        x,
        *[
            int(bound) if bound is not None and bound.is_integer() and -(2**53) < bound < 2**53 else bound
            for bound in (min, max)
        ],
    )


def eq(a: Tensor, b: Tensor) -> Tensor:
    return torch.eq(a, b)


def ne(a: Tensor, b: Tensor) -> Tensor:
    return torch.ne(a, b)


def lt(a: Tensor, b: Tensor) -> Tensor:
    return torch.lt(a, b)


def le(a: Tensor, b: Tensor) -> Tensor:
    return torch.le(a, b)


def gt(a: Tensor, b: Tensor) -> Tensor:
    return torch.gt(a, b)


def ge(a: Tensor, b: Tensor) -> Tensor:
    return torch.ge(a, b)


# A divisor of 0 leaves its element unspecified, and must not fail the others.


def floor_divide(a: Tensor, b: Tensor) -> Tensor:
    divisor = b if b.bool().all() else torch.where(b == 0, torch.ones_like(b), b)
    return torch.floor_divide(a, divisor)


def trunc_divide(a: Tensor, b: Tensor) -> Tensor:
    divisor = b if b.bool().all() else torch.where(b == 0, torch.ones_like(b), b)
    return torch.div(a, divisor, rounding_mode="trunc")


def remainder(a: Tensor, b: Tensor) -> Tensor:
    divisor = b if b.bool().all() else torch.where(b == 0, torch.ones_like(b), b)
    return torch.remainder(a, divisor)
