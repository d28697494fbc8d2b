"""Each operator in Paddle. A function needs nothing but `paddle` and `F`, so that its source can
stand in a reproducer. Inputs come by position and attributes by name."""

from __future__ import annotations

from typing import Any

import paddle
import paddle.nn.functional as F
from paddle import Tensor


def grid_sample(x: Tensor, grid: Tensor, **attrs: Any) -> Tensor:
    return F.grid_sample(x, grid, **attrs)


def affine_grid(theta: Tensor, *, size: list[int], align_corners: bool) -> Tensor:
    return F.affine_grid(theta, size, align_corners)


def interpolate(x: Tensor, *, antialias: bool, **attrs: Any) -> Tensor:
    return F.interpolate(x, **attrs, **({"antialias": True} if antialias else {}))


def pad(x: Tensor, *, pad: list[int], mode: str, value: float | None) -> Tensor:
    if mode == "constant":
        return F.pad(x, pad, mode, value or 0.0, pad_from_left_axis=False)
    if x.ndim == len(pad) // 2 + 1:
        return F.pad(x.unsqueeze(0), pad, mode).squeeze(0)
    return F.pad(x, pad, mode)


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
    pairs = list(zip(padding, padding_end or padding, strict=True))
    if padding_mode != "zeros":
        x = F.pad(x, [n for pair in pairs[::-1] for n in pair], padding_mode)
        padding = [0] * len(pairs)
    elif padding_end:
        padding = [n for pair in pairs for n in pair]
    if len(pairs) == 1:
        return F.conv1d(x, weight, bias, padding=padding, **attrs)
    return (F.conv2d if len(pairs) == 2 else F.conv3d)(x, weight, bias, padding=padding, **attrs)


def conv_transpose2d(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    *,
    padding: list[int],
    padding_end: list[int] | None,
    **attrs: Any,
) -> Tensor:
    sides = [n for pair in zip(padding, padding_end, strict=True) for n in pair] if padding_end else padding
    if len(padding) == 1:
        return F.conv1d_transpose(x, weight, bias, padding=sides, **attrs)
    return (F.conv2d_transpose if len(padding) == 2 else F.conv3d_transpose)(
        x, weight, bias, padding=sides, **attrs
    )


conv1d = conv3d = conv2d
conv_transpose1d = conv_transpose3d = conv_transpose2d


def matmul(a: Tensor, b: Tensor) -> Tensor:
    return paddle.matmul(a, b)


def linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    return F.linear(x, weight.T, bias)


def attention(
    q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, *, is_causal: bool, scale: float | None, **_: Any
) -> Tensor:
    heads_third = [0, 2, 1, 3] if q.ndim == 4 else [1, 0, 2]
    query, key, value = q.transpose(heads_third), k.transpose(heads_third), v.transpose(heads_third)
    y = F.scaled_dot_product_attention(query, key, value, mask, is_causal=is_causal, scale=scale)
    return y.transpose(heads_third)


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
) -> tuple[Tensor, Tensor]:
    if running_mean is None or running_var is None:
        dtype = x.dtype if x.dtype == paddle.float64 else paddle.float32
        mean, var = paddle.zeros(x.shape[1:2], dtype), paddle.ones(x.shape[1:2], dtype)
    else:
        mean, var = running_mean.clone(), running_var.clone()
    return F.batch_norm(x, mean, var, weight, bias, training, 1 - momentum, eps), mean


def layer_norm(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, *, normalized_shape: list[int], eps: float
) -> Tensor:
    if len(normalized_shape) == 1:
        return F.layer_norm(x, normalized_shape, weight, bias, eps)
    flat = [t.flatten() if t is not None and t.shape == normalized_shape else t for t in (weight, bias)]
    return F.layer_norm(x, normalized_shape, flat[0], flat[1], eps)


def rms_norm(x: Tensor, weight: Tensor | None, *, normalized_shape: list[int], eps: float | None) -> Tensor:
    default = 2.0**-52 if x.dtype == paddle.float64 else 2.0**-23
    return F.rms_norm(x, normalized_shape, weight, default if eps is None else eps)[0]


def group_norm(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, *, num_groups: int, eps: float
) -> Tensor:
    return F.group_norm(x, num_groups, eps, weight, bias)


def softmax(x: Tensor, *, dim: int) -> Tensor:
    return F.softmax(x, dim)


def log_softmax(x: Tensor, *, dim: int) -> Tensor:
    return F.log_softmax(x, dim)


def cross_entropy(x: Tensor, target: Tensor, weight: Tensor | None, **attrs: Any) -> Tensor:
    return F.cross_entropy(x, target, weight, axis=1 if x.ndim > 2 else -1, **attrs)


def sum(x: Tensor, *, dim: list[int] | None, keepdim: bool) -> Tensor:
    return paddle.sum(x if x.is_floating_point() else x.astype("int64"), axis=dim, keepdim=keepdim)


def mean(x: Tensor, *, dim: list[int] | None, keepdim: bool) -> Tensor:
    return paddle.mean(x, dim, keepdim)


def amax(x: Tensor, *, dim: list[int] | None, keepdim: bool) -> Tensor:
    return paddle.amax(x, dim, keepdim)


def argmax(x: Tensor, *, dim: int | None, keepdim: bool) -> Tensor:
    return paddle.argmax(x, dim, keepdim)


def cumsum(x: Tensor, *, dim: int) -> Tensor:
    return paddle.cumsum(x if x.is_floating_point() else x.astype("int64"), dim)


def max_pool2d(x: Tensor, *, dilation: list[int], padding_end: Any, **attrs: Any) -> Any:
    y, indices = getattr(F, f"max_pool{len(dilation)}d")(x, return_mask=True, **attrs)
    return y, indices.astype("int64")


def avg_pool2d(x: Tensor, *, count_include_pad: bool, padding_end: Any, **attrs: Any) -> Tensor:
    return getattr(F, f"avg_pool{len(attrs['kernel_size'])}d")(x, exclusive=not count_include_pad, **attrs)


def adaptive_avg_pool2d(x: Tensor, *, output_size: list[int]) -> Tensor:
    return getattr(F, f"adaptive_avg_pool{len(output_size)}d")(x, output_size)


def adaptive_max_pool2d(x: Tensor, *, output_size: list[int]) -> Any:
    y, indices = getattr(F, f"adaptive_max_pool{len(output_size)}d")(x, output_size, return_mask=True)
    return y, indices.astype("int64")


max_pool3d = max_pool2d
avg_pool3d = avg_pool2d
adaptive_avg_pool3d = adaptive_avg_pool2d
adaptive_max_pool3d = adaptive_max_pool2d


def sort(x: Tensor, *, dim: int, descending: bool, stable: bool) -> Any:
    return paddle.compat.sort(x, dim=dim, descending=descending, stable=stable)


def topk(x: Tensor, *, k: int, dim: int, largest: bool) -> Any:
    return paddle.topk(x, k, dim, largest)


def gather(x: Tensor, index: Tensor, *, dim: int) -> Tensor:
    return paddle.take_along_axis(x, index, dim, broadcast=False)


def scatter_add(x: Tensor, index: Tensor, src: Tensor, *, dim: int) -> Tensor:
    return paddle.put_along_axis(x, index, src, dim, "add", broadcast=False)


def embedding(index: Tensor, weight: Tensor, *, padding_idx: int | None) -> Tensor:
    return F.embedding(index, weight, padding_idx)
