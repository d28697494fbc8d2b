"""The movements, indexing and the later reductions in PyTorch, written as torch_ops.py says."""

from __future__ import annotations

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor


def reshape(x: Tensor, *, shape: list[int]) -> Tensor:
    return x.reshape(shape)


def stop_gradient(x: Tensor) -> Tensor:
    return x.detach()


def permute(x: Tensor, *, dims: list[int]) -> Tensor:
    return x.permute(dims)


def slice(x: Tensor, *, dim: int, start: int | None, end: int | None, step: int) -> Any:
    return torch.ops.aten.slice(x, dim, start, end, step)


def slice_scatter(x: Tensor, src: Tensor, **attrs: Any) -> Tensor:
    return torch.slice_scatter(x, src, **attrs)


def cat(x: Tensor, x1: Any, x2: Any, x3: Any, x4: Any, x5: Any, *, dim: int) -> Tensor:
    return torch.cat([part for part in (x, x1, x2, x3, x4, x5) if part is not None], dim)


def flip(x: Tensor, *, dims: list[int]) -> Tensor:
    return torch.flip(x, dims)


def roll(x: Tensor, *, shifts: list[int], dims: list[int] | None) -> Tensor:
    return torch.roll(x, shifts, dims or ())


def expand(x: Tensor, *, shape: list[int]) -> Tensor:
    return x.expand(shape)


def repeat(x: Tensor, *, repeats: list[int]) -> Tensor:
    return x.repeat(repeats)


def tril(x: Tensor, *, diagonal: int) -> Tensor:
    return torch.tril(x, diagonal)


def triu(x: Tensor, *, diagonal: int) -> Tensor:
    return torch.triu(x, diagonal)


def arange(*, start: float, end: float, step: float, dtype: torch.dtype, device: str) -> Tensor:
    return torch.arange(start, end, step, dtype=dtype, device=device)


def index_select(x: Tensor, index: Tensor, *, dim: int) -> Tensor:
    return torch.index_select(x, dim, index)


def index(x: Tensor, index: Tensor, index1: Any, index2: Any, index3: Any, *, dim: int) -> Any:
    given = [i for i in (index, index1, index2, index3) if i is not None]
    return torch.ops.aten.index(x, [None] * range(x.ndim)[dim] + given)


def index_put(
    x: Tensor,
    values: Tensor,
    index: Tensor,
    index1: Any,
    index2: Any,
    index3: Any,
    *,
    dim: int,
    accumulate: bool,
) -> Any:
    given = [i for i in (index, index1, index2, index3) if i is not None]
    return torch.ops.aten.index_put(x, [None] * range(x.ndim)[dim] + given, values, accumulate)


def index_add(x: Tensor, index: Tensor, source: Tensor, *, dim: int, alpha: float) -> Tensor:
    return torch.index_add(x, dim, index, source, alpha=alpha if x.is_floating_point() else int(alpha))


def scatter(x: Tensor, index: Tensor, src: Tensor, *, dim: int) -> Tensor:
    return torch.scatter(x, dim, index, src)


def scatter_reduce(x: Tensor, index: Tensor, src: Tensor, *, dim: int, **attrs: Any) -> Tensor:
    return torch.scatter_reduce(x, dim, index, src, **attrs)


def amin(x: Tensor, *, dim: list[int] | None, keepdim: bool) -> Tensor:
    return torch.amin(x, () if dim is None else dim, keepdim)


def argmin(x: Tensor, *, dim: int | None, keepdim: bool) -> Tensor:
    return torch.argmin(x, dim, keepdim)


def max(x: Tensor, *, dim: int, keepdim: bool) -> Any:
    return torch.max(x, dim, keepdim)


def min(x: Tensor, *, dim: int, keepdim: bool) -> Any:
    return torch.min(x, dim, keepdim)


def any(x: Tensor, *, dim: list[int] | None, keepdim: bool) -> Tensor:
    return torch.any(x, tuple(dim) if dim else None, keepdim).bool()


def all(x: Tensor, *, dim: list[int] | None, keepdim: bool) -> Tensor:
    return torch.all(x, tuple(dim) if dim else None, keepdim).bool()


def var(x: Tensor, *, dim: list[int] | None, keepdim: bool, correction: float) -> Tensor:
    return torch.var(x, dim or None, correction=correction, keepdim=keepdim)


def logsumexp(x: Tensor, *, dim: list[int] | None, keepdim: bool) -> Tensor:
    return torch.logsumexp(x, dim or list(range(x.ndim or 1)), keepdim)


def vector_norm(x: Tensor, *, dim: list[int] | None, keepdim: bool, ord: float) -> Any:
    return torch.linalg.vector_norm(x, ord, dim or None, keepdim)


def prod(x: Tensor, *, dim: int | None, keepdim: bool) -> Tensor:
    if dim is None:
        return torch.prod(x).reshape([1] * x.ndim * keepdim)
    return torch.prod(x, dim, keepdim)


def cumprod(x: Tensor, *, dim: int) -> Tensor:
    return torch.cumprod(x, dim)


def instance_norm(x: Tensor, weight: Tensor | None, bias: Tensor | None, *, eps: float) -> Tensor:
    return F.instance_norm(x, weight=weight, bias=bias, eps=eps)
