"""Reading and writing the places that index tensors and masks name."""

from __future__ import annotations

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from opjudge.errors import require
from opjudge.tracing.table import Use, aten

_INDICES = ("index", "index1", "index2", "index3")
_BAG_SUM, _BAG_MEAN, _BAG_MAX = range(3)


def _along(op: str, x: Tensor, dim: int, index: Tensor, attrs: Any = None, **others: Tensor) -> Use:
    require(x.ndim and (index.ndim or op == "index_select"), "a tensor has no axes")
    return Use(op, {"x": x, "index": index, **others}, {"dim": dim, **(attrs or {})}, as_is=("index",))


@aten("gather")
def _gather(x: Tensor, dim: int, index: Tensor, sparse_grad: bool = False) -> Use:
    return _along("gather", x, dim, index)


@aten("index_select")
def _index_select(x: Tensor, dim: int, index: Tensor) -> Use:
    return _along("index_select", x, dim, index.reshape(-1))


@aten("index_add")
def _index_add(x: Tensor, dim: int, index: Tensor, source: Tensor, alpha: float = 1) -> Use:
    return _along("index_add", x, dim, index.reshape(-1), {"alpha": alpha}, source=source)


@aten("scatter_add")
def _scatter_add(x: Tensor, dim: int, index: Tensor, src: Tensor) -> Use:
    return _along("scatter_add", x, dim, index, src=src)


@aten("scatter_reduce")
def _scatter_reduce(
    x: Tensor, dim: int, index: Tensor, src: Tensor, reduce: str, include_self: bool = True
) -> Use:
    return _along("scatter_reduce", x, dim, index, {"reduce": reduce, "include_self": include_self}, src=src)


@aten("index_reduce")
def _index_reduce(
    x: Tensor, dim: int, index: Tensor, source: Tensor, reduce: str, include_self: bool = True
) -> Use:
    spread = index.long().reshape([-1 if axis == dim % x.ndim else 1 for axis in range(x.ndim)])
    return _scatter_reduce(x, dim, spread.expand(source.shape), source, reduce, include_self)


@aten("scatter")
def _scatter(x: Tensor, dim: int, index: Tensor, src: Any, reduce: str | None = None) -> Use:
    src = src if isinstance(src, Tensor) else x.new_full(index.shape, src)
    if reduce:
        return _scatter_reduce(x, dim, index, src, "sum" if reduce == "add" else "prod")
    return _along("scatter", x, dim, index, src=src)


@aten("embedding")
def _embedding(
    weight: Tensor, index: Tensor, padding_idx: int = -1, by_frequency: bool = False, *_: Any
) -> Use:
    require(not by_frequency, "it has scale_grad_by_freq")
    attrs = {"padding_idx": padding_idx if padding_idx >= 0 else None}
    return Use("embedding", {"index": index, "weight": weight}, attrs, as_is=("index",))


@aten("_embedding_bag", "_embedding_bag_forward_only")
def _embedding_bag(
    weight: Tensor,
    index: Tensor,
    offsets: Tensor,
    by_frequency: bool = False,
    mode: int = _BAG_SUM,
    _sparse: bool = False,
    factors: Tensor | None = None,
    has_last_offset: bool = False,
    padding_idx: int = -1,
) -> Tensor:
    """Padding, and what follows the last offset, go to one more bag, which is dropped."""
    require(not by_frequency, "it has scale_grad_by_freq")
    bags, index, starts = len(offsets) - has_last_offset, index.long(), offsets[1:].long()
    bag = index.new_zeros(len(index) + 1).scatter_add(0, starts, torch.ones_like(starts)).cumsum(0)[:-1]
    bag = bag.masked_fill(index == padding_idx, bags)
    rows = F.embedding(index, weight)
    rows = rows if factors is None else rows * factors[:, None]
    zeros = rows.new_zeros(bags + 1, rows.shape[1])
    if mode == _BAG_MAX:
        return zeros.scatter_reduce(0, bag[:, None].expand_as(rows), rows, "amax", include_self=False)[:bags]
    sums = zeros.index_add(0, bag, rows)[:bags]
    if mode == _BAG_SUM:
        return sums
    return sums / bag.new_zeros(bags + 1).scatter_add(0, bag, torch.ones_like(bag))[:bags, None].clamp(min=1)


def _is_mask(index: Tensor | None) -> bool:
    return index is not None and index.dtype in (torch.bool, torch.uint8)


def _by_axis(indices: list[Tensor | None]) -> dict[int, Tensor]:
    """A mask stands for the positions of its true elements, on as many axes as it has."""
    spread = [
        part for i in indices for part in (i.nonzero().unbind(1) if i is not None and _is_mask(i) else [i])
    ]
    found = {axis: index for axis, index in enumerate(spread) if index is not None}
    require(0 < len(found) <= len(_INDICES), f"it indexes {len(found)} axes")
    return found


def _together(x: Tensor, axes: list[int]) -> list[int] | None:
    """Where indexed axes lie apart, the order that brings them to the front, as PyTorch does."""
    return None if axes[-1] - axes[0] < len(axes) else [*axes, *(a for a in range(x.ndim) if a not in axes)]


@aten("index.Tensor", "_unsafe_index")
def _index(x: Tensor, indices: list[Tensor | None]) -> Use:
    found = _by_axis(indices)
    order = _together(x, list(found))
    inputs = {"x": x.permute(order) if order else x, **dict(zip(_INDICES, found.values(), strict=False))}
    return Use("index", inputs, {"dim": 0 if order else min(found)}, as_is=_INDICES)


@aten("index_put", "_unsafe_index_put", "_index_put_impl")
def _index_put(
    x: Tensor, indices: list[Any], values: Tensor, accumulate: bool = False, *_: Any
) -> Use | Tensor:
    if len(indices) == 1 and _is_mask(indices[0]) and values.numel() == 1:  # then the mask may vary
        mask, value = indices[0][(..., *[None] * (x.ndim - indices[0].ndim))], values.reshape(()).to(x.device)
        return torch.where(mask.to(x.device), x + value if accumulate else value, x)
    found = _by_axis(indices)
    if order := _together(x, list(found)):
        changed = x.permute(order).index_put(tuple(found.values()), values, accumulate)
        return changed.permute([order.index(axis) for axis in range(x.ndim)])
    inputs = {"x": x, "values": values, **dict(zip(_INDICES, found.values(), strict=False))}
    return Use("index_put", inputs, {"dim": min(found), "accumulate": accumulate}, as_is=_INDICES)


@aten("masked_select")
def _masked_select(x: Tensor, mask: Tensor) -> Tensor:
    x, mask = torch.broadcast_tensors(x, mask)
    return x.flatten()[mask.flatten()]


@aten("masked_scatter")
def _masked_scatter(x: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    x, mask = torch.broadcast_tensors(x, mask)
    taken = (mask.flatten().cumsum(0) - 1).clamp(min=0)
    return torch.where(mask, source.flatten()[taken].view(x.shape), x) if source.numel() else x


@aten("put")
def _put(x: Tensor, index: Tensor, source: Tensor, accumulate: bool = False) -> Tensor:
    return x.flatten().index_put((index.flatten(),), source.flatten(), accumulate)
