"""Each operator in PyTorch. A function needs nothing but `torch` and `F`, so that its source can
stand in a reproducer. Inputs come by position and attributes by name."""

from __future__ import annotations

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor


def grid_sample(x: Tensor, grid: Tensor, *, mode: str, padding_mode: str, align_corners: bool) -> Tensor:
    return F.grid_sample(x, grid, mode, padding_mode, align_corners)


def affine_grid(theta: Tensor, *, size: list[int], align_corners: bool) -> Tensor:
    return F.affine_grid(theta, size, align_corners)


def interpolate(x: Tensor, *, align_corners: bool, **attrs: Any) -> Any:
    return F.interpolate(x, align_corners=align_corners or None, **attrs)


def pad(x: Tensor, *, pad: list[int], mode: str, value: float | None) -> Tensor:
    return F.pad(x, pad, mode, value)


def conv2d(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    *,
    padding: list[int],
    padding_end: list[int] | None,
    padding_mode: str,
    **attrs: Any,
) -> Tensor:
    if padding_mode != "zeros" or padding_end not in (None, padding):
        sides = [n for pair in zip(padding[::-1], (padding_end or padding)[::-1], strict=True) for n in pair]
        x = F.pad(x, sides, "constant" if padding_mode == "zeros" else padding_mode)
        padding = [0] * len(padding)
    if len(padding) == 1:
        return F.conv1d(x, weight, bias, padding=padding, **attrs)
    return (F.conv2d if len(padding) == 2 else F.conv3d)(x, weight, bias, padding=padding, **attrs)


def conv_transpose2d(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    *,
    padding: list[int],
    padding_end: list[int] | None,
    **attrs: Any,
) -> Tensor:
    if len(padding) == 1:
        return F.conv_transpose1d(x, weight, bias, padding=padding, **attrs)
    return (F.conv_transpose2d if len(padding) == 2 else F.conv_transpose3d)(
        x, weight, bias, padding=padding, **attrs
    )


conv1d = conv3d = conv2d
conv_transpose1d = conv_transpose3d = conv_transpose2d


def matmul(a: Tensor, b: Tensor) -> Tensor:
    return torch.matmul(a, b)


def linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    return F.linear(x, weight, bias)


def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None,
    *,
    is_causal: bool,
    scale: float | None,
    diagonal: str,
    window: list[int] | None,
    **_: Any,
) -> Tensor:
    if window or (is_causal and diagonal == "bottom_right"):
        left, right = window or [-1, -1]
        right, is_causal = 0 if is_causal else right, False
        shift = k.shape[-2] - q.shape[-2] if diagonal == "bottom_right" else 0
        seen = torch.ones(q.shape[-2], k.shape[-2], dtype=torch.bool, device=q.device)
        if left >= 0:
            seen = seen.triu(shift - left)
        if right >= 0:
            seen = seen.tril(shift + right)
        mask = seen if mask is None else mask.where(seen, -torch.inf if mask.is_floating_point() else False)
    if min(q.ndim, k.ndim, v.ndim) > 2 and 1 < max(k.shape[-3], v.shape[-3]) < q.shape[-3]:
        return F.scaled_dot_product_attention(
            q, k, v, mask, is_causal=is_causal, scale=scale, enable_gqa=True
        )
    return F.scaled_dot_product_attention(q, k, v, mask, is_causal=is_causal, scale=scale)


def batch_norm(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    *,
    training: bool,
    momentum: float,
    eps: float,
) -> tuple[Tensor | None, ...]:
    mean, var = (t.clone() if training and t is not None else t for t in (running_mean, running_var))
    return F.batch_norm(x, mean, var, weight, bias, training, momentum, eps), mean, var


def layer_norm(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, *, normalized_shape: list[int], eps: float
) -> Tensor:
    return F.layer_norm(x, normalized_shape, weight, bias, eps)


def rms_norm(x: Tensor, weight: Tensor | None, *, normalized_shape: list[int], eps: float | None) -> Tensor:
    return F.rms_norm(x, normalized_shape, weight, eps)


def group_norm(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, *, num_groups: int, eps: float
) -> Tensor:
    return F.group_norm(x, num_groups, weight, bias, eps)


def softmax(x: Tensor, *, dim: int) -> Tensor:
    return torch.softmax(x, dim)


def log_softmax(x: Tensor, *, dim: int) -> Tensor:
    return torch.log_softmax(x, dim)


def cross_entropy(x: Tensor, target: Tensor, weight: Tensor | None, **attrs: Any) -> Tensor:
    return F.cross_entropy(x, target, weight, **attrs)


def sum(x: Tensor, *, dim: list[int] | None, keepdim: bool) -> Tensor:
    return torch.sum(x, dim, keepdim)


def mean(x: Tensor, *, dim: list[int] | None, keepdim: bool) -> Tensor:
    return torch.mean(x, dim, keepdim)


def amax(x: Tensor, *, dim: list[int] | None, keepdim: bool) -> Tensor:
    return torch.amax(x, () if dim is None else dim, keepdim)


def argmax(x: Tensor, *, dim: int | None, keepdim: bool) -> Tensor:
    return torch.argmax(x, dim, keepdim)


def cumsum(x: Tensor, *, dim: int) -> Tensor:
    return torch.cumsum(x, dim)


def max_pool2d(x: Tensor, *, padding_end: Any, **attrs: Any) -> Any:
    return getattr(F, f"max_pool{len(attrs['kernel_size'])}d")(x, return_indices=True, **attrs)


def avg_pool2d(x: Tensor, *, padding_end: Any, **attrs: Any) -> Any:
    return getattr(F, f"avg_pool{len(attrs['kernel_size'])}d")(x, **attrs)


def adaptive_avg_pool1d(x: Tensor, *, output_size: Any) -> Any:
    return F.adaptive_avg_pool1d(x, output_size)


def adaptive_avg_pool2d(x: Tensor, *, output_size: Any) -> Any:
    return F.adaptive_avg_pool2d(x, output_size)


def adaptive_avg_pool3d(x: Tensor, *, output_size: Any) -> Any:
    return F.adaptive_avg_pool3d(x, output_size)


def adaptive_max_pool1d(x: Tensor, *, output_size: Any) -> Any:
    return F.adaptive_max_pool1d(x, output_size, True)


def adaptive_max_pool2d(x: Tensor, *, output_size: Any) -> Any:
    return F.adaptive_max_pool2d(x, output_size, True)


def adaptive_max_pool3d(x: Tensor, *, output_size: Any) -> Any:
    return F.adaptive_max_pool3d(x, output_size, True)


max_pool1d = max_pool3d = max_pool2d
avg_pool1d = avg_pool3d = avg_pool2d


def sort(x: Tensor, *, dim: int, descending: bool, stable: bool) -> Any:
    return torch.sort(x, dim=dim, descending=descending, stable=stable)


def topk(x: Tensor, *, k: int, dim: int, largest: bool) -> Any:
    return torch.topk(x, k, dim, largest)


def gather(x: Tensor, index: Tensor, *, dim: int) -> Tensor:
    return torch.gather(x, dim, index)


def scatter_add(x: Tensor, index: Tensor, src: Tensor, *, dim: int) -> Tensor:
    return torch.scatter_add(x, dim, index, src)


def embedding(index: Tensor, weight: Tensor, *, padding_idx: int | None) -> Tensor:
    return F.embedding(index, weight, padding_idx)
