"""Matrix products."""

from __future__ import annotations

import math
from collections import Counter

from opjudge.importing.node import Node, Term
from opjudge.importing.tensors import require


def MatMul(n: Node) -> Term:
    return n.floating.with_other("matmul", n[1])


def Gemm(n: Node) -> Term:
    alpha, beta, columns = n.real("alpha", 1), n.real("beta", 1), n.y.shape[1]
    x = n.floating.permute(1, 0) if n.attrs.get("transA") else n.floating
    weight = n[1] if n.attrs.get("transB") else n[1].permute(1, 0)
    bias = n.optional(2) if beta else None
    if alpha == 1 and bias and beta == 1 and bias.shape in ((columns,), (1, columns)):
        return x.then("linear", weight=weight, bias=bias.reshape(columns))
    product = x.then("linear", weight=weight).scaled(alpha)
    return product + bias.scaled(beta) if bias else product


def _labels(subscript: str, rank: int) -> list[str]:
    """The axes that an ellipsis stands for are numbered from its end."""
    before, _, after = subscript.partition("...")
    return [*before, *(str(i) for i in reversed(range(rank - len(before + after)))), *after]


def _arranged(x: Term, labels: list[str], order: list[str]) -> Term:
    """Summed over the axes that `order` lacks, and with the others in that order."""
    if summed := [axis for axis, label in enumerate(labels) if label not in order]:
        x, labels = x.then("sum", dim=summed), [label for label in labels if label in order]
    return x if labels == order else x.permute(*map(labels.index, order))


def Einsum(n: Node) -> Term:
    given, arrow, wanted = n.attrs["equation"].replace(" ", "").partition("->")
    operands = [
        _labels(subscript, term.rank) for subscript, term in zip(given.split(","), n.terms, strict=True)
    ]
    if not arrow:
        counts = Counter(label for labels in operands for label in labels if label.isalpha())
        wanted = "..." + "".join(sorted(label for label, count in counts.items() if count == 1))
    result = _labels(wanted, len(n.y.shape))
    require(all(len(set(labels)) == len(labels) for labels in operands), "it takes a diagonal")
    sizes = {
        pair
        for labels, t in zip(operands, n.terms, strict=True)
        for pair in zip(labels, t.shape, strict=True)
    }
    size = dict(sizes)
    require(len(size) == len(sizes), "it broadcasts an axis")
    x, own = n.floating, operands[0]
    for position, other in enumerate(operands[1:], 1):
        kept = {*result, *(label for later in operands[position + 1 :] for label in later)}
        batch = [label for label in own if label in other and label in kept]
        inner = [label for label in own if label in other and label not in kept]
        rows = [label for label in own if label not in other and label in kept]
        columns = [label for label in other if label not in own and label in kept]
        b, k, m, p = (math.prod(size[label] for label in group) for group in (batch, inner, rows, columns))
        left = _arranged(x, own, batch + rows + inner).reshape(b, m, k)
        right = _arranged(n[position], other, batch + inner + columns).reshape(b, k, p)
        own = batch + rows + columns
        x = left.with_other("matmul", right).reshape(*(size[label] for label in own))
    return _arranged(x, own, result)
