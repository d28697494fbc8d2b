"""Normalizations, softmaxes and losses."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np
from onnx import TensorProto

from opjudge.importing.node import Node, Term, single
from opjudge.importing.rows.movement import padded
from opjudge.importing.tensors import require


def _softmax(op: str) -> Callable[[Node], Term]:
    def row(n: Node) -> Term:
        if n.opset >= 13:
            return n[0].then(op, dim=n.attrs.get("axis", -1))
        axis, shape = n.attrs.get("axis", 1), n[0].shape
        if len(shape[axis:]) == 1:
            return n[0].then(op, dim=-1)
        return n[0].reshape(math.prod(shape[:axis]), math.prod(shape[axis:])).then(op, dim=1).reshape(*shape)

    return row


Softmax = _softmax("softmax")
LogSoftmax = _softmax("log_softmax")


def _parameter(n: Node, position: int) -> Term | None:
    """In a dtype that a normalization takes beside x."""
    term = n.optional(position)
    return term.cast(n[0].dtype) if term and (term.dtype != "f32" or n[0].dtype == "f64") else term


def _trailing_norm(n: Node, op: str) -> Term:
    shape = n[0].shape[n.attrs.get("axis", -1) :]
    weight, bias = _parameter(n, 1), _parameter(n, 2)
    attrs = {"normalized_shape": shape, "eps": n.real("epsilon", 1e-5)}
    if all(term.shape == shape for term in (n[1], n.optional(2)) if term):
        y = n[0].then(op, weight=weight, bias=bias, **attrs)
    else:
        y = n[0].then(op, **attrs) * n[1]
        y = y + n[2] if bias else y
    return y if n[0].dtype == n[1].dtype == n.y.dtype else y.cast(n.y.dtype)


def LayerNormalization(n: Node) -> list[Term | None]:
    y, axes = _trailing_norm(n, "layer_norm"), list(range(n[0].rank))[n.attrs.get("axis", -1) :]
    if not n.wants(1) and not n.wants(2):
        return [y]
    x = n[0].cast(next(output for output in n.outputs[1:] if output).dtype)
    variance = x.then("var", dim=axes, keepdim=True, correction=0)
    return [y, x.then("mean", dim=axes, keepdim=True), (variance + n.real("epsilon", 1e-5)).then("rsqrt")]


def RMSNormalization(n: Node) -> Term:
    return _trailing_norm(n, "rms_norm")


SimplifiedLayerNormalization = RMSNormalization


def GroupNormalization(n: Node) -> Term:
    groups, channels = n.attrs["num_groups"], n[0].shape[1]
    weight, bias = n[1], n[2]
    if n.opset < 21:  # the parameters were by group
        weight, bias = (
            term.reshape(groups, 1).then("expand", shape=[groups, channels // groups]).reshape(channels)
            for term in (weight, bias)
        )
    attrs = {"num_groups": groups, "eps": n.real("epsilon", 1e-5)}
    if n[0].dtype != "f64" or n.opset < 21 or n.attrs.get("stash_type") == TensorProto.DOUBLE:
        return n[0].then("group_norm", weight=weight, bias=bias, **attrs)
    shape = channels, *[1] * (n[0].rank - 2)
    normal = n[0].cast("f32").then("group_norm", **attrs).cast("f64")
    return normal * weight.reshape(*shape) + bias.reshape(*shape)


def InstanceNormalization(n: Node) -> Term:
    return n[0].then("instance_norm", weight=n[1], bias=n[2], eps=n.real("epsilon", 1e-5))


def BatchNormalization(n: Node) -> list[Term | None]:
    """The new running variance is left out: ONNX updates it with the biased estimate."""
    require(n.attrs.get("spatial", 1), "its statistics are by position")
    names = ("weight", "bias", "running_mean", "running_var")
    inputs = {name: _parameter(n, position) for position, name in enumerate(names, 1)}
    if not n.attrs.get("training_mode") and not n.wants(1):
        return [n[0].then("batch_norm", eps=n.real("epsilon", 1e-5), **inputs)]
    attrs = {"eps": n.real("epsilon", 1e-5), "momentum": 1 - n.real("momentum", 0.9), "training": True}
    return [*n.step_with(["y", "new_running_mean"], "batch_norm", x=n[0], **inputs, **attrs)]


def MeanVarianceNormalization(n: Node) -> Term:
    axes = n.attrs.get("axes", [0, 2, 3])
    mean = n[0].then("mean", dim=axes, keepdim=True)
    variance = (n[0] * n[0]).then("mean", dim=axes, keepdim=True) - mean * mean  # as ONNX defines it
    return (n[0] - mean) / (variance.then("sqrt") + single(1e-9))


def LpNormalization(n: Node) -> Term:
    norm = n[0].then("vector_norm", dim=[n.attrs.get("axis", -1)], keepdim=True, ord=n.attrs.get("p", 2))
    return n.where(norm.with_other("eq", 0), 0, n[0] / norm)


def LRN(n: Node) -> Term:
    size, (batch, channels, *rest) = n.attrs["size"], n[0].shape
    squares = (n[0] * n[0]).reshape(batch, channels, math.prod(rest))
    squares = padded(squares, [((size - 1) // 2, size // 2), (0, 0)])
    windows = n.constant(np.add.outer(np.arange(channels), np.arange(size)), "i64")
    mean = squares.then("index", index=windows, dim=1).then("mean", dim=[2]).reshape(*n[0].shape)
    base = mean * n.real("alpha", 1e-4) + n.real("bias", 1)
    return n[0] * base.with_other("pow", -n.real("beta", 0.75))


def SoftmaxCrossEntropyLoss(n: Node) -> list[Term | None]:
    attrs = {"reduction": n.attrs.get("reduction", "mean"), "ignore_index": n.attrs.get("ignore_index")}
    loss = n[0].then("cross_entropy", target=n[1], weight=n.optional(2), **attrs)
    return [loss, n[0].then("log_softmax", dim=1) if n.wants(1) else None]


def NegativeLogLikelihoodLoss(n: Node) -> Term:
    is_ignored = n[1].with_other("eq", n.attrs.get("ignore_index", -1))
    target = n.where(is_ignored, 0, n[1].with_other("remainder", n[0].shape[1]))
    batch, *rest = n[1].shape
    picked = n[0].then("gather", index=target.reshape(batch, 1, *rest), dim=1).reshape(batch, *rest)
    weights = (
        n[2].then("index", index=target)
        if n.optional(2)
        else n.step("fill", shape=n[1].shape, value=1, dtype=n[0].dtype)
    )
    losses, reduction = n.where(is_ignored, 0, -picked * weights), n.attrs.get("reduction", "mean")
    if reduction == "none":
        return losses
    return (
        losses.then("sum")
        if reduction == "sum"
        else losses.then("sum") / n.where(is_ignored, 0, weights).then("sum")
    )
