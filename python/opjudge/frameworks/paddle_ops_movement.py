"""The movements, indexing and the later reductions in Paddle, written as paddle_ops.py says."""

from __future__ import annotations

from typing import Any

import paddle
import paddle.nn.functional as F
from paddle import Tensor


def reshape(x: Tensor, *, shape: list[int]) -> Tensor:
    return paddle.reshape(x, shape)


def permute(x: Tensor, *, dims: list[int]) -> Tensor:
    return paddle.transpose(x, dims)


def slice(x: Tensor, *, dim: int, start: int | None, end: int | None, step: int) -> Tensor:
    axis = range(x.ndim)[dim]
    return paddle.strided_slice(x, [axis], [start or 0], [x.shape[axis] if end is None else end], [step])


def cat(x: Tensor, x1: Any, x2: Any, x3: Any, x4: Any, x5: Any, *, dim: int) -> Tensor:
    return paddle.concat([part for part in (x, x1, x2, x3, x4, x5) if part is not None], dim)


def flip(x: Tensor, *, dims: list[int]) -> Tensor:
    return paddle.flip(x, dims)


def roll(x: Tensor, *, shifts: list[int], dims: list[int] | None) -> Tensor:
    return paddle.roll(x, shifts, dims or None)


def expand(x: Tensor, *, shape: list[int]) -> Tensor:
    return paddle.expand(x, shape)


def repeat(x: Tensor, *, repeats: list[int]) -> Tensor:
    return paddle.tile(x, repeats)


def tril(x: Tensor, *, diagonal: int) -> Tensor:
    return paddle.tril(x, diagonal)


def triu(x: Tensor, *, diagonal: int) -> Tensor:
    return paddle.triu(x, diagonal)


def index_select(x: Tensor, index: Tensor, *, dim: int) -> Tensor:
    return paddle.index_select(x, index.reshape([-1]) if index.ndim == 0 else index, dim)


def amin(x: Tensor, *, dim: list[int] | None, keepdim: bool) -> Tensor:
    return paddle.amin(x, dim, keepdim)


def argmin(x: Tensor, *, dim: int | None, keepdim: bool) -> Tensor:
    return paddle.argmin(x, dim, keepdim)


def any(x: Tensor, *, dim: list[int] | None, keepdim: bool) -> Tensor:
    return paddle.any(x, dim, keepdim)


def all(x: Tensor, *, dim: list[int] | None, keepdim: bool) -> Tensor:
    return paddle.all(x, dim, keepdim)


def logsumexp(x: Tensor, *, dim: list[int] | None, keepdim: bool) -> Tensor:
    return paddle.logsumexp(x, dim, keepdim)


def prod(x: Tensor, *, dim: int | None, keepdim: bool) -> Tensor:
    return paddle.prod(x if x.is_floating_point() else x.astype("int64"), dim, keepdim)


def cumprod(x: Tensor, *, dim: int) -> Tensor:
    return paddle.cumprod(x if x.is_floating_point() else x.astype("int64"), dim)


def instance_norm(x: Tensor, weight: Tensor | None, bias: Tensor | None, *, eps: float) -> Tensor:
    return F.instance_norm(x, weight=weight, bias=bias, eps=eps)
