"""The operators of the domain com.microsoft that ONNX Runtime's own optimizer writes into transformers."""

from __future__ import annotations

import math

import numpy as np

from opjudge.importing.node import Node, Term
from opjudge.importing.rows.attention import heads_first
from opjudge.importing.rows.indexing import positions
from opjudge.importing.tensors import require


def Gelu(n: Node) -> Term:
    return n[0].then("gelu")


def BiasGelu(n: Node) -> Term:
    return (n[0] + n[1]).then("gelu")


def FastGelu(n: Node) -> Term:
    return (n[0] + n[1] if n.optional(1) else n[0]).then("gelu", approximate="tanh")


def QuickGelu(n: Node) -> Term:
    return n[0] * n[0].scaled(n.real("alpha", 1.702)).then("sigmoid")


def _skip_norm(n: Node, op: str, shift: Term | None, bias: Term | None) -> list[Term | None]:
    total = n[0] + n[1] + bias if bias else n[0] + n[1]
    y = total.then(op, weight=n[2], bias=shift, normalized_shape=n[2].shape, eps=n.real("epsilon", 1e-12))
    return [y, None, None, total]


def SkipLayerNormalization(n: Node) -> list[Term | None]:
    return _skip_norm(n, "layer_norm", n.optional(3), n.optional(4))


def SkipSimplifiedLayerNormalization(n: Node) -> list[Term | None]:
    return _skip_norm(n, "rms_norm", None, n.optional(3))


def EmbedLayerNormalization(n: Node) -> list[Term | None]:
    places = n.optional(8) or n.step("arange", end=n[0].shape[1])
    total = n.step("embedding", index=n[0], weight=n[2]) + n.step("embedding", index=places, weight=n[3])
    if n.optional(1):
        total += n.step("embedding", index=n[1], weight=n[4])
    attrs = {"normalized_shape": n[5].shape, "eps": n.real("epsilon", 1e-12)}
    y = total.then("layer_norm", weight=n[5], bias=n[6], **attrs)
    if not n.optional(7):
        return [y, n.step("fill", shape=n[0].shape[:1], value=0, dtype="i32"), total]
    return [y, n[7].with_other("eq", 1).then("sum", dim=[1]).cast("i32"), total]


def _attention_widths(n: Node) -> list[int]:
    return list(n.attrs.get("qkv_hidden_sizes") or [n[1].shape[1] // 3] * 3)


def _visible_keys(n: Node) -> Term | None:
    (batch, length, _), mask = n[0].shape, n.optional(3)
    if not mask:
        return None
    if mask.shape == (batch,):
        return positions(n, (length,), 0).with_other("lt", mask.reshape(batch, 1, 1, 1))
    require(mask.shape in ((batch, length), (batch, length, length)), "its mask has a rare layout")
    return mask.with_other("gt", 0).reshape(batch, 1, -1, length)


def Attention(n: Node) -> Term:
    """A mask lowers a score by a finite amount."""
    require(not n.optional(4) and not n.attrs.get("do_rotary"), "it has a cache or a rotary embedding")
    (batch, length, _), heads, widths = n[0].shape, n.attrs["num_heads"], _attention_widths(n)
    projected = n[0].with_other("matmul", n[1])
    projected = projected + n[2] if n.optional(2) else projected
    q, k, v = (
        heads_first(projected.slice(2, end - width, end), (batch, length, width), heads)
        for width, end in zip(widths, np.cumsum(widths).tolist(), strict=True)
    )
    scores: Term = q.with_other("matmul", k.permute(0, 1, 3, 2)) * (
        n.attrs.get("scale") or (widths[0] // heads) ** -0.5
    )
    scores = scores + n[5] if n.optional(5) else scores
    if visible := _visible_keys(n):
        scores = n.where(visible, scores, scores + max(n.real("mask_filter_value", -10000), -60000))
    if n.attrs.get("unidirectional"):
        scores = n.where(n.constant(np.tri(length), "bool"), scores, -math.inf)
    return (
        scores.then("softmax").with_other("matmul", v).permute(0, 2, 1, 3).reshape(batch, length, widths[2])
    )


def outputs_of(kind: str, n: Node) -> list[tuple[str, tuple[int, ...]] | None]:
    """Their dtypes and shapes, which ONNX does not know."""
    if kind == "Attention":
        return [(n[0].dtype, (*n[0].shape[:2], _attention_widths(n)[2]))]
    if kind == "EmbedLayerNormalization":
        embedded = n[2].dtype, (*n[0].shape, n[2].shape[1])
        return [embedded, ("i32", n[0].shape[:1]), embedded]
    return [(n[0].dtype, n[0].shape), None, None, (n[0].dtype, n[0].shape)]
