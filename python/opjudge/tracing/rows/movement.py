"""Making, copying and joining tensors. A view needs no row."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import torch
from torch import Tensor

from opjudge.errors import Inexpressible, require
from opjudge.tracing.rows.pointwise import stored
from opjudge.tracing.table import ATEN, Use, aten

_CAT_INPUTS = ("x", "x1", "x2", "x3", "x4", "x5")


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


def _spaced(
    start: Any, end: Any, count: int, dtype: Any = None, device: Any = None, **_options: Any
) -> Tensor:
    """PyTorch rounds the ends and the step to the result's dtype, and counts from the nearer end."""
    dtype = dtype or torch.get_default_dtype()
    require(dtype.is_floating_point, "its steps are cut to integers")
    first, last = (
        (x if isinstance(x, Tensor) else torch.scalar_tensor(x, dtype=torch.float64))
        .to(device, dtype)
        .expand(count)
        for x in (start, end)
    )
    places = torch.arange(count, device=device)
    step = (last - first) / stored(max(count - 1, 1), dtype)
    from_the_end = last - step * (count - 1 - places).to(dtype)
    return torch.where(places < max(count // 2, 1), first + step * places.to(dtype), from_the_end)


@aten("logspace")
def _powers(start: Any, end: Any, count: int, base: float = 10.0, **options: Any) -> Tensor:
    return base ** _spaced(start, end, count, **options)


ATEN["linspace"] = _spaced


@aten("tril_indices", "triu_indices")
def _triangle_indices(*_sizes: int, **_options: Any) -> None:
    """So PyTorch's own stand as constants. Its decomposition floors a root, which leaves them in doubt."""
    raise Inexpressible("")


def _window(
    length: int, periodic: bool = True, alpha: float = 0.54, beta: float = 0.46, **options: Any
) -> Tensor:
    require(length > 1, "it has no period")
    wide = torch.promote_types(options.get("dtype") or torch.get_default_dtype(), torch.float32)
    turns = torch.arange(length, dtype=wide, device=options.get("device"))
    return alpha - beta * (turns * (2 * math.pi / (length - (not periodic)))).cos()


ATEN |= {"hamming_window": _window, "hann_window": partial(_window, alpha=0.5, beta=0.5)}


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
