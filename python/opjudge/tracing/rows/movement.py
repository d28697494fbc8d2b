"""Making, copying, joining and indexing tensors. A view needs no row."""

from __future__ import annotations

from functools import partial
from typing import Any

import torch
from torch import Tensor

from opjudge.errors import require
from opjudge.tracing.table import ATEN, Use, aten

_CAT_INPUTS = ("x", "x1", "x2", "x3", "x4", "x5")
_INDICES = ("index", "index1", "index2", "index3")


def _constant(value: float, *_shape: Any, **_options: Any) -> Use:
    """The tracer takes the shape and the dtype from PyTorch's result."""
    return Use("fill", {}, {"value": value})


ATEN |= dict.fromkeys(("zeros", "zeros_like", "new_zeros", "zero"), partial(_constant, 0))
ATEN |= dict.fromkeys(("ones", "ones_like", "new_ones"), partial(_constant, 1))
ATEN["scalar_tensor"] = _constant


@aten("full", "full_like", "new_full", "fill.Scalar")
def _full(*arguments: Any, **_options: Any) -> Use:
    return _constant(arguments[-1])


@aten("arange")
def _arange(*limits: float, **_options: Any) -> Use:
    names = ("end",) if len(limits) == 1 else ("start", "end", "step")
    return Use("arange", {}, dict(zip(names, limits, strict=False)))


@aten("clone", "_to_copy", "lift_fresh_copy")
def _clone(x: Tensor, **_options: Any) -> Tensor:
    return x


@aten("copy", "fill.Tensor")
def _copy(x: Tensor, source: Any, non_blocking: bool = False) -> Use | Tensor:
    return source.expand(x.shape) if isinstance(source, Tensor) else _constant(source)


@aten("cat")
def _cat(tensors: list[Tensor], dim: int = 0) -> Use | Tensor:
    parts, most = [t for t in tensors if t.shape != (0,)] or tensors[:1], len(_CAT_INPUTS)
    if len(parts) > most:
        return torch.cat([torch.cat(parts[i : i + most], dim) for i in range(0, len(parts), most)], dim)
    return Use("cat", dict(zip(_CAT_INPUTS, parts, strict=False)), {"dim": dim})


def _of_x(op: str, names: str, x: Tensor, *values: Any) -> Use:
    attrs = {name: value for name, value in zip(names.split(), values, strict=False) if value != []}
    return Use(op, {"x": x}, attrs)


_ATTRS = {"tril": "diagonal", "triu": "diagonal", "roll": "shifts dims"}
ATEN |= {op: partial(_of_x, op, names) for op, names in _ATTRS.items()}


@aten("repeat")
def _repeat(x: Tensor, repeats: list[int]) -> Use | Tensor:
    return Use("repeat", {"x": x}, {"repeats": repeats}) if repeats else x


@aten("flip")
def _flip(x: Tensor, dims: list[int]) -> Use | Tensor:
    return Use("flip", {"x": x}, {"dims": dims}) if dims and x.ndim else x


@aten("slice_scatter")
def _slice_scatter(
    x: Tensor, src: Tensor, dim: int = 0, start: Any = None, end: Any = None, step: int = 1
) -> Use:
    start, end, _ = slice(start, end).indices(x.shape[dim])
    return Use("slice_scatter", {"x": x, "src": src}, {"dim": dim, "start": start, "end": end, "step": step})


@aten("diagonal_scatter")
def _diagonal_scatter(x: Tensor, src: Tensor, *which: int) -> Tensor:
    changed = x.clone()
    changed.diagonal(*which).copy_(src)
    return changed


@aten("constant_pad_nd")
def _constant_pad(x: Tensor, pad: list[int], value: float = 0) -> Use:
    return Use("pad", {"x": x}, {"pad": pad, "value": float(value)})


def _pad(mode: str, x: Tensor, pad: list[int]) -> Use:
    return Use("pad", {"x": x}, {"pad": pad, "mode": mode})


for _rank in (1, 2, 3):
    ATEN[f"reflection_pad{_rank}d"] = partial(_pad, "reflect")
    ATEN[f"replication_pad{_rank}d"] = partial(_pad, "replicate")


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
