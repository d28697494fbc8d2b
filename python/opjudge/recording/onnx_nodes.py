"""ONNX's operators as ours. Each function has the name of one, and turns a node of it into a record."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from inspect import isfunction
from typing import Any

import numpy as np

from opjudge.recording.record import Inexpressible, Record, Value, require

_PAD_MODES = {"constant": "constant", "reflect": "reflect", "edge": "replicate", "wrap": "circular"}


@dataclass
class Node:
    inputs: list[Value | None]
    outputs: list[Value | None]
    attrs: dict[str, Any]
    opset: int

    def __getitem__(self, position: int) -> Value:
        value = self.optional(position)
        if value is None:
            raise Inexpressible(f"input {position} is missing")
        return value

    def optional(self, position: int) -> Value | None:
        return self.inputs[position] if position < len(self.inputs) else None

    def numbers(self, position: int, attr: str = "") -> list[Any]:
        """An input that is an attribute here, as it was in older opsets. Empty where it is absent."""
        value = self.optional(position)
        if value is None:
            return list(np.ravel(self.attrs.get(attr, [])).tolist())
        if value.array is None:
            raise Inexpressible(f"input {position} is known only at run time: use --tensors")
        return list(value.array.ravel().tolist())

    @property
    def y(self) -> Value:
        assert self.outputs[0]
        return self.outputs[0]

    def record(
        self, op: str, inputs: dict[str, Value | None], y: Value | None = None, **attrs: Any
    ) -> Record:
        present = {name: value for name, value in inputs.items() if value}
        return Record(op, present, attrs, {"y": y or self.y})

    def unary(self, op: str, **attrs: Any) -> Record:
        return self.record(op, {"x": self[0]}, **attrs)

    def second_result(self, record: Record, name: str) -> Record:
        if len(self.outputs) > 1 and self.outputs[1]:
            record.results[name] = self.outputs[1]
        return record


def _binary(op: str, n: Node) -> Record:
    require("axis" not in n.attrs, "it broadcasts along an axis, as before opset 7")
    require(n[0].dtype == n[1].dtype, "its operands differ in dtype")
    return n.record(op, {"a": n[0], "b": n[1]})


def _broadcast(value: Value | None, shape: tuple[int, ...], name: str) -> Value | None:
    if value is None:
        return None
    trailing = value.shape[max(value.rank - len(shape), 0) :]
    require(math.prod(trailing) == math.prod(value.shape), f"{name} varies along the leading axes")
    return value.rearranged(lambda array: np.broadcast_to(array.reshape(trailing), shape))


def _from_the_front(index: Value, size: int) -> Value:
    """ONNX counts a negative index from the end."""
    array = index.array
    return index if array is None else replace(index, array=np.where(array < 0, array + size, array))


def _as_planes(value: Value) -> Value:
    """A signal is an image of one row."""
    require(value.rank in (3, 4), "it has more than two spatial axes")
    return value.reshaped(*value.shape[:2], 1, value.shape[2]) if value.rank == 3 else value


def _per_axis(n: Node, name: str, default: int) -> list[int]:
    return [default, default, *n.attrs.get(name, [])][-2:]


def _even_padding(totals: list[int]) -> list[int]:
    require(
        all(total >= 0 and total % 2 == 0 for total in totals), "its padding differs between the two sides"
    )
    return [total // 2 for total in totals]


def _explicit_padding(n: Node) -> list[int]:
    pads = n.attrs.get("pads", [])
    before, after = pads[: len(pads) // 2], pads[len(pads) // 2 :]
    require(before == after, "its padding differs between the two sides")
    return [0, 0, *before][-2:]


def _missing(n: Node, inner: Value, outer: Value, kernel: Any) -> list[int]:
    """On each axis, what `outer` lacks for the windows of all positions of `inner`."""
    axes = zip(inner.shape[2:], outer.shape[2:], kernel, _per_axis(n, "strides", 1), strict=True)
    steps = _per_axis(n, "dilations", 1)
    return [(i - 1) * s + (k - 1) * d + 1 - o for (i, o, k, s), d in zip(axes, steps, strict=True)]


def _window(n: Node, kernel: Any) -> dict[str, Any]:
    if n.attrs.get("auto_pad", "").startswith("SAME"):
        padding = _even_padding([max(m, 0) for m in _missing(n, _as_planes(n.y), _as_planes(n[0]), kernel)])
    else:
        padding = _explicit_padding(n)
    return {"stride": _per_axis(n, "strides", 1), "padding": padding}


def _convolution(n: Node, *, transposed: bool) -> Record:
    axes = n[1].rank - 2
    require(1 <= axes <= 3, "it has more than three spatial axes")
    stride, dilation = (list(n.attrs.get(name, [1] * axes)) for name in ("strides", "dilations"))
    extra = list(n.attrs.get("output_padding", [0] * axes))
    pads, rule = list(n.attrs.get("pads", [0] * 2 * axes)), n.attrs.get("auto_pad", "")
    before, after = pads[:axes], pads[axes:]
    if rule.startswith("SAME") or "output_shape" in n.attrs:
        inner, outer = (n[0], n.y) if transposed else (n.y, n[0])
        sizes = zip(inner.shape[2:], outer.shape[2:], n[1].shape[2:], stride, dilation, strict=True)
        missing = [(i - 1) * s + (k - 1) * d + 1 - o for i, o, k, s, d in sizes]
        extra = [max(e, -m) for e, m in zip(extra, missing, strict=True)]
        totals = [m + e for e, m in zip(extra, missing, strict=True)]
        before = [(total + (rule != "SAME_UPPER")) // 2 for total in totals]
        after = [total - start for total, start in zip(totals, before, strict=True)]
    attrs = {"stride": stride, "padding": before, "dilation": dilation, "groups": n.attrs.get("group", 1)}
    attrs |= {"padding_end": after} if after != before else {}
    attrs |= {"output_padding": extra} if transposed else {}
    op = f"conv_transpose{axes}d" if transposed else f"conv{axes}d"
    return n.record(op, {"x": n[0], "weight": n[1], "bias": n.optional(2)}, **attrs)


def _pool(op: str, n: Node, **attrs: Any) -> Record:
    x, kernel = _as_planes(n[0]), _per_axis(n, "kernel_shape", 1)
    attrs |= {"kernel_size": kernel, **_window(n, kernel), "ceil_mode": bool(n.attrs.get("ceil_mode"))}
    return n.record(op, {"x": x}, _as_planes(n.y), **attrs)


def _global_pool(op: str, n: Node) -> Record:
    return n.record(op, {"x": _as_planes(n[0])}, _as_planes(n.y), output_size=[1, 1])


def _softmax(op: str, n: Node) -> Record:
    if n.opset >= 13:
        return n.unary(op, dim=n.attrs.get("axis", -1))
    axis = n.attrs.get("axis", 1)
    rows = (math.prod(n[0].shape[:axis]), math.prod(n[0].shape[axis:]))
    return n.record(op, {"x": n[0].reshaped(*rows)}, n.y.reshaped(*rows), dim=1)


def _reduce(op: str, n: Node) -> Record:
    axes = n.numbers(1, "axes")
    require(axes or not n.attrs.get("noop_with_empty_axes"), "it reduces no axis")
    return n.unary(op, dim=axes or None, keepdim=bool(n.attrs.get("keepdims", 1)))


def _norm(op: str, n: Node, shape: tuple[int, ...], **attrs: Any) -> Record:
    weight, bias = _broadcast(n[1], shape, "its scale"), _broadcast(n.optional(2), shape, "its bias")
    return n.record(
        op, {"x": n[0], "weight": weight, "bias": bias}, eps=n.attrs.get("epsilon", 1e-5), **attrs
    )


def _trailing_norm(op: str, n: Node) -> Record:
    shape = n[0].shape[n.attrs.get("axis", -1) :]
    return _norm(op, n, shape, normalized_shape=shape)


def _heads_first(value: Value, heads: int) -> Value:
    """[batch, length, heads * size] as [batch, heads, length, size]."""
    split = value.reshaped(*value.shape[:2], heads, value.shape[2] // heads)
    return split.rearranged(lambda array: array.swapaxes(1, 2))


def _has_tie(n: Node, scales: list[float]) -> bool:
    """Whether the centre of any result lies on the edge between two elements."""
    centres = ((np.arange(size) + 0.5) / scale for size, scale in zip(n.y.shape[2:], scales, strict=True))
    return any(np.isclose(along, along.round()).any() for along in centres)


def _resize_mode(n: Node, scales: list[float]) -> dict[str, Any]:
    mode, frame = n.attrs.get("mode", "nearest"), n.attrs.get("coordinate_transformation_mode", "half_pixel")
    if frame == "pytorch_half_pixel" and 1 not in n.y.shape[2:]:
        frame = "half_pixel"
    if mode == "nearest":
        rule = frame, n.attrs.get("nearest_mode", "round_prefer_floor")
        modes = {("asymmetric", "floor"): "nearest", ("half_pixel", "round_prefer_ceil"): "nearest-exact"}
        if not _has_tie(n, scales):
            modes["half_pixel", "round_prefer_floor"] = "nearest-exact"
        require(rule in modes, f"it picks the nearest element by {rule[0]} and {rule[1]}")
        return {"mode": modes[rule]}
    require(frame in ("half_pixel", "align_corners"), f"its coordinates are {frame}")
    antialias = bool(n.attrs.get("antialias"))
    if mode == "cubic" or antialias:
        require(
            n.attrs.get("exclude_outside", 0) == antialias, "it weighs the taps outside the image otherwise"
        )
    if mode == "cubic":
        require(n.attrs.get("cubic_coeff_a", -0.75) == (-0.5 if antialias else -0.75), "its cubic is another")
    name = "bicubic" if mode == "cubic" else {3: "linear", 4: "bilinear"}.get(n[0].rank, "trilinear")
    return {"mode": name, "align_corners": frame == "align_corners", "antialias": antialias}


def Resize(n: Node) -> Record:
    require(n.opset >= 11, "it is from before opset 11")
    require(n[0].shape[:2] == n.y.shape[:2], "it resizes the batch or the channels")
    require(n.attrs.get("keep_aspect_ratio_policy", "stretch") == "stretch", "it keeps the aspect ratio")
    rank = n[0].rank
    if n.optional(3):
        ratios = [new / old for old, new in zip(n[0].shape[2:], n.y.shape[2:], strict=True)]
        return n.unary("interpolate", size=n.y.shape[2:], **_resize_mode(n, ratios))
    by_axis = dict(zip((axis % rank for axis in n.attrs.get("axes", range(rank))), n.numbers(2), strict=True))
    scales = [by_axis.get(axis, 1.0) for axis in range(2, rank)]
    attrs = _resize_mode(n, scales)
    whole = all(size * scale % 1 == 0 for size, scale in zip(n[0].shape[2:], scales, strict=True))
    require(whole or not attrs.get("align_corners"), "it aligns the corners of a size that is not whole")
    return n.unary("interpolate", scale_factor=scales, **attrs)


def GridSample(n: Node) -> Record:
    mode = n.attrs.get("mode", "linear")
    return n.record(
        "grid_sample",
        {"x": n[0], "grid": n[1]},
        mode={"linear": "bilinear", "cubic": "bicubic"}.get(mode, mode),
        padding_mode=n.attrs.get("padding_mode", "zeros"),
        align_corners=bool(n.attrs.get("align_corners")),
    )


def AffineGrid(n: Node) -> Record:
    aligned = bool(n.attrs.get("align_corners"))
    return n.record("affine_grid", {"theta": n[0]}, size=n.numbers(1), align_corners=aligned)


def Pad(n: Node) -> Record:
    pads, rank, mode = n.numbers(1, "pads"), n[0].rank, _PAD_MODES[n.attrs.get("mode", "constant")]
    axes = [axis % rank for axis in n.numbers(3) or range(rank)]
    by_axis = {axis: (pads[i], pads[i + len(axes)]) for i, axis in enumerate(axes)}
    first = min((axis for axis, sides in by_axis.items() if any(sides)), default=rank - 1)
    first = first if mode == "constant" else min(first, 2)
    pad = [side for axis in reversed(range(first, rank)) for side in by_axis.get(axis, (0, 0))]
    value = n.numbers(2, "value") if mode == "constant" else []
    return n.unary("pad", pad=pad, mode=mode, value=value[0] if value else None)


def Conv(n: Node) -> Record:
    return _convolution(n, transposed=False)


def ConvTranspose(n: Node) -> Record:
    return _convolution(n, transposed=True)


def MatMul(n: Node) -> Record:
    return n.record("matmul", {"a": n[0], "b": n[1]})


def Gemm(n: Node) -> Record:
    bias = _broadcast(n.optional(2), n.y.shape[1:], "its bias")
    require(
        n.attrs.get("alpha", 1) == 1 and (not bias or n.attrs.get("beta", 1) == 1), "alpha or beta is not 1"
    )
    x = n[0].rearranged(np.transpose) if n.attrs.get("transA") else n[0]
    weight = n[1] if n.attrs.get("transB") else n[1].rearranged(np.transpose)
    return n.record("linear", {"x": x, "weight": weight, "bias": bias})


def Attention(n: Node) -> Record:
    require(not any(n.inputs[4:]), "it has a cache of keys and values")
    softcap, mask = n.attrs.get("softcap") or None, n.optional(3)
    require(
        not (softcap and (mask or n.attrs.get("is_causal"))), "it caps the scores after the mask is added"
    )
    q, k, v, y = n[0], n[1], n[2], n.y
    if q.rank == 3:
        q, y = (_heads_first(value, n.attrs["q_num_heads"]) for value in (q, y))
        k, v = (_heads_first(value, n.attrs["kv_num_heads"]) for value in (k, v))
    attrs = {"is_causal": bool(n.attrs.get("is_causal")), "scale": n.attrs.get("scale"), "softcap": softcap}
    if mask and attrs["is_causal"]:
        attrs |= {"is_causal": False, "window": [-1, 0]}
    return n.record("attention", {"q": q, "k": k, "v": v, "mask": mask}, y, **attrs)


def BatchNormalization(n: Node) -> Record:
    """The new running variance is left out: ONNX updates it with the biased estimate."""
    inputs = dict(zip(("x", "weight", "bias", "running_mean", "running_var"), n.inputs, strict=True))
    attrs = {"eps": n.attrs.get("epsilon", 1e-5), "momentum": 1 - n.attrs.get("momentum", 0.9)}
    training = bool(n.attrs.get("training_mode")) or len(n.outputs) > 1
    return n.second_result(n.record("batch_norm", inputs, training=training, **attrs), "new_running_mean")


def LayerNormalization(n: Node) -> Record:
    return _trailing_norm("layer_norm", n)


def RMSNormalization(n: Node) -> Record:
    return _trailing_norm("rms_norm", n)


def GroupNormalization(n: Node) -> Record:
    require(n.opset >= 21, "its parameters are by group, as before opset 21")
    return _norm("group_norm", n, n[0].shape[1:2], num_groups=n.attrs["num_groups"])


def InstanceNormalization(n: Node) -> Record:
    return _norm("group_norm", n, n[0].shape[1:2], num_groups=n[0].shape[1])


def Softmax(n: Node) -> Record:
    return _softmax("softmax", n)


def LogSoftmax(n: Node) -> Record:
    return _softmax("log_softmax", n)


def SoftmaxCrossEntropyLoss(n: Node) -> Record:
    attrs = {"reduction": n.attrs.get("reduction", "mean"), "ignore_index": n.attrs.get("ignore_index")}
    return n.record("cross_entropy", {"x": n[0], "target": n[1], "weight": n.optional(2)}, **attrs)


def Relu(n: Node) -> Record:
    return n.unary("relu")


def LeakyRelu(n: Node) -> Record:
    return n.unary("leaky_relu", negative_slope=n.attrs.get("alpha", 0.01))


def Sigmoid(n: Node) -> Record:
    return n.unary("sigmoid")


def Tanh(n: Node) -> Record:
    return n.unary("tanh")


def Gelu(n: Node) -> Record:
    return n.unary("gelu", approximate=n.attrs.get("approximate", "none"))


def Swish(n: Node) -> Record:
    require(n.attrs.get("alpha", 1) == 1, "alpha is not 1")
    return n.unary("silu")


def Floor(n: Node) -> Record:
    return n.unary("floor")


def Add(n: Node) -> Record:
    return _binary("add", n)


def Sub(n: Node) -> Record:
    return _binary("sub", n)


def Mul(n: Node) -> Record:
    return _binary("mul", n)


def Div(n: Node) -> Record:
    return _binary("div", n)


def Pow(n: Node) -> Record:
    return _binary("pow", n)


def Cast(n: Node) -> Record:
    return n.unary("cast", to=n.y.dtype)


def ConstantOfShape(n: Node) -> Record:
    return n.record("fill", {}, shape=n.y.shape, value=float(np.ravel(n.attrs.get("value", 0))[0]))


def ReduceSum(n: Node) -> Record:
    return _reduce("sum", n)


def ReduceMean(n: Node) -> Record:
    return _reduce("mean", n)


def ReduceMax(n: Node) -> Record:
    return _reduce("amax", n)


def ArgMax(n: Node) -> Record:
    require(not n.attrs.get("select_last_index"), "it selects the last of equal elements")
    return n.unary("argmax", dim=n.attrs.get("axis", 0), keepdim=bool(n.attrs.get("keepdims", 1)))


def CumSum(n: Node) -> Record:
    require(not n.attrs.get("exclusive") and not n.attrs.get("reverse"), "it is exclusive or reversed")
    return n.unary("cumsum", dim=n.numbers(1)[0])


def MaxPool(n: Node) -> Record:
    record = _pool("max_pool2d", n, dilation=_per_axis(n, "dilations", 1))
    indices = n.outputs[1] if len(n.outputs) > 1 else None
    if indices and not n.attrs.get("storage_order"):
        # ONNX counts positions through the whole tensor, not within a plane.
        within = None if indices.array is None else indices.array % math.prod(n[0].shape[2:])
        record.results["indices"] = _as_planes(replace(indices, array=within))
    return record


def AveragePool(n: Node) -> Record:
    require(_per_axis(n, "dilations", 1) == [1, 1], "its window is dilated")
    return _pool("avg_pool2d", n, count_include_pad=bool(n.attrs.get("count_include_pad")))


def GlobalAveragePool(n: Node) -> Record:
    return _global_pool("adaptive_avg_pool2d", n)


def GlobalMaxPool(n: Node) -> Record:
    return _global_pool("adaptive_max_pool2d", n)


def TopK(n: Node) -> Record:
    require(n.attrs.get("sorted", 1), "its result is not sorted")
    dim = n.attrs.get("axis", -1)
    record = n.unary("topk", k=n.y.shape[dim], dim=dim, largest=bool(n.attrs.get("largest", 1)))
    return n.second_result(record, "indices")


def GatherElements(n: Node) -> Record:
    dim = n.attrs.get("axis", 0)
    return n.record("gather", {"x": n[0], "index": _from_the_front(n[1], n[0].shape[dim])}, dim=dim)


def ScatterElements(n: Node) -> Record:
    require(n.attrs.get("reduction") == "add", "its reduction is not add")
    dim = n.attrs.get("axis", 0)
    inputs = {"x": n[0], "index": _from_the_front(n[1], n[0].shape[dim]), "src": n[2]}
    return n.record("scatter_add", dict(inputs), dim=dim)


def Gather(n: Node) -> Record:
    require(n.attrs.get("axis", 0) % n[0].rank == 0, "it gathers along another axis than the first")
    rows, width = n[0].shape[0], math.prod(n[0].shape[1:])
    inputs = {"index": _from_the_front(n[1], rows), "weight": n[0].reshaped(rows, width)}
    return n.record("embedding", dict(inputs), n.y.reshaped(*n[1].shape, width))


OPERATORS: dict[str, Callable[[Node], Record]] = {
    name: value for name, value in vars().items() if name[0].isupper() and isfunction(value)
}
OPERATORS["CastLike"] = Cast
