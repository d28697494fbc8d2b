"""Products of fp8 and small integers, and the searches by which a reference rounds to a table of codes."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from opjudge.errors import require
from opjudge.tracing.contents import NAMES
from opjudge.tracing.table import Use, aten

_BLOCK = 128
_LONGEST_TABLE = 256


def _scaling(factor: Tensor, scale: Tensor) -> tuple[Tensor, list[int] | None]:
    """The scales of a factor's rows, and its block. PyTorch tells the kinds apart by their shapes."""
    require(scale.dtype == torch.float32, "its scales are interleaved for the hardware; dequantize instead")
    if scale.numel() == 1:
        return scale.reshape(()), None
    require(scale.ndim == 2, f"a scale has shape {list(scale.shape)}")
    rows, depth = factor.shape
    block = [1 if len(scale) == rows else _BLOCK, depth if scale.shape[1] == 1 else _BLOCK]
    return scale[:, : -(-depth // block[1])], block


@aten("_scaled_mm")
def _scaled_mm(
    a: Tensor,
    b: Tensor,
    scale_a: Tensor,
    scale_b: Tensor,
    bias: Tensor | None = None,
    scale_result: Tensor | None = None,  # PyTorch applies it only to an fp8 result
    out_dtype: torch.dtype | None = None,
    use_fast_accum: bool = False,
) -> Use:
    require(out_dtype and out_dtype.itemsize > 1, "its result is fp8; ask for a wider one, and cast that")
    inputs, attrs = {"a": a, "b": b.t(), "bias": bias}, dict[str, Any](to=NAMES[out_dtype])
    inputs["scale_a"], attrs["block_a"] = _scaling(a, scale_a)
    inputs["scale_b"], attrs["block_b"] = _scaling(b.t(), scale_b.t())
    selected = ("fp8_accumulator",) if use_fast_accum else ()
    return Use("scaled_matmul", inputs, attrs, as_is=tuple(inputs), arithmetic=selected)


@aten("_int_mm")
def _int_mm(a: Tensor, b: Tensor) -> Use:
    return Use("int_matmul", {"a": a, "b": b.t()}, as_is=("a", "b"))


@aten("_weight_int8pack_mm")
def _weight_int8pack_mm(x: Tensor, weight: Tensor, scales: Tensor) -> Tensor:
    return torch.nn.functional.linear(x, weight.to(x.dtype)) * scales


@aten("bucketize.Tensor")
def _bucketize(x: Tensor, boundaries: Tensor, out_int32: bool = False, right: bool = False) -> Tensor:
    """A NaN lies beyond every boundary."""
    require(boundaries.ndim == 1 and len(boundaries) <= _LONGEST_TABLE, "its table is long")
    return len(boundaries) - (x[..., None] < boundaries if right else x[..., None] <= boundaries).sum(-1)


@aten("searchsorted.Tensor")
def _searchsorted(
    table: Tensor, x: Tensor, right: bool = False, side: Any = None, sorter: Any = None, **_: Any
) -> Tensor:
    require(sorter is None, "it has a sorter")
    return _bucketize(x, table, right=right or side == "right")
