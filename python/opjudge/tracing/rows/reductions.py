"""Reductions, scans and selections along axes."""

from __future__ import annotations

from functools import partial
from typing import Any

import torch
from torch import Tensor

from opjudge.errors import require
from opjudge.tracing.table import ATEN, Use, aten

_WITH_INDICES = ("y", "indices")
_MOST_PREFIX_ELEMENTS = 2**24


def _reduction(
    op: str, x: Tensor, dim: Any = None, keepdim: bool = False, dtype: Any = None, **attrs: Any
) -> Use:
    """A `dtype` shows in the result, to which the operand is cast."""
    op = {"amax": "any", "amin": "all"}.get(op, op) if x.dtype == torch.bool else op
    return Use(op, {"x": x}, {"dim": dim if x.ndim and dim != [] else None, "keepdim": keepdim, **attrs})


def _position(op: str, x: Tensor, dim: int | None = None, keepdim: bool = False) -> Use:
    return Use(op, {"x": x}, {"dim": dim if x.ndim else None, "keepdim": keepdim}, dtype=x.dtype)


def _extreme(op: str, x: Tensor, dim: int, keepdim: bool = False) -> Use:
    return Use(op, {"x": x}, {"dim": dim, "keepdim": keepdim}, _WITH_INDICES)


def _line(op: str, x: Tensor, dim: int, *_half_to_float: bool, dtype: Any = None) -> Use:
    return Use(op, {"x": x}, {"dim": dim})


ATEN |= {
    op: partial(_reduction, op) for op in ("sum", "mean", "prod", "amax", "amin", "logsumexp", "any", "all")
}
ATEN |= {op: partial(_position, op) for op in ("argmax", "argmin")}
ATEN |= {f"{op}.default": ATEN[f"a{op}"] for op in ("max", "min")}
ATEN |= {f"{op}.dim": partial(_extreme, op) for op in ("max", "min")}
ATEN |= {op: partial(_line, op.lstrip("_")) for op in ("cumsum", "cumprod", "_softmax", "_log_softmax")}


def _truth(op: str, x: Tensor, dim: Any = None, keepdim: bool = False) -> Use | Tensor:
    """For these two alone, an empty list names no axis."""
    return x != 0 if dim is not None and not dim else _reduction(op, x, dim, keepdim)


ATEN |= {f"{op}.dims": partial(_truth, op) for op in ("any", "all")}


@aten("var.correction")
def _var(x: Tensor, dim: Any = None, correction: float | None = None, keepdim: bool = False) -> Use:
    return _reduction("var", x, dim, keepdim, correction=correction)


@aten("std.correction")
def _std(x: Tensor, dim: Any = None, **options: Any) -> Tensor:
    return x.to(torch.promote_types(x.dtype, torch.float32)).var(dim, **options).sqrt()


def _with_mean(spread: Any, x: Tensor, dim: Any = None, **options: Any) -> tuple[Tensor, Tensor]:
    return spread(x, dim, **options), x.mean(dim, options.get("keepdim", False))


ATEN["var_mean.correction"] = partial(_with_mean, torch.var)
ATEN["std_mean.correction"] = partial(_with_mean, torch.std)


@aten("linalg_vector_norm")
def _vector_norm(x: Tensor, ord: float = 2, dim: Any = None, keepdim: bool = False, dtype: Any = None) -> Use:
    return _reduction("vector_norm", x, dim, keepdim, ord=ord)


@aten("sort")
def _sort(x: Tensor, dim: int = -1, descending: bool = False, stable: bool | None = False) -> Use:
    return Use("sort", {"x": x}, {"dim": dim, "descending": descending, "stable": stable}, _WITH_INDICES)


@aten("topk")
def _topk(x: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> Use:
    require(sorted or k == 1, "sorted=False leaves the order open")
    return Use("topk", {"x": x}, {"k": k, "dim": dim, "largest": largest}, _WITH_INDICES)


@aten("hypot")
def _hypot(a: Tensor, b: Tensor) -> Tensor:
    length = torch.linalg.vector_norm(torch.stack(torch.broadcast_tensors(a, b)), dim=0)
    return length.masked_fill(a.isinf() | b.isinf(), torch.inf)  # also beside a NaN


@aten("_cdist_forward")
def _distances(a: Tensor, b: Tensor, p: float, _compute_mode: int | None) -> Tensor:
    return torch.linalg.vector_norm(a.unsqueeze(-2) - b.unsqueeze(-3), p, -1)


@aten("_pdist_forward")
def _pair_distances(x: Tensor, p: float = 2) -> Tensor:
    first, second = torch.triu_indices(len(x), len(x), 1, device=x.device)
    return torch.linalg.vector_norm(x[first] - x[second], p, -1)


@aten("kthvalue")
def _kthvalue(x: Tensor, k: int, dim: int = -1, keepdim: bool = False) -> list[Tensor]:
    """Equal integers are sorted in order, which says nothing of the one that PyTorch picks."""
    require(x.ndim, "the tensor has no axes")
    return [result.narrow(dim, k - 1, 1) for result in x.sort(dim)[: 2 if x.is_floating_point() else 1]]


def _prefixes(x: Tensor, dim: int) -> Tensor:
    """With a new last axis, along which each place has the line backwards, with -inf for the later places."""
    require(x.ndim and x.is_floating_point(), "the tensor has no axes, or holds integers")
    length = x.shape[dim]
    require(x.numel() * length <= _MOST_PREFIX_ELEMENTS, "its axis is too long")
    later = torch.ones(length, length, dtype=torch.bool, device=x.device).triu(1)
    square = x.movedim(dim, -1).unsqueeze(-2).masked_fill(later, -torch.inf)
    return square.flip(-1).movedim(-2, dim % x.ndim)


@aten("logcumsumexp", "_logcumsumexp")
def _logcumsumexp(x: Tensor, dim: int) -> Tensor:
    return _prefixes(x, dim).logsumexp(-1)


def _running_extreme(sign: int, x: Tensor, dim: int) -> tuple[Tensor, Tensor]:
    """Of equal elements PyTorch takes the last."""
    from_the_end = _prefixes(x if sign > 0 else -x, dim).argmax(-1)
    own = torch.arange(x.shape[dim], device=x.device).reshape(-1, *[1] * (x.ndim - 1 - dim % x.ndim))
    positions = torch.minimum(x.shape[dim] - 1 - from_the_end, own)  # a later place ties with a -inf
    return x.gather(dim, positions), positions


ATEN |= {"cummax": partial(_running_extreme, 1), "cummin": partial(_running_extreme, -1)}
