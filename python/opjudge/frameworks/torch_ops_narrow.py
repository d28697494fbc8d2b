"""Conversions and products of narrow dtypes in PyTorch, written as torch_ops.py says."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor


def cast(x: Tensor, *, to: str, saturate: bool) -> Tensor:
    names = {"f16": "half", "bf16": "bfloat16", "f32": "float", "f64": "double"}
    names |= {"i32": "int", "i64": "long", "u8": "uint8", "bool": "bool", "i8": "int8"}
    names |= {"e4m3fn": "float8_e4m3fn", "e5m2": "float8_e5m2", "e8m0": "float8_e8m0fnu"}
    if saturate:
        limits = (torch.finfo if to[0] == "e" else torch.iinfo)(getattr(torch, names[to]))
        return x.double().clamp(limits.min, limits.max).to(getattr(torch, names[to]))
    return x.to(getattr(torch, names[to]))


def bitcast(x: Tensor, *, to: str) -> Tensor:
    names = {"f16": "half", "bf16": "bfloat16", "f32": "float", "f64": "double"}
    names |= {"i32": "int", "i64": "long", "u8": "uint8", "i8": "int8"}
    names |= {"e4m3fn": "float8_e4m3fn", "e5m2": "float8_e5m2", "e8m0": "float8_e8m0fnu"}
    return x.view(getattr(torch, names[to]))


def scaled_matmul(
    a: Tensor, b: Tensor, scale_a: Tensor, scale_b: Tensor, bias: Tensor | None, *, to: str, **_: Any
) -> Tensor:
    names = {"f16": "half", "bf16": "bfloat16", "f32": "float"}
    scale_a, scale_b = scale_a.contiguous(), scale_b.contiguous()
    if scale_a.ndim == 2 and scale_a.shape[1] > 1:  # the scales of a's blocks lie by columns
        scale_a = scale_a.t().contiguous().t()
    dtype = getattr(torch, names[to])
    return torch._scaled_mm(a.contiguous(), b.contiguous().t(), scale_a, scale_b.t(), bias, out_dtype=dtype)


def int_matmul(a: Tensor, b: Tensor) -> Tensor:
    return torch._int_mm(a.contiguous(), b.contiguous().t())
