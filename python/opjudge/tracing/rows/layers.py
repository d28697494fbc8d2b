"""Norms, pooling and resampling."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from opjudge.errors import require
from opjudge.tracing.table import ATEN, Use, aten, whole


def _norm(op: str, x: Tensor, attrs: dict[str, Any], **parameters: Tensor | None) -> Use:
    """Parameters may be f32 beside a half-precision x."""
    wide = tuple(name for name, t in parameters.items() if t is not None and t.dtype == torch.float32)
    return Use(op, {"x": x, **parameters}, attrs, as_is=() if x.dtype == torch.float64 else wide)


@aten("native_layer_norm")
def _layer_norm(x: Tensor, shape: list[int], weight: Tensor | None, bias: Tensor | None, eps: float) -> Use:
    return _norm("layer_norm", x, {"normalized_shape": shape, "eps": eps}, weight=weight, bias=bias)


@whole(F.rms_norm, torch.rms_norm)
@aten("rms_norm", "_fused_rms_norm")
def _rms_norm(input: Tensor, normalized_shape: Any, weight: Tensor | None = None, eps: Any = None) -> Use:
    return _norm("rms_norm", input, {"normalized_shape": list(normalized_shape), "eps": eps}, weight=weight)


@aten("native_group_norm")
def _group_norm(x: Tensor, weight: Tensor | None, bias: Tensor | None, *sizes: Any) -> Use:
    return _norm("group_norm", x, {"num_groups": sizes[3], "eps": sizes[4]}, weight=weight, bias=bias)


@whole(F.instance_norm)
def _instance_norm(
    input: Tensor, *, weight: Any = None, bias: Any = None, eps: float = 1e-5, **rest: Any
) -> Use:
    require(rest.get("running_mean") is rest.get("running_var") is None, "it has running statistics")
    return _norm("instance_norm", input, {"eps": eps}, weight=weight, bias=bias)


@aten("native_batch_norm", "cudnn_batch_norm", "_native_batch_norm_legit.default")
def _batch_norm(
    x: Tensor, weight: Any, bias: Any, mean: Any, var: Any, training: bool, *numbers: float
) -> Use:
    attrs = {"training": training, "momentum": numbers[0], "eps": numbers[1]}
    use = _norm("batch_norm", x, attrs, weight=weight, bias=bias, running_mean=mean, running_var=var)
    if training and mean is not None:
        use.updates = {"new_running_mean": mean, "new_running_var": var}
    return use


@aten("_native_batch_norm_legit.no_stats")
def _batch_norm_without_statistics(x: Tensor, weight: Any, bias: Any, *settings: Any) -> Use:
    return _batch_norm(x, weight, bias, None, None, *settings)


def _per_axis(values: list[int], rank: int) -> list[int] | None:
    return values * rank if len(values) == 1 else values or None


def _pool_with_divisor(rank: int, x: Tensor, attrs: dict[str, Any], divisor: int) -> Tensor:
    require(not attrs["ceil_mode"], "it has a divisor_override and ceil_mode")
    kernel = attrs["kernel_size"] * (rank // len(attrs["kernel_size"]))
    wide = x.to(torch.promote_types(x.dtype, torch.float32))
    means: Tensor = getattr(F, f"avg_pool{rank}d")(wide, kernel, attrs["stride"], attrs["padding"])
    return means * (math.prod(kernel) / divisor)


def _pool(op: str, rank: int, names: str, x: Tensor, *values: Any) -> Use | Tensor:
    attrs = dict(zip(names.split(), values, strict=False))
    if divisor := attrs.pop("divisor_override", None):
        return _pool_with_divisor(rank, x, attrs, divisor)
    attrs = {name: _per_axis(v, rank) if isinstance(v, list) else v for name, v in attrs.items()}
    return Use(f"{op}{rank}d", {"x": x}, attrs, ("y", "indices") if "max" in op else ("y",))


_POOLS = {
    "max_pool{}d_with_indices": ("max_pool", "kernel_size stride padding dilation ceil_mode"),
    "avg_pool{}d": ("avg_pool", "kernel_size stride padding ceil_mode count_include_pad divisor_override"),
    "_adaptive_avg_pool{}d": ("adaptive_avg_pool", "output_size"),
    "adaptive_max_pool{}d": ("adaptive_max_pool", "output_size"),
}
ATEN |= {
    name.format(rank): partial(_pool, op, rank, names)
    for name, (op, names) in _POOLS.items()
    for rank in (2, 3)
}


def _interpolate(mode: str, antialias: bool, x: Tensor, size: list[int], *rest: Any) -> Use:
    align_corners, *scales = (False, *rest) if mode.startswith("nearest") else rest
    by_factor = len(scales) == len(size) and all(scales) and not align_corners
    require(by_factor or align_corners or not any(scales), "only some of its axes have a scale")
    if by_factor:
        scaled = [math.floor(length * scale) for length, scale in zip(x.shape[2:], scales, strict=True)]
        require(scaled == list(size), "its size does not follow from its scales")
    attrs = {"scale_factor": scales} if by_factor else {"size": size}
    return Use(
        "interpolate",
        {"x": x},
        attrs | {"mode": mode, "align_corners": align_corners, "antialias": antialias},
    )


_RESIZES = {
    "linear1d": "linear",
    "bilinear2d": "bilinear",
    "bicubic2d": "bicubic",
    "trilinear3d": "trilinear",
}
_RESIZES |= {f"nearest{rank}d": "nearest" for rank in (1, 2, 3)}
ATEN |= {f"upsample_{name}.default": partial(_interpolate, mode, False) for name, mode in _RESIZES.items()}
ATEN |= {f"_upsample_{m}2d_aa.default": partial(_interpolate, m, True) for m in ("bilinear", "bicubic")}
ATEN |= {
    f"_upsample_nearest_exact{n}d.default": partial(_interpolate, "nearest-exact", False) for n in (1, 2, 3)
}


@aten("grid_sampler_2d", "grid_sampler_3d", "cudnn_grid_sampler")
def _grid_sample(x: Tensor, grid: Tensor, mode: int = 0, padding: int = 0, align_corners: bool = True) -> Use:
    attrs = {
        "mode": ("bilinear", "nearest", "bicubic")[mode],
        "padding_mode": ("zeros", "border", "reflection")[padding],
        "align_corners": align_corners,
    }
    return Use("grid_sample", {"x": x, "grid": grid}, attrs)


@aten("affine_grid_generator")
def _affine_grid(theta: Tensor, size: list[int], align_corners: bool) -> Use:
    return Use("affine_grid", {"theta": theta}, {"size": size, "align_corners": align_corners})
