"""ATen's backward operators that get their forward call's inputs, as gradients of our operators.

The others get a forward result, and are formulas of their own: see opjudge.tracing.rows.backward.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from torch import Tensor

from opjudge.tracing import rows  # noqa: F401 (the rows fill the table)
from opjudge.tracing.table import ATEN, Use
from opjudge.watching import unfolding

# Autograd itself rounds after each addition where a tensor is used several times.
_FEW_TERMS = 4
_AFFINE = ("x", "weight", "bias")

# Their backward gets no eps, but the reciprocal deviation, which is their last result.
NORMS = ("native_layer_norm", "native_group_norm", "_fused_rms_norm")


@dataclass
class Gradient:
    """An input of `use` that is none of the call's arguments stands for zeros."""

    use: Use
    upstream: Tensor
    of: tuple[str | None, ...] = ("x",)  # by result, its input; None if the call does not ask for it
    shown: dict[str, Tensor] = field(default_factory=dict)  # the forward results that decide a tie
    arithmetic: tuple[str, ...] = ()
    x_is_rectified: bool = False


# A row returns None where the operator's formula serves better.
GRADIENTS: dict[str, Callable[..., Gradient | None]] = {}


def _asked(names: tuple[str, ...], mask: list[bool]) -> tuple[str | None, ...]:
    return tuple(name if wanted else None for name, wanted in zip(names, mask, strict=False))


def _of_x(forward: str, g: Tensor, x: Tensor, *settings: Any, **named: Any) -> Gradient:
    return Gradient(ATEN[forward](x, *settings, **named), g)


def _threshold(g: Tensor, x: Tensor, threshold: float) -> Gradient | None:
    return Gradient(ATEN["relu"](x), g, x_is_rectified=True) if threshold == 0 else None


def _convolution(g: Tensor, x: Tensor, weight: Tensor, _bias_shape: Any, *settings: Any) -> Gradient:
    bias = g.new_zeros(g.shape[1]) if settings[-1][2] else None
    use = ATEN["convolution"](x, weight, bias, *settings)
    needs = unfolding.of_gradients(g, x, weight, bias, *settings)
    arithmetic = next(iter(needs.values()), ())  # Call.parts leaves together only those that need the same
    return Gradient(use, g, _asked(_AFFINE, settings[-1]), arithmetic=arithmetic)


def _bias(wanted: bool, x: Tensor, weight: Tensor | None, shape: Any) -> Tensor | None:
    return (x if weight is None else weight).new_zeros(shape) if wanted else None


def _batch_norm(g: Tensor, x: Tensor, weight: Any, mean: Any, var: Any, *rest: Any) -> Gradient:
    training, eps, mask = rest[2:5]
    statistics = (None, None) if training else (mean, var)
    bias = _bias(mask[2], x, weight, x.shape[1])
    use = ATEN["native_batch_norm"](x, weight, bias, *statistics, training, 0.1, eps)
    return Gradient(use, g, _asked(_AFFINE, mask))


def _layer_norm(g: Tensor, x: Tensor, shape: list[int], *rest: Any, eps: Any = None) -> Gradient | None:
    weight, bias, mask = rest[2:]
    if eps is None:
        return None
    return Gradient(ATEN["native_layer_norm"](x, shape, weight, bias, eps), g, _asked(_AFFINE, mask))


def _group_norm(g: Tensor, x: Tensor, *rest: Any, eps: Any = None) -> Gradient | None:
    weight, *sizes, mask = rest[2:]
    if eps is None:
        return None
    use = ATEN["native_group_norm"](x, weight, _bias(mask[2], x, weight, x.shape[1]), *sizes, eps)
    return Gradient(use, g, _asked(_AFFINE, mask))


def _rms_norm(g: Tensor, x: Tensor, shape: list[int], *rest: Any, eps: Any = None) -> Gradient | None:
    if eps is None:
        return None
    return Gradient(ATEN["_fused_rms_norm"](x, shape, rest[1], eps), g, _asked(_AFFINE, rest[2]))


def _cudnn_batch_norm(x: Tensor, g: Tensor, weight: Tensor, *rest: Any) -> Gradient:
    return _batch_norm(g, x, weight, *rest[:4], True, rest[4], [True] * 3)


def _for_terms(count: int) -> tuple[str, ...]:
    """The arithmetic of a gradient whose elements have at most so many."""
    return ("half_accumulator",) if count <= _FEW_TERMS else ()


def _windows_of_an_element(attrs: dict[str, Any]) -> int:
    kernel = attrs["kernel_size"]
    sizes = zip(kernel, attrs["stride"] or kernel, attrs.get("dilation") or [1] * len(kernel), strict=True)
    return math.prod(min(k, math.ceil(((k - 1) * d + 1) / s)) for k, s, d in sizes)


def _max_pool(forward: str, g: Tensor, x: Tensor, *settings: Any) -> Gradient:
    use = ATEN[forward](x, *settings[:-1])
    stored = _for_terms(_windows_of_an_element(use.attrs))
    return Gradient(use, g, shown={"indices": settings[-1]}, arithmetic=stored)


def _average_pool(forward: str, g: Tensor, x: Tensor, *settings: Any) -> Gradient | None:
    use = ATEN[forward](x, *settings)
    if not isinstance(use, Use):
        return None
    return Gradient(use, g, arithmetic=_for_terms(_windows_of_an_element(use.attrs)))


def _reflection_pad(forward: str, g: Tensor, x: Tensor, pad: list[int]) -> Gradient:
    return Gradient(ATEN[forward](x, pad), g, arithmetic=_for_terms(2 ** (len(pad) // 2)))


def _adaptive_pool(forward: str, rank: int, g: Tensor, x: Tensor, *indices: Tensor) -> Gradient:
    sizes = zip(x.shape[-rank:], g.shape[-rank:], strict=True)
    windows = math.prod(
        math.ceil(out / size) + bool(size % out and out % size) for size, out in sizes if size * out
    )
    use = ATEN[forward](x, list(g.shape[-rank:]))
    return Gradient(
        use, g, shown=dict(zip(["indices"], indices, strict=False)), arithmetic=_for_terms(windows)
    )


def _upsample(forward: str, g: Tensor, size: list[int], shape: list[int], *settings: Any) -> Gradient:
    return Gradient(ATEN[forward](g.new_zeros(shape), size, *settings), g)


def _grid_sample(g: Tensor, x: Tensor, grid: Tensor, *settings: Any) -> Gradient:
    return Gradient(ATEN["grid_sampler_2d"](x, grid, *settings[:3]), g, _asked(("x", "grid"), settings[3]))


def _embedding(g: Tensor, index: Tensor, count: int, *settings: Any) -> Gradient:
    return Gradient(ATEN["embedding"](g.new_zeros(count, g.shape[-1]), index, *settings), g, ("weight",))


def _attention(g: Tensor, qkv: Any, mask: Any, dropout: float, causal: bool, scale: Any) -> Gradient:
    return Gradient(
        ATEN["scaled_dot_product_attention"](*qkv, mask, dropout, causal, scale), g, ("q", "k", "v")
    )


def _flash_on_cpu(g: Tensor, *args: Any, attn_mask: Any = None, scale: Any = None) -> Gradient:
    return _attention(g, args[:3], attn_mask, args[5], args[6], scale)


def _flash(g: Tensor, *args: Any, scale: Any = None) -> Gradient:
    return _attention(g, args[:3], None, args[9], args[10], scale)


def _efficient(g: Tensor, *args: Any, scale: Any = None) -> Gradient:
    gradient = _attention(g, args[:3], args[3], args[8], len(args) > 10 and args[10], scale)
    gradient.of = _asked(("q", "k", "v", "mask"), args[9])
    return gradient


def _cudnn_attention(g: Tensor, *args: Any, scale: Any = None) -> Gradient:
    return _attention(g, args[:3], args[7], args[12], args[13], scale)


GRADIENTS |= {
    f"{name}_backward": partial(_of_x, name)
    for name in ("gelu", "silu", "mish", "hardswish", "hardsigmoid", "hardtanh", "softplus")
}
GRADIENTS |= {
    "threshold_backward": _threshold,
    "leaky_relu_backward": lambda g, x, slope, _is_result: _of_x("leaky_relu", g, x, slope),
    "elu_backward": lambda g, *a: None if a[3] else _of_x("elu", g, a[4], *a[:3]),
    "log_sigmoid_backward": lambda g, x, _buffer: _of_x("log_sigmoid_forward", g, x),
    "convolution_backward": _convolution,
    "native_batch_norm_backward": _batch_norm,
    "cudnn_batch_norm_backward": _cudnn_batch_norm,
    "native_layer_norm_backward": _layer_norm,
    "native_group_norm_backward": _group_norm,
    "_fused_rms_norm_backward": _rms_norm,
    "grid_sampler_2d_backward": _grid_sample,
    "grid_sampler_3d_backward": _grid_sample,
    "embedding_dense_backward": _embedding,
    "_scaled_dot_product_flash_attention_for_cpu_backward": _flash_on_cpu,
    "_scaled_dot_product_flash_attention_backward": _flash,
    "_scaled_dot_product_efficient_attention_backward": _efficient,
    "_scaled_dot_product_cudnn_attention_backward": _cudnn_attention,
}
for _name in ATEN:
    _backward = f"{_name.removesuffix('.default')}_backward"
    if _name.startswith("reflection_pad"):
        GRADIENTS[_backward] = partial(_reflection_pad, _name)
    elif _name.startswith("avg_pool"):
        GRADIENTS[_backward] = partial(_average_pool, _name)
    elif _name.startswith("replication_pad"):
        GRADIENTS[_backward] = partial(_of_x, _name)
    elif "upsample_" in _name:
        GRADIENTS[_backward] = partial(_upsample, _name)
    elif _name.endswith("d_with_indices"):
        GRADIENTS[_backward] = partial(_max_pool, _name)
    elif "adaptive_" in _name:
        GRADIENTS[_backward] = partial(_adaptive_pool, _name, int(_name[-2]))
