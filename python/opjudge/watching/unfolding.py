"""Convolutions that PyTorch runs on the CPU as unfold, matmul and fold, where oneDNN lacks the half type.

Each product is a stored tensor. So a sum is split, by the filter's taps or by the batch, and its parts
are added in the half type.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

# What `half_partial_sums` takes for a part.
_SHORTEST_PART, _MOST_PARTS = 8, 32


def _is_unfolded(x: Tensor, weight: Tensor, settings: Sequence[Any]) -> bool:
    if not x.is_cpu or x.dtype not in (torch.float16, torch.bfloat16):
        return False
    return bool(torch._C._select_conv_backend(x, weight, None, *settings).name.startswith("Slow"))


def _split(parts: int, length: int) -> tuple[str, ...]:
    if parts < 2:
        return ()
    is_short = length < _SHORTEST_PART and parts <= _MOST_PARTS
    return ("half_accumulator" if is_short else "half_partial_sums",)


def _folded(source: Tensor, weight: Tensor, groups: int) -> tuple[str, ...]:
    taps = math.prod(map(min, weight.shape[2:], source.shape[2:]))  # that reach one element
    return _split(taps, len(weight) // groups)


def of_forward(x: Tensor, weight: Tensor, _bias: Tensor | None, *settings: Any) -> tuple[str, ...]:
    """The arithmetic for the arguments of aten.convolution."""
    transposed, _, groups = settings[3:]
    return _folded(x, weight, groups) if transposed and _is_unfolded(x, weight, settings) else ()


def of_gradients(g: Tensor, x: Tensor, weight: Tensor, _bias: Any, *rest: Any) -> dict[int, tuple[str, ...]]:
    """The same for aten.convolution_backward, by the position of each gradient that it is asked for."""
    *settings, mask = rest
    _, padding, _, transposed, _, groups = settings
    each: list[tuple[str, ...]] = [()] * len(mask)
    if _is_unfolded(x, weight, settings):
        places = (x if transposed else g).shape[2:]
        by_batch = _split(len(x), math.prod(max(size - max(padding), 1) for size in places))  # at a corner
        each = [() if transposed else _folded(g, weight, groups), by_batch, by_batch]
    return {i: arithmetic for i, arithmetic in enumerate(each) if mask[i]}
