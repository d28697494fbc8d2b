"""The operators of the domain com.microsoft that ONNX Runtime's own optimizer writes into transformers."""

from __future__ import annotations

from opjudge.importing.node import Node, Term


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
