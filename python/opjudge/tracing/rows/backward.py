"""What autograd and the optimizers call. Each row rounds where one of PyTorch's kernels does."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from opjudge.tracing.rows.pointwise import stored
from opjudge.tracing.table import aten


@aten("tanh_backward")
def _tanh(g: Tensor, y: Tensor) -> Tensor:
    return g * (1 - y * y)


@aten("sigmoid_backward")
def _sigmoid(g: Tensor, y: Tensor) -> Tensor:
    return g * (1 - y) * y


@aten("logit_backward")
def _logit(g: Tensor, x: Tensor, eps: float | None = None) -> Tensor:
    slope = g / (x * (1 - x))
    if eps is None or eps < 0:
        return slope.masked_fill((x < 0) | (x > 1), torch.nan)
    edge = torch.scalar_tensor(eps, dtype=torch.float64, device=x.device).to(x.dtype)
    return slope.masked_fill((x < edge) | (x > 1 - edge), 0)


@aten("glu_backward")
def _glu(g: Tensor, x: Tensor, dim: int) -> Tensor:
    value, gate = x.chunk(2, dim)
    gate = gate.sigmoid()
    return torch.cat([gate * g, (1 - gate) * gate * value * g], dim)


@aten("hardshrink_backward", "softshrink_backward")
def _shrink(g: Tensor, x: Tensor, threshold: float) -> Tensor:
    return g.masked_fill(x.abs() <= threshold, 0)


@aten("diagonal_backward")
def _diagonal(g: Tensor, shape: list[int], offset: int, dim1: int, dim2: int) -> Tensor:
    square = torch.diag_embed(g, offset, dim1, dim2)
    pad = [n for size, own in zip(shape[::-1], square.shape[::-1], strict=True) for n in (0, size - own)]
    return torch.constant_pad_nd(square, pad)


def _share(x: Tensor, reduction: int, times: float = 1) -> Any:
    """Of an element in a loss."""
    return stored(times / max(x.numel(), 1) if reduction == 1 else times, x.dtype)


@aten("mse_loss_backward")
def _mse_loss(g: Tensor, x: Tensor, target: Tensor, reduction: int) -> Tensor:
    return (x - target) * _share(x, reduction, 2) * g


@aten("huber_loss_backward")
def _huber_loss(g: Tensor, x: Tensor, target: Tensor, reduction: int, delta: float) -> Tensor:
    edge = stored(delta, x.dtype)
    return (x - target).clamp(-edge, edge) * _share(x, reduction) * g


@aten("smooth_l1_loss_backward")
def _smooth_l1_loss(g: Tensor, x: Tensor, target: Tensor, reduction: int, beta: float) -> Tensor:
    if not beta:
        return (x - target).sign() * _share(x, reduction) * g
    return _huber_loss(g, x, target, reduction, beta) / stored(beta, x.dtype)


@aten("soft_margin_loss_backward")
def _soft_margin_loss(g: Tensor, x: Tensor, target: Tensor, reduction: int) -> Tensor:
    power = (-target * x).exp()
    return -target * power * _share(x, reduction) / (power + 1) * g


@aten("binary_cross_entropy_backward")
def _binary_cross_entropy(
    g: Tensor, x: Tensor, target: Tensor, weight: Any = None, reduction: int = 1
) -> Tensor:
    slope = g * (x - target) / ((1 - x) * x).clamp(min=1e-12)
    slope = slope if weight is None else slope * weight
    return slope / max(x.numel(), 1) if reduction == 1 else slope


@aten("_weight_norm_interface_backward")
def _weight_norm(g: Tensor, v: Tensor, gain: Tensor, norms: Tensor, dim: int) -> tuple[Tensor, Tensor]:
    others = [axis for axis in range(v.ndim) if axis != dim]
    along = (g * v).to(norms.dtype)
    along = along.sum(others, keepdim=True) if others else along
    factor, square = gain.view_as(along) / norms.view_as(along), norms.view_as(along) ** 2
    return factor * g - factor * along / square * v, along / norms.view_as(along)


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
