"""Each operator as ONNX nodes. Inputs come by position and attributes by name. A function declines
what ONNX lacks, or gives another meaning."""

from __future__ import annotations

import math
from typing import Any

from opjudge.call import Declined
from opjudge.frameworks.limits import beyond_plain_attention
from opjudge.frameworks.onnx_graph import ELEMENT_TYPES, Graph

_RESIZE_RANKS = {"linear": [3], "bilinear": [4], "bicubic": [4], "trilinear": [5]}
_NO_AXIS = "a tensor of rank 0 has no axis in ONNX"
_PAD_MODES = {"constant": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}


def _require(condition: object, reason: str) -> None:
    if not condition:
        raise Declined(reason)


def _require_batch(g: Graph) -> None:
    _require(len(g.shape("x")) != int(g.call.op[-2]) + 1, "x must have a batch axis")


def _require_axis(g: Graph) -> None:
    _require(g.shape("x"), _NO_AXIS)


def _allowed_in_onnx(g: Graph, condition: object, what: str) -> None:
    """For what makes a call invalid here and not there, so that accepting it is no fault."""
    _require(not (condition and g.call.may_be_invalid), f"ONNX allows {what}")


def _parameter(g: Graph, name: str, shape: Any, default: float) -> str:
    """ONNX requires the parameters that are optional here."""
    others = [t.dtype for key, t in g.call.inputs.items() if t and key != "x"]
    return name or g.filled(shape, default, others[0] if others else g.call.dtype)


def grid_sample(g: Graph, x: str, grid: str, *, mode: str, padding_mode: str, align_corners: bool) -> str:
    mode = mode.removeprefix("bi")
    return g.node("GridSample", x, grid, mode=mode, padding_mode=padding_mode, align_corners=align_corners)


def affine_grid(g: Graph, theta: str, *, size: list[int], align_corners: bool) -> str:
    return g.node("AffineGrid", theta, g.ints(size), align_corners=align_corners)


def interpolate(
    g: Graph, x: str, *, size: Any, scale_factor: Any, mode: str, align_corners: bool, antialias: bool
) -> str:
    _require(mode != "area", "Resize has no mode area")
    rank, nearest = len(g.shape(x)), "nearest" in mode
    _allowed_in_onnx(g, rank not in _RESIZE_RANKS.get(mode, (3, 4, 5)), "every mode at every rank")
    _allowed_in_onnx(g, (align_corners and nearest) or (antialias and mode[:2] != "bi"), "it in every mode")
    _allowed_in_onnx(g, 0 in (size or ()) or 0 < min(scale_factor or [1]) < 1, "a result without pixels")
    attrs: dict[str, Any] = {
        "coordinate_transformation_mode": "align_corners" if align_corners else "half_pixel",
        "mode": "cubic" if mode == "bicubic" else "nearest" if nearest else "linear",
    }
    if mode == "nearest":
        attrs |= {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    elif mode == "nearest-exact":
        attrs["nearest_mode"] = "round_prefer_ceil"
    if antialias:
        _require(not align_corners, "with antialias and align_corners, Resize centres its filter elsewhere")
        attrs |= {"antialias": 1, "exclude_outside": 1, "cubic_coeff_a": -0.5}
    scales = [1, 1, *(g.single("scale_factor", scale) for scale in scale_factor or ())]
    by_scales = g.constant(scales, [len(scales)], "f32") if scale_factor else ""
    by_sizes = g.ints([*g.shape(x)[:2], *size]) if size else ""
    return g.node("Resize", x, "", by_scales, by_sizes, **attrs)


def pad(g: Graph, x: str, *, pad: list[int], mode: str, value: float | None) -> str:
    _allowed_in_onnx(g, mode != "constant" and g.call[x].count, "any amount on any axis, and a value unused")
    untouched = [0] * (len(g.shape(x)) - len(pad) // 2)
    pads = g.ints([*untouched, *reversed(pad[::2]), *untouched, *reversed(pad[1::2])])
    filler = g.constant([value], [], g.call.dtype) if value else ""
    return g.node("Pad", x, pads, filler, mode=_PAD_MODES[mode])


def conv2d(
    g: Graph,
    x: str,
    weight: str,
    bias: str,
    *,
    padding: list[int],
    padding_end: Any,
    padding_mode: str,
    **attrs: Any,
) -> str:
    _require_batch(g)
    end = padding_end or padding
    if padding_mode != "zeros":
        _allowed_in_onnx(g, max(padding + end) >= min(g.shape(x)[2:], default=0), "a padding wider than x")
        x = g.node("Pad", x, g.ints([0, 0, *padding, 0, 0, *end]), mode=_PAD_MODES[padding_mode])
        padding = end = [0] * len(padding)
    return g.node("Conv", x, weight, bias, pads=padding + end, **_convolution(**attrs))


def conv_transpose2d(
    g: Graph, x: str, weight: str, bias: str, *, padding: list[int], padding_end: Any, **attrs: Any
) -> str:
    _require_batch(g)
    return g.node(
        "ConvTranspose", x, weight, bias, pads=padding + (padding_end or padding), **_convolution(**attrs)
    )


conv1d = conv3d = conv2d
conv_transpose1d = conv_transpose3d = conv_transpose2d


def _convolution(stride: list[int], dilation: list[int], groups: int, **others: Any) -> dict[str, Any]:
    return {"strides": stride, "dilations": dilation, "group": groups, **others}


def matmul(g: Graph, a: str, b: str) -> str:
    return g.node("MatMul", a, b)


def linear(g: Graph, x: str, weight: str, bias: str) -> str:
    if len(g.shape(x)) == 2:
        return g.node("Gemm", x, weight, bias, transB=1)
    product = g.node("MatMul", x, g.node("Transpose", weight))
    return g.node("Add", product, bias) if bias else product


def addmm(g: Graph, x: str, mat1: str, mat2: str, *, beta: float, alpha: float) -> str:
    return g.node("Gemm", mat1, mat2, x, alpha=g.single("alpha", alpha), beta=g.single("beta", beta))


def attention(
    g: Graph,
    q: str,
    k: str,
    v: str,
    mask: str,
    *,
    is_causal: bool,
    scale: float | None,
    softcap: float | None,
    **_: Any,
) -> str:
    if reason := beyond_plain_attention(g.call):
        raise Declined(reason)
    own, keys, values = (g.shape(name)[:-2] for name in (q, k, v))
    _require(
        len(own) == 2 and keys == values and own[:-1] == keys[:-1] and own >= keys,
        "q, k and v must be 4-D, with equal batches, and k and v with equal heads",
    )
    _require(scale is None or scale > 0, "Attention multiplies q and k by the square root of scale")
    _allowed_in_onnx(g, softcap is not None, "any softcap")
    _require(not (softcap and (mask or is_causal)), "Attention caps the scores after any mask is added")
    g.opset = 23
    scale, softcap = scale and g.single("scale", scale), softcap and g.single("softcap", softcap)
    return g.node("Attention", q, k, v, mask, is_causal=is_causal, scale=scale, softcap=softcap)


def batch_norm(
    g: Graph,
    x: str,
    weight: str,
    bias: str,
    mean: str,
    var: str,
    *,
    training: bool,
    momentum: float,
    eps: float,
) -> list[str]:
    """The running variance is left out: ONNX updates it with the biased estimate."""
    _require((mean and var) or (training and not mean and not var), "the running statistics are required")
    _allowed_in_onnx(g, training and g.call[x].count in g.shape(x)[1:2], "training on one value a channel")
    is_mixed = any(t and t.dtype != g.call.dtype for t in g.call.inputs.values())
    _require(not (is_mixed and g.is_before(15)), "before opset 15, the parameters have the dtype of x")
    defaults = zip((weight, bias, mean, var), (1, 0, 0, 1), strict=True)
    inputs = [_parameter(g, name, g.shape(x)[1:2], default) for name, default in defaults]
    attrs: dict[str, Any] = {"epsilon": g.single("eps", eps)}
    if training:
        # The statistics are updated in place. Two negations make a copy that no optimizer removes.
        inputs[2:] = [g.node("Neg", g.node("Neg", name)) for name in inputs[2:]]
        attrs |= {"training_mode": 1, "momentum": g.single("momentum", 1 - momentum)}
    return g.node_with_results(3 if training else 1, "BatchNormalization", x, *inputs, **attrs)[:2]


def _normalization(g: Graph, eps: float, *parameters: str) -> dict[str, Any]:
    same = all(g.call[name].dtype == g.call.dtype for name in parameters if name)
    _require(same, "the parameters must have the dtype of x")
    stash_type = ELEMENT_TYPES["f64" if g.call.dtype == "f64" else "f32"]
    return {"epsilon": g.single("eps", eps), "stash_type": stash_type}


def layer_norm(g: Graph, x: str, weight: str, bias: str, *, normalized_shape: list[int], eps: float) -> str:
    attrs = _normalization(g, eps, weight, bias)
    scale = _parameter(g, weight, normalized_shape, 1)
    return g.node("LayerNormalization", x, scale, bias, axis=_first_axis(g, normalized_shape), **attrs)


def rms_norm(g: Graph, x: str, weight: str, *, normalized_shape: list[int], eps: float | None) -> str:
    default = 2.0**-52 if g.call.dtype == "f64" else 2.0**-23
    g.opset = 23
    attrs = _normalization(g, default if eps is None else eps, weight)
    scale = _parameter(g, weight, normalized_shape, 1)
    return g.node("RMSNormalization", x, scale, axis=_first_axis(g, normalized_shape), **attrs)


def _first_axis(g: Graph, normalized_shape: list[int]) -> int:
    axis = -len(normalized_shape)
    _allowed_in_onnx(
        g, g.call.inputs["weight"] and len(g.shape("weight")) != -axis, "a weight that broadcasts"
    )
    _require(list(g.shape("x")[axis:]) == normalized_shape, "ONNX takes an axis, and no shape to check")
    return axis


def group_norm(g: Graph, x: str, weight: str, bias: str, *, num_groups: int, eps: float) -> str:
    g.opset = 21
    attrs = _normalization(g, eps, weight, bias)
    scale, shift = _parameter(g, weight, g.shape(x)[1:2], 1), _parameter(g, bias, g.shape(x)[1:2], 0)
    return g.node("GroupNormalization", x, scale, shift, num_groups=num_groups, **attrs)


def softmax(g: Graph, x: str, *, dim: int) -> str:
    _require_axis(g)
    is_last = dim in (-1, len(g.shape(x)) - 1)
    _require(is_last or not g.is_before(13), "before opset 13, the classes are on all axes from one on")
    return g.node("Softmax" if g.call.op == "softmax" else "LogSoftmax", x, axis=dim)


log_softmax = softmax


def cross_entropy(g: Graph, x: str, target: str, weight: str, *, label_smoothing: float, **attrs: Any) -> str:
    _require(not label_smoothing, "SoftmaxCrossEntropyLoss has no label_smoothing")
    _require(len(g.shape(x)) != 1, "x must have a batch axis")
    return g.node("SoftmaxCrossEntropyLoss", x, target, weight, **attrs)


def sum(g: Graph, x: str, *, dim: list[int] | None, keepdim: bool) -> str:
    return _reduce(g, "ReduceSum", dim, keepdim, _summand(g))


def mean(g: Graph, x: str, *, dim: list[int] | None, keepdim: bool) -> str:
    _require(g.call[x].count or g.call.may_be_invalid, "ONNX leaves the mean of no elements undefined")
    return _reduce(g, "ReduceMean", dim, keepdim)


def amax(g: Graph, x: str, *, dim: list[int] | None, keepdim: bool) -> str:
    _allowed_in_onnx(g, not g.call[x].count, "the maximum of no elements")
    return _reduce(g, "ReduceMax", dim, keepdim)


def _summand(g: Graph) -> str:
    """ONNX sums integers in their own type."""
    dtype = g.call.outputs["y"].dtype
    return (
        "x" if g.call["x"].dtype == dtype or dtype != "i64" else g.node("Cast", "x", to=ELEMENT_TYPES[dtype])
    )


def _reduce(g: Graph, op_type: str, dim: list[int] | None, keepdim: bool, x: str = "x") -> str:
    if dim:
        _require_axis(g)
    return g.node(op_type, x, g.ints(dim or None), keepdims=keepdim)


def argmax(g: Graph, x: str, *, dim: int | None, keepdim: bool) -> str:
    return _position(g, "ArgMax", dim, keepdim)


def _position(g: Graph, op_type: str, dim: int | None, keepdim: bool) -> str:
    if dim is not None:
        _require_axis(g)
        return g.node(op_type, "x", axis=dim, keepdims=keepdim)
    position = g.node(op_type, g.node("Reshape", "x", g.ints([-1])), keepdims=0)
    return g.node("Reshape", position, g.ints([1] * len(g.shape("x")))) if keepdim else position


def cumsum(g: Graph, x: str, *, dim: int) -> str:
    _require_axis(g)
    return g.node("CumSum", _summand(g), g.constant([dim], [], "i64"))


def _window(
    g: Graph, kernel_size: Any, stride: Any, padding: Any, padding_end: Any, **others: Any
) -> dict[str, Any]:
    pads = padding + (padding_end or padding)
    wide = any(2 * side > size > 0 for side, size in zip(pads, kernel_size * 2, strict=False))
    _allowed_in_onnx(g, wide, "a padding of more than half the window")
    if g.is_before(22) and others["ceil_mode"] and not g.call.may_be_invalid:
        steps, axes = others.get("dilations") or [1] * len(stride), len(stride)
        sizes = zip(g.shape("x")[2:], g.call.outputs["y"].shape[2:], kernel_size, stride, steps, strict=True)
        reaches = all(
            (n - 1) * s + (k - 1) * d + 1 >= size + pads[i] + pads[axes + i]
            for i, (size, n, k, s, d) in enumerate(sizes)
        )
        _require(reaches, "before opset 22, ONNX counts a last window that starts in the padding")
    return {"kernel_shape": kernel_size, "strides": stride, "pads": pads, **others}


def max_pool2d(g: Graph, x: str, *, dilation: list[int], **attrs: Any) -> list[str]:
    _require_batch(g)
    g.opset = 22 if attrs["ceil_mode"] else g.opset  # from which no window starts in the padding
    y, indices = g.node_with_results(2, "MaxPool", x, dilations=dilation, **_window(g, **attrs))
    if g.is_before(10):  # which has no Mod
        return [y]
    # ONNX counts positions through the whole tensor, not within a plane.
    return [y, g.node("Mod", indices, g.constant([math.prod(g.shape(x)[2:])], [], "i64"))]


def avg_pool2d(g: Graph, x: str, **attrs: Any) -> str:
    _require_batch(g)
    g.opset = 22 if attrs["ceil_mode"] else g.opset
    return g.node("AveragePool", x, **_window(g, **attrs))


def adaptive_avg_pool2d(g: Graph, x: str, *, output_size: list[int]) -> str:
    return _global_pool(g, "GlobalAveragePool", output_size)


def adaptive_max_pool2d(g: Graph, x: str, *, output_size: list[int]) -> str:
    return _global_pool(g, "GlobalMaxPool", output_size)


max_pool1d = max_pool3d = max_pool2d
avg_pool1d = avg_pool3d = avg_pool2d
adaptive_avg_pool1d = adaptive_avg_pool3d = adaptive_avg_pool2d
adaptive_max_pool1d = adaptive_max_pool3d = adaptive_max_pool2d


def _global_pool(g: Graph, op_type: str, output_size: list[int]) -> str:
    _require_batch(g)
    _require(set(output_size) == {1}, "ONNX has adaptive pooling only to a size of 1")
    return g.node(op_type, "x")


def sort(g: Graph, x: str, *, dim: int, descending: bool, stable: bool) -> list[str]:
    """TopK puts the first of equal elements first."""
    _require_axis(g)
    return topk(g, x, k=g.shape(x)[dim], dim=dim, largest=descending)


def topk(g: Graph, x: str, *, k: int, dim: int, largest: bool) -> list[str]:
    _require_axis(g)
    _require(k or not g.is_before(10), "before opset 10, k is at least 1")
    return g.node_with_results(2, "TopK", x, g.ints([k]), axis=dim, largest=largest)


def gather(g: Graph, x: str, index: str, *, dim: int) -> str:
    _require(g.shape(x) and g.shape(index), _NO_AXIS)
    return g.node("GatherElements", x, index, axis=dim)


def scatter_add(g: Graph, x: str, index: str, src: str, *, dim: int) -> str:
    _require(g.shape(x) and g.shape(index), _NO_AXIS)
    _require(g.call.dtype not in ("f16", "bf16"), "ONNX Runtime has no ScatterElements that adds half types")
    _require(g.shape(src) == g.shape(index), "src must have the shape of index")
    return g.node("ScatterElements", x, index, src, axis=dim, reduction="add")


def embedding(g: Graph, index: str, weight: str, *, padding_idx: int | None) -> str:
    """padding_idx bears only on the gradient."""
    _allowed_in_onnx(g, len(g.shape(weight)) != 2 or padding_idx, "any rank, and has no padding_idx")
    return g.node("Gather", weight, index)
