"""What autograd and the optimizers call. Each row rounds where one of PyTorch's kernels does."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from opjudge.tracing.table import aten


@aten("tanh_backward")
def _tanh(g: Tensor, y: Tensor) -> Tensor:
    return g * (1 - y * y)


@aten("sigmoid_backward")
def _sigmoid(g: Tensor, y: Tensor) -> Tensor:
    return g * (1 - y) * y


@aten("_softmax_backward_data")
def _softmax(g: Tensor, y: Tensor, dim: int, _input_dtype: Any) -> Tensor:
    wide = torch.promote_types(y.dtype, torch.float32)
    product = (g * y).to(wide)
    return product - y.to(wide) * product.sum(dim, keepdim=True)


@aten("lerp.Scalar")
def _lerp(start: Tensor, end: Tensor, weight: float) -> Tensor:
    wide = torch.promote_types(start.dtype, torch.float32)
    start, end = start.to(wide), end.to(wide)
    if abs(weight) < 0.5:
        return start + (end - start) * weight
    return end - (end - start) * (
        1 - torch.scalar_tensor(weight, dtype=torch.float64, device=end.device).to(wide)
    )
