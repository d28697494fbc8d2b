"""PyTorch's functions as our operators. Each function here has the name and the signature of one
there, whether of `torch`, `torch.nn.functional` or `Tensor`."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from opjudge.recording.record import require
from opjudge.recording.torch_first_call import TorchCall, dtype_name


def _ints(value: Any) -> list[int] | None:
    if value is None:
        return None
    return [int(item) for item in value] if isinstance(value, list | tuple) else [int(value)]


def _unary(op: str, x: Tensor, **attrs: Any) -> TorchCall:
    return TorchCall(op, {"x": x}, attrs)


def grid_sample(
    input: Tensor,
    grid: Tensor,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: Any = None,
) -> TorchCall:
    attrs = {"mode": mode, "padding_mode": padding_mode, "align_corners": bool(align_corners)}
    return TorchCall("grid_sample", {"x": input, "grid": grid}, attrs)


def affine_grid(theta: Tensor, size: Any, align_corners: Any = None) -> TorchCall:
    attrs = {"size": _ints(size), "align_corners": bool(align_corners)}
    return TorchCall("affine_grid", {"theta": theta}, attrs)


def interpolate(
    input: Tensor,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: Any = None,
    recompute_scale_factor: Any = None,
    antialias: bool = False,
) -> TorchCall:
    if recompute_scale_factor and scale_factor is not None:
        scales = scale_factor if isinstance(scale_factor, list | tuple) else [scale_factor] * (input.ndim - 2)
        size, scale_factor = [n * scale for n, scale in zip(input.shape[2:], scales, strict=False)], None
    attrs = {"mode": mode, "align_corners": bool(align_corners), "antialias": antialias}
    return _unary("interpolate", input, size=_ints(size), scale_factor=scale_factor, **attrs)


def pad(input: Tensor, pad: Any, mode: str = "constant", value: float | None = None) -> TorchCall:
    return _unary("pad", input, pad=_ints(pad), mode=mode, value=float(value) if value else None)


def conv2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> TorchCall:
    axes, end = weight.ndim - 2, None
    if padding == "same":
        steps = (_ints(dilation) or []) * axes
        totals = [step * (taps - 1) for step, taps in zip(steps, weight.shape[2:], strict=False)]
        padding = [total // 2 for total in totals]
        end = [total - total // 2 for total in totals] if any(total % 2 for total in totals) else None
    padding = 0 if padding == "valid" else padding
    attrs = {
        "stride": _ints(stride),
        "padding": _ints(padding),
        "dilation": _ints(dilation),
        "groups": groups,
        "padding_end": end,
    }
    return TorchCall(f"conv{axes}d", {"x": input, "weight": weight, "bias": bias}, attrs)


def conv_transpose2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    groups: int = 1,
    dilation: Any = 1,
) -> TorchCall:
    call = conv2d(input, weight, bias, stride, padding, dilation, groups)
    return TorchCall(
        f"conv_transpose{weight.ndim - 2}d",
        call.inputs,
        call.attrs | {"output_padding": _ints(output_padding)},
    )


conv1d = conv3d = conv2d
conv_transpose1d = conv_transpose3d = conv_transpose2d


def matmul(input: Tensor, other: Tensor) -> TorchCall:
    return TorchCall("matmul", {"a": input, "b": other})


def mm(input: Tensor, mat2: Tensor) -> TorchCall:
    return matmul(input, mat2)


bmm = mm


def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> TorchCall:
    return TorchCall("linear", {"x": input, "weight": weight, "bias": bias})


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> TorchCall:
    require(not dropout_p, "dropout_p is not 0")
    require(not enable_gqa or key.shape[-3] == value.shape[-3], "k and v differ in their heads")
    inputs = {"q": query, "k": key, "v": value, "mask": attn_mask}
    return TorchCall("attention", inputs, {"is_causal": is_causal, "scale": scale})


def batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> TorchCall:
    statistics = {"running_mean": running_mean, "running_var": running_var}
    return TorchCall(
        "batch_norm",
        {"x": input, "weight": weight, "bias": bias, **statistics},
        {"training": training, "momentum": momentum, "eps": eps},
        {f"new_{name}": tensor for name, tensor in statistics.items() if training},
    )


def layer_norm(
    input: Tensor, normalized_shape: Any, weight: Any = None, bias: Any = None, eps: float = 1e-5
) -> TorchCall:
    attrs = {"normalized_shape": _ints(normalized_shape), "eps": eps}
    return TorchCall("layer_norm", {"x": input, "weight": weight, "bias": bias}, attrs)


def rms_norm(input: Tensor, normalized_shape: Any, weight: Any = None, eps: Any = None) -> TorchCall:
    attrs = {"normalized_shape": _ints(normalized_shape), "eps": eps}
    return TorchCall("rms_norm", {"x": input, "weight": weight}, attrs)


def group_norm(
    input: Tensor, num_groups: int, weight: Any = None, bias: Any = None, eps: float = 1e-5
) -> TorchCall:
    attrs = {"num_groups": num_groups, "eps": eps}
    return TorchCall("group_norm", {"x": input, "weight": weight, "bias": bias}, attrs)


def softmax(input: Tensor, dim: int | None = None, dtype: Any = None, _stacklevel: int = 0) -> TorchCall:
    implicit = 0 if input.ndim in (0, 1, 3) else 1
    return _unary("softmax", input, dim=implicit if dim is None else dim)


def log_softmax(input: Tensor, dim: int | None = None, dtype: Any = None, _stacklevel: int = 0) -> TorchCall:
    return _unary("log_softmax", input, **softmax(input, dim).attrs)


def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: Any = None,
    ignore_index: int = -100,
    reduce: Any = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> TorchCall:
    require(size_average is None and reduce is None, "it uses size_average or reduce")
    require(not target.is_floating_point(), "the target holds probabilities")
    attrs = {"reduction": reduction, "ignore_index": ignore_index, "label_smoothing": label_smoothing}
    return TorchCall("cross_entropy", {"x": input, "target": target, "weight": weight}, attrs)


def relu(input: Tensor, inplace: bool = False) -> TorchCall:
    return _unary("relu", input)


def leaky_relu(input: Tensor, negative_slope: float = 0.01, inplace: bool = False) -> TorchCall:
    return _unary("leaky_relu", input, negative_slope=negative_slope)


def sigmoid(input: Tensor) -> TorchCall:
    return _unary("sigmoid", input)


def tanh(input: Tensor) -> TorchCall:
    return _unary("tanh", input)


def gelu(input: Tensor, approximate: str = "none") -> TorchCall:
    return _unary("gelu", input, approximate=approximate)


def silu(input: Tensor, inplace: bool = False) -> TorchCall:
    return _unary("silu", input)


def floor(input: Tensor) -> TorchCall:
    return _unary("floor", input)


def add(input: Any, other: Any, *, alpha: float = 1) -> TorchCall:
    require(alpha == 1, "alpha is not 1")
    return TorchCall("add", {"a": input, "b": other})


def sub(input: Any, other: Any, *, alpha: float = 1) -> TorchCall:
    return TorchCall("sub", add(input, other, alpha=alpha).inputs)


def rsub(input: Any, other: Any, *, alpha: float = 1) -> TorchCall:
    return sub(other, input, alpha=alpha)


def mul(input: Any, other: Any) -> TorchCall:
    return TorchCall("mul", {"a": input, "b": other})


def div(input: Any, other: Any, *, rounding_mode: str | None = None) -> TorchCall:
    require(rounding_mode is None, "it has a rounding_mode")
    return TorchCall("div", {"a": input, "b": other})


def pow(input: Any, exponent: Any) -> TorchCall:
    return TorchCall("pow", {"a": input, "b": exponent})


subtract, multiply, divide, true_divide = sub, mul, div, div


def to(input: Tensor, *args: Any, **kwargs: Any) -> TorchCall | None:
    """None where only the device or the layout changes."""
    named = (a.dtype if isinstance(a, Tensor) else a for a in [*args, *kwargs.values()])
    dtype = next((a for a in named if isinstance(a, torch.dtype)), input.dtype)
    return None if dtype == input.dtype else _unary("cast", input, to=dtype_name(dtype))


def full(size: Any, fill_value: Any, **options: Any) -> TorchCall:
    return TorchCall("fill", {}, {"shape": _ints(size), "value": float(fill_value)})


def sum(input: Tensor, dim: Any = None, keepdim: bool = False, *, dtype: Any = None) -> TorchCall:
    return _unary("sum", input, dim=_ints(dim) or None, keepdim=keepdim)


def mean(input: Tensor, dim: Any = None, keepdim: bool = False, *, dtype: Any = None) -> TorchCall:
    return _unary("mean", input, dim=_ints(dim) or None, keepdim=keepdim)


def amax(input: Tensor, dim: Any = None, keepdim: bool = False) -> TorchCall:
    return _unary("amax", input, dim=_ints(dim) or None, keepdim=keepdim)


def argmax(input: Tensor, dim: int | None = None, keepdim: bool = False) -> TorchCall:
    return _unary("argmax", input, dim=dim, keepdim=keepdim)


def cumsum(input: Tensor, dim: int, *, dtype: Any = None) -> TorchCall:
    return _unary("cumsum", input, dim=dim)


def _window(kernel_size: Any, stride: Any, padding: Any, ceil_mode: bool) -> dict[str, Any]:
    sizes = {"kernel_size": _ints(kernel_size), "stride": _ints(stride) or None, "padding": _ints(padding)}
    return {**sizes, "ceil_mode": ceil_mode}


def max_pool2d(
    input: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> TorchCall:
    window = _window(kernel_size, stride, padding, ceil_mode)
    return _unary("max_pool2d", input, **window, dilation=_ints(dilation))


def avg_pool2d(
    input: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> TorchCall:
    require(divisor_override is None, "it has a divisor_override")
    window = _window(kernel_size, stride, padding, ceil_mode)
    return _unary("avg_pool2d", input, **window, count_include_pad=count_include_pad)


def adaptive_avg_pool2d(input: Tensor, output_size: Any) -> TorchCall:
    if isinstance(output_size, list | tuple) and None in output_size:
        output_size = [n if m is None else m for m, n in zip(output_size, input.shape[-2:], strict=False)]
    return _unary("adaptive_avg_pool2d", input, output_size=_ints(output_size))


def adaptive_max_pool2d(input: Tensor, output_size: Any, return_indices: bool = False) -> TorchCall:
    return _unary("adaptive_max_pool2d", input, **adaptive_avg_pool2d(input, output_size).attrs)


max_pool2d_with_indices, adaptive_max_pool2d_with_indices = max_pool2d, adaptive_max_pool2d


def sort(input: Tensor, dim: int = -1, descending: bool = False, stable: Any = False) -> TorchCall:
    return _unary("sort", input, dim=dim, descending=descending, stable=bool(stable))


def topk(input: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> TorchCall:
    require(sorted, "sorted is False")
    return _unary("topk", input, k=k, dim=dim, largest=largest)


def gather(input: Tensor, dim: int, index: Tensor, *, sparse_grad: bool = False) -> TorchCall:
    return TorchCall("gather", {"x": input, "index": index}, {"dim": dim})


def scatter_add(input: Tensor, dim: int, index: Tensor, src: Tensor) -> TorchCall:
    return TorchCall("scatter_add", {"x": input, "index": index, "src": src}, {"dim": dim})


def embedding(
    input: Tensor,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> TorchCall:
    require(max_norm is None and not scale_grad_by_freq, "it uses max_norm or scale_grad_by_freq")
    return TorchCall("embedding", {"index": input, "weight": weight}, {"padding_idx": padding_idx})
