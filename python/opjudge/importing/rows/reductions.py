"""Operators that reduce or scan along axes."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from opjudge.importing.node import Node, Term
from opjudge.importing.rows.indexing import positions


def _in_own_dtype(n: Node, total: Term) -> Term:
    """Sums and products of integers are i64 here."""
    return total if n[0].is_floating or n[0].dtype == "i64" else total.cast(n[0].dtype)


def _reduce(n: Node, op: str, x: Term, **attrs: Any) -> Term:
    axes = n.numbers(1, "axes")
    if not axes and n.attrs.get("noop_with_empty_axes"):
        return x.reshape(*n[0].shape, 1).then(op, dim=[-1], **attrs)
    return x.then(op, dim=axes or None, keepdim=bool(n.attrs.get("keepdims", 1)), **attrs)


def _extreme(op: str, of_truths: str, of_nothing: float) -> Callable[[Node], Term]:
    def row(n: Node) -> Term:
        if 0 in n[0].shape and n[0].is_floating:
            return n.step("fill", shape=n.y.shape, value=of_nothing, dtype=n.y.dtype)
        return _reduce(n, of_truths if n[0].dtype == "bool" else op, n[0])

    return row


ReduceMax = _extreme("amax", "any", -math.inf)
ReduceMin = _extreme("amin", "all", math.inf)


def ReduceSum(n: Node) -> Term:
    return _in_own_dtype(n, _reduce(n, "sum", n[0]))


def ReduceSumSquare(n: Node) -> Term:
    return _in_own_dtype(n, _reduce(n, "sum", n[0] * n[0]))


def ReduceMean(n: Node) -> Term:
    return _reduce(n, "mean", n.floating)


def ReduceL1(n: Node) -> Term:
    return _reduce(n, "vector_norm", n.floating, ord=1)


def ReduceL2(n: Node) -> Term:
    return _reduce(n, "vector_norm", n.floating, ord=2)


def ReduceLogSum(n: Node) -> Term:
    return _reduce(n, "sum", n.floating).then("log")


def ReduceLogSumExp(n: Node) -> Term:
    return _reduce(n, "logsumexp", n.floating)


def ReduceProd(n: Node) -> Term:
    """`prod` takes one axis or all."""
    x, axes, keepdim = n[0], n.numbers(1, "axes"), bool(n.attrs.get("keepdims", 1))
    if not axes:
        return x if n.attrs.get("noop_with_empty_axes") else _in_own_dtype(n, x.then("prod", keepdim=keepdim))
    for axis in sorted((axis % n[0].rank for axis in axes), reverse=True):
        x = x.then("prod", dim=axis, keepdim=keepdim)
    return _in_own_dtype(n, x)


def _position(op: str) -> Callable[[Node], Term]:
    def row(n: Node) -> Term:
        dim, keepdim = n.attrs.get("axis", 0), bool(n.attrs.get("keepdims", 1))
        if not n.attrs.get("select_last_index"):
            return n[0].then(op, dim=dim, keepdim=keepdim)
        from_end = n[0].then("flip", dims=[dim]).then(op, dim=dim, keepdim=keepdim)
        return n.step("sub", a=n[0].shape[dim] - 1, b=from_end)

    return row


ArgMax = _position("argmax")
ArgMin = _position("argmin")


def Hardmax(n: Node) -> Term:
    shape, axis = n[0].shape, n.attrs.get("axis", -1 if n.opset >= 13 else 1)
    if n.opset < 13:
        shape, axis = (math.prod(shape[:axis]), math.prod(shape[axis:])), 1
    first = n[0].reshape(*shape).then("argmax", dim=axis, keepdim=True)
    return first.with_other("eq", positions(n, shape, axis)).cast(n.y.dtype).reshape(*n.y.shape)


def _scan(op: str, of_nothing: int) -> Callable[[Node], Term]:
    def row(n: Node) -> Term:
        x, [dim], shape = n[0], n.numbers(1), list(n[0].shape)
        x = x.then("flip", dims=[dim]) if n.attrs.get("reverse") else x
        if n.attrs.get("exclusive") and shape[dim]:
            size, shape[dim] = shape[dim], 1
            start = n.step("fill", shape=shape, value=of_nothing, dtype=n[0].dtype)
            x = n.joined([start, x.slice(dim, 0, size - 1)], dim)
        x = _in_own_dtype(n, x.then(op, dim=dim))
        return x.then("flip", dims=[dim]) if n.attrs.get("reverse") else x

    return row


CumSum = _scan("cumsum", 0)
CumProd = _scan("cumprod", 1)
