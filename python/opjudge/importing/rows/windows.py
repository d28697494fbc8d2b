"""Convolutions and poolings."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from opjudge.importing.node import Node, Term
from opjudge.importing.rows.movement import padded
from opjudge.importing.tensors import require


@dataclass
class _Window:
    kernel: list[int]
    stride: list[int]
    dilation: list[int]
    before: list[int]
    after: list[int]

    def lacks(self, inner: tuple[int, ...], outer: tuple[int, ...]) -> list[int]:
        """On each axis, what `outer` lacks for the windows of all positions of `inner`."""
        axes = zip(inner[2:], outer[2:], self.kernel, self.stride, self.dilation, strict=True)
        return [(i - 1) * s + (k - 1) * d + 1 - o for i, o, k, s, d in axes]

    def share(self, totals: list[int], rule: str) -> None:
        self.before = [(total + (rule != "SAME_UPPER")) // 2 for total in totals]
        self.after = [total - start for total, start in zip(totals, self.before, strict=True)]

    @property
    def attrs(self) -> dict[str, Any]:
        end = self.after if self.after != self.before else None
        return {"stride": self.stride, "padding": self.before, "padding_end": end}

    @property
    def suits_pooling(self) -> bool:
        return all(side <= k // 2 for side, k in zip(self.before + self.after, self.kernel * 2, strict=True))


def _axes(n: Node) -> int:
    require(1 <= n[0].rank - 2 <= 3, "it has more than three spatial axes")
    return n[0].rank - 2


def _explicit_window(n: Node, kernel: Any) -> _Window:
    axes = _axes(n)
    stride, dilation = (list(n.attrs.get(name) or [1] * axes) for name in ("strides", "dilations"))
    pads = list(n.attrs.get("pads") or [0] * 2 * axes)
    return _Window(list(kernel), stride, dilation, pads[:axes], pads[axes:])


def _window(n: Node, kernel: Any) -> _Window:
    window, rule = _explicit_window(n, kernel), n.attrs.get("auto_pad", "")
    if rule.startswith("SAME"):
        window.share([max(lack, 0) for lack in window.lacks(n.y.shape, n[0].shape)], rule)
    return window


def convolved(n: Node, x: Term, weight: Term, bias: Term | None, kernel: Any) -> Term:
    window = _window(n, kernel)
    attrs = {**window.attrs, "dilation": window.dilation, "groups": n.attrs.get("group", 1)}
    return x.then(f"conv{_axes(n)}d", weight=weight, bias=bias, **attrs)


def Conv(n: Node) -> Term:
    return convolved(n, n[0], n[1], n.optional(2), n[1].shape[2:])


def ConvTranspose(n: Node) -> Term:
    window, rule = _explicit_window(n, n[1].shape[2:]), n.attrs.get("auto_pad", "")
    extra = list(n.attrs.get("output_padding", [0] * _axes(n)))
    if rule.startswith("SAME") or "output_shape" in n.attrs:
        lacks = window.lacks(n[0].shape, n.y.shape)
        extra = [max(e, -lack) for e, lack in zip(extra, lacks, strict=True)]
        window.share([e + lack for e, lack in zip(extra, lacks, strict=True)], rule)
    attrs = {**window.attrs, "dilation": window.dilation, "groups": n.attrs.get("group", 1)}
    op = f"conv_transpose{_axes(n)}d"
    return n[0].then(op, weight=n[1], bias=n.optional(2), output_padding=extra, **attrs)


def _ends(n: Node, window: _Window) -> list[int]:
    """The padding at the end of each axis that holds every window, also one that ceil_mode adds."""
    lacks = window.lacks(n.y.shape, n[0].shape)
    return [max(lack - before, 0) for lack, before in zip(lacks, window.before, strict=True)]


def MaxPool(n: Node) -> list[Term | None]:
    window, op = _window(n, n.attrs["kernel_shape"]), f"max_pool{_axes(n)}d"
    attrs: dict[str, Any] = {"kernel_size": window.kernel, "dilation": window.dilation}
    x = n[0] if n[0].is_floating else n[0].cast("f32")
    if window.suits_pooling:
        attrs |= {**window.attrs, "ceil_mode": bool(n.attrs.get("ceil_mode"))}
    else:
        x = padded(x, list(zip(window.before, _ends(n, window), strict=True)), -math.inf)
        attrs["stride"] = window.stride
    y, indices = n.step_with(["y", "indices"], op, x=x, **attrs)
    y = y if n[0].is_floating else y.cast(n.y.dtype)
    if not n.wants(1) or not window.suits_pooling or n.attrs.get("storage_order"):
        return [y]
    batch, channels, *sizes = n[0].shape  # ONNX counts positions through the whole tensor
    starts = np.arange(batch * channels).reshape(batch, channels, *[1] * len(sizes)) * math.prod(sizes)
    return [y, indices + n.constant(starts, "i64") if starts.size > 1 else indices]


def _window_sums(n: Node, x: Term, window: _Window) -> Term:
    batch, channels, *sizes = n[0].shape
    ones = n.step("fill", shape=[1, 1, *window.kernel], value=1, dtype=n[0].dtype)
    attrs = {**window.attrs, "padding_end": _ends(n, window), "dilation": window.dilation}
    sums = x.reshape(batch * channels, 1, *sizes).then(f"conv{_axes(n)}d", weight=ones, **attrs)
    return sums.reshape(*n.y.shape)


def _counts(n: Node, w: _Window, *, with_padding: bool) -> Any:
    """How many elements each window holds."""
    along = []
    for axis, (size, windows) in enumerate(zip(n[0].shape[2:], n.y.shape[2:], strict=True)):
        places = np.add.outer(
            np.arange(windows) * w.stride[axis], np.arange(w.kernel[axis]) * w.dilation[axis]
        )
        low, high = (0, w.after[axis]) if with_padding else (w.before[axis], 0)
        along.append(((low <= places) & (places < w.before[axis] + size + high)).sum(1))
    return reduce(np.multiply.outer, along)


def AveragePool(n: Node) -> Term:
    window, with_padding = _window(n, n.attrs["kernel_shape"]), bool(n.attrs.get("count_include_pad"))
    if window.suits_pooling and set(window.dilation) == {1}:
        attrs = {"ceil_mode": bool(n.attrs.get("ceil_mode")), "count_include_pad": with_padding}
        return n[0].then(f"avg_pool{_axes(n)}d", kernel_size=window.kernel, **window.attrs, **attrs)
    counts = _counts(n, window, with_padding=with_padding)
    require(counts.all(), "a window holds no element")
    return _window_sums(n, n[0], window) / n.constant(counts, "i64")


def LpPool(n: Node) -> Term:
    power, window = n.attrs.get("p", 2), _window(n, n.attrs["kernel_shape"])
    return _window_sums(n, n[0].then("abs").with_other("pow", power), window).with_other("pow", 1 / power)


def GlobalAveragePool(n: Node) -> Term:
    return n[0].then(f"adaptive_avg_pool{_axes(n)}d", output_size=[1] * _axes(n))


def GlobalMaxPool(n: Node) -> Term:
    return n[0].then(f"adaptive_max_pool{_axes(n)}d", output_size=[1] * _axes(n))


def GlobalLpPool(n: Node) -> Term:
    return n[0].then("vector_norm", dim=list(range(2, n[0].rank)), keepdim=True, ord=n.attrs.get("p", 2))
