"""Operators that read or write at the positions that a tensor gives."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from opjudge.importing.node import Node, Term
from opjudge.importing.tensors import require

_REDUCTIONS = {"mul": "prod", "max": "amax", "min": "amin"}


def _may_be_negative(index: Term) -> bool:
    """ONNX counts such an index from the end. Where an input has no values, valid ones are generated."""
    array = index.tensor.array
    return not index.tensor.is_input if array is None else bool((array < 0).any())


def _from_the_front(index: Term, size: int) -> Term:
    return index.with_other("remainder", size) if _may_be_negative(index) else index


def positions(n: Node, shape: tuple[int, ...], axis: int) -> Term:
    """Each element's position along an axis, in a shape that broadcasts."""
    axis %= len(shape)
    return n.step("arange", end=shape[axis]).reshape(shape[axis], *[1] * (len(shape) - 1 - axis))


def Gather(n: Node) -> Term:
    axis = n.attrs.get("axis", 0) % n[0].rank
    if axis == 0 and n[0].rank == 2 and n[0].is_floating and not _may_be_negative(n[1]):
        return n.step("embedding", index=n[1], weight=n[0])
    return n[0].then("index", index=n[1], dim=axis)


def GatherElements(n: Node) -> Term:
    dim = n.attrs.get("axis", 0)
    return n[0].then("gather", index=_from_the_front(n[1], n[0].shape[dim]), dim=dim)


def ScatterElements(n: Node) -> Term:
    dim, reduction = n.attrs.get("axis", 0), n.attrs.get("reduction", "none")
    op = {"none": "scatter", "add": "scatter_add"}.get(reduction, "scatter_reduce")
    index = _from_the_front(n[1], n[0].shape[dim])
    return n[0].then(op, index=index, src=n[2], dim=dim, reduce=_REDUCTIONS.get(reduction))


Scatter = ScatterElements


def _flat_index(n: Node, batch_axes: int) -> tuple[Term, int, int]:
    """For indices with a coordinate on their last axis: the rows of x that they mean, as a list; and the
    number and the length of those rows."""
    *places, depth = n[1].shape
    sizes = n[0].shape[batch_axes : batch_axes + depth]
    coordinates = n[1].with_other("remainder", n.constant(np.array(sizes), n[1].dtype))
    strides = [math.prod(sizes[axis + 1 :]) for axis in range(depth)]
    index = (coordinates * n.constant(np.array(strides), n[1].dtype)).then("sum", dim=[-1])
    batches = math.prod(places[:batch_axes])
    if batches > 1:
        index = index.reshape(batches, -1) + positions(n, (batches, 1), 0) * math.prod(sizes)
    width = math.prod(n[0].shape[batch_axes + depth :])
    return index.reshape(math.prod(places)), batches * math.prod(sizes), width


def GatherND(n: Node) -> Term:
    index, rows, width = _flat_index(n, n.attrs.get("batch_dims", 0))
    return n[0].reshape(rows, width).then("index_select", index=index).reshape(*n.y.shape)


def ScatterND(n: Node) -> Term:
    index, rows, width = _flat_index(n, 0)
    count, reduction = math.prod(n[1].shape[:-1]), n.attrs.get("reduction", "none")
    x, values = n[0].reshape(rows, width), n[2].reshape(count, width)
    if reduction in _REDUCTIONS:
        index = index.reshape(count, 1).then("expand", shape=[count, width])
        y = x.then("scatter_reduce", index=index, src=values, dim=0, reduce=_REDUCTIONS[reduction])
    else:
        y = x.then("index_put", values=values, index=index, accumulate=reduction == "add")
    return y.reshape(*n.y.shape)


def OneHot(n: Node) -> Term:
    axis, depth = n.attrs.get("axis", -1) % len(n.y.shape), int(n.numbers(1)[0])
    index = n[0].cast("i64").reshape(*n[0].shape[:axis], 1, *n[0].shape[axis:])
    index = n.where(index.with_other("lt", 0), index + depth, index) if n.opset >= 11 else index
    is_hot = index.with_other("eq", positions(n, n.y.shape, axis))
    return n.where(is_hot, n[2].slice(0, 1, 2), n[2].slice(0, 0, 1))


def Compress(n: Node) -> Term:
    index = n.constant(np.flatnonzero(n.numbers(1)), "i64")
    require(n[1].tensor.is_constant or n[1].tensor.is_input, "its condition is computed")
    x = n[0] if "axis" in n.attrs else n[0].reshape(math.prod(n[0].shape))
    return x.then("index_select", index=index, dim=n.attrs.get("axis", 0))


def ReverseSequence(n: Node) -> Term:
    time, batch, shape = n.attrs.get("time_axis", 0), n.attrs.get("batch_axis", 1), n[0].shape
    own = positions(n, shape, time)
    lengths = (
        n[1].then("clamp", min=0, max=shape[time]).reshape(shape[batch], *[1] * (len(shape) - 1 - batch))
    )
    index = n.where(own.with_other("lt", lengths), lengths - own - 1, own)
    return n[0].then("gather", index=index.then("expand", shape=shape), dim=time)


def TopK(n: Node) -> list[Term]:
    require(n.attrs.get("sorted", 1), "its result is not sorted")
    dim = n.attrs.get("axis", -1)
    attrs: dict[str, Any] = {"k": n.y.shape[dim], "dim": dim, "largest": bool(n.attrs.get("largest", 1))}
    return n.step_with(["y", "indices"], "topk", x=n[0], **attrs)
