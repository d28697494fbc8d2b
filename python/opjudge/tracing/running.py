"""Runs a reference's calls. Only their shapes and what Python reads count, so each takes a fast way."""

from __future__ import annotations

from functools import cache
from typing import Any

import torch
from torch import Tensor

_PRODUCTS = {"mm", "bmm", "addmm", "baddbmm", "matmul", "linear", "convolution"}
_HALVES = ({torch.float16}, {torch.bfloat16})
_LARGE = 1 << 16  # elements of the operands


@cache
def _is_product(op: Any) -> bool:
    return op.namespace == "aten" and op._overloadname == "default" and op._opname in _PRODUCTS


def run(op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """On most CPUs a half-precision product takes PyTorch many times as long as one in f32."""
    tensors = [argument for argument in args if isinstance(argument, Tensor)] if _is_product(op) else []
    large = sum(tensor.numel() for tensor in tensors if tensor.is_cpu) >= _LARGE
    if not large or {tensor.dtype for tensor in tensors} not in _HALVES:
        return op(*args, **kwargs)
    wide = [argument.float() if isinstance(argument, Tensor) else argument for argument in args]
    return op(*wide, **kwargs).to(tensors[0].dtype)
