"""PyTorch's attention from cuBLAS products and a softmax, which is what `cublas` runs, as a backend."""

from __future__ import annotations

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

import opjudge


def attention(
    q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, *, is_causal: bool, scale: float | None
) -> torch.Tensor:
    with sdpa_kernel(SDPBackend.MATH):
        return torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=is_causal, scale=scale)


backend = opjudge.Kernels(forward={"attention": attention}, arrays="torch", device="cuda", dtypes=["f32"])
