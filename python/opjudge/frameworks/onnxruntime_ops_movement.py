"""The movements, indexing and the later reductions as ONNX nodes, written as onnxruntime_ops.py says."""

from __future__ import annotations

from opjudge.frameworks.onnx_graph import ELEMENT_TYPES, Graph
from opjudge.frameworks.onnxruntime_ops import (
    _allowed_in_onnx,
    _normalization,
    _parameter,
    _position,
    _reduce,
    _require,
    _require_axis,
    _summand,
)

_COMBINATIONS = {"sum": "add", "prod": "mul", "amax": "max", "amin": "min"}


def _require_valid(g: Graph) -> None:
    """For a call that is rewritten here, so that ONNX Runtime would not see what is wrong with it."""
    _require(not g.call.may_be_invalid, "the nodes are made from the shape of y")


def reshape(g: Graph, x: str, *, shape: list[int]) -> str:
    return g.node("Reshape", x, g.ints(shape), allowzero=1)


def stop_gradient(g: Graph, x: str) -> str:
    return g.node("Identity", x)


def permute(g: Graph, x: str, *, dims: list[int]) -> str:
    _require_axis(g)
    return g.node("Transpose", x, perm=[d + len(dims) if d < 0 else d for d in dims])


def slice(g: Graph, x: str, *, dim: int, start: int | None, end: int | None, step: int) -> str:
    _allowed_in_onnx(g, step < 0, "a negative step")
    return g.node("Slice", x, *(g.ints([n]) for n in (start or 0, 2**62 if end is None else end, dim, step)))


def cat(g: Graph, *parts: str, dim: int) -> str:
    return g.node("Concat", *filter(None, parts), axis=dim)


def flip(g: Graph, x: str, *, dims: list[int]) -> str:
    _require(dims and g.shape(x), "Slice needs an axis")
    first, last, step = (g.ints([n] * len(dims)) for n in (-1, -(2**62), -1))
    return g.node("Slice", x, first, last, g.ints(dims), step)


def expand(g: Graph, x: str, *, shape: list[int]) -> str:
    _require_valid(g)
    return g.node("Expand", x, g.ints(g.call.outputs["y"].shape))


def repeat(g: Graph, x: str, *, repeats: list[int]) -> str:
    added = range(len(repeats) - len(g.shape(x)))
    return g.node("Tile", g.node("Unsqueeze", x, g.ints(added)) if added else x, g.ints(repeats))


def tril(g: Graph, x: str, *, diagonal: int) -> str:
    return g.node("Trilu", x, g.constant([diagonal], [], "i64"), upper=g.call.op == "triu")


triu = tril


def arange(g: Graph, *, start: float, end: float, step: float, dtype: str) -> str:
    _require_valid(g)
    _require(dtype in ("f32", "f64", "i32", "i64"), f"Range has no {dtype}")
    count = (end - start) / step
    _require(dtype != "f32" or 0.01 < count % 1 < 0.99 or step % 1 == start % 1 == 0, "Range counts in f32")
    return g.node(
        "Range", *(g.constant([n if "f" in dtype else int(n)], [], dtype) for n in (start, end, step))
    )


def index_select(g: Graph, x: str, index: str, *, dim: int) -> str:
    _allowed_in_onnx(g, len(g.shape(index)) > 1, "an index of any rank")
    return g.node("Gather", x, index if g.shape(index) else g.node("Reshape", index, g.ints([1])), axis=dim)


def index(g: Graph, x: str, index: str, *others: str, dim: int) -> str:
    _require(not "".join(others), "Gather takes one index")
    return g.node("Gather", x, index, axis=dim)


def scatter(g: Graph, x: str, index: str, src: str, *, dim: int, reduction: str = "none") -> str:
    _require(g.shape(src) == g.shape(index), "src must have the shape of index")
    return g.node("ScatterElements", x, index, src, axis=dim, reduction=reduction)


def scatter_reduce(
    g: Graph, x: str, index: str, src: str, *, dim: int, reduce: str, include_self: bool
) -> str:
    _require(include_self and reduce in _COMBINATIONS, "ScatterElements has no mean, and always includes x")
    _require(
        g.call.dtype not in ("f16", "bf16"), "ONNX Runtime has no ScatterElements that combines half types"
    )
    return scatter(g, x, index, src, dim=dim, reduction=_COMBINATIONS[reduce])


def amin(g: Graph, x: str, *, dim: list[int] | None, keepdim: bool) -> str:
    _allowed_in_onnx(g, not g.call[x].count, "the minimum of no elements")
    return _reduce(g, "ReduceMin", dim, keepdim)


def argmin(g: Graph, x: str, *, dim: int | None, keepdim: bool) -> str:
    return _position(g, "ArgMin", dim, keepdim)


def any(g: Graph, x: str, *, dim: list[int] | None, keepdim: bool) -> str:
    truths = x if g.call[x].dtype == "bool" else g.node("Cast", x, to=ELEMENT_TYPES["bool"])
    return _reduce(g, "ReduceMax" if g.call.op == "any" else "ReduceMin", dim, keepdim, truths)


all = any


def logsumexp(g: Graph, x: str, *, dim: list[int] | None, keepdim: bool) -> str:
    return _reduce(g, "ReduceLogSumExp", dim, keepdim)


def vector_norm(g: Graph, x: str, *, dim: list[int] | None, keepdim: bool, ord: float) -> str:
    _require(ord in (1, 2), "ONNX has the norms of order 1 and 2")
    return _reduce(g, f"ReduceL{ord:.0f}", dim, keepdim)


def prod(g: Graph, x: str, *, dim: int | None, keepdim: bool) -> str:
    return _reduce(g, "ReduceProd", None if dim is None else [dim], keepdim, _summand(g))


def instance_norm(g: Graph, x: str, weight: str, bias: str, *, eps: float) -> str:
    _normalization(g, eps, weight, bias)
    scale, shift = _parameter(g, weight, g.shape(x)[1:2], 1), _parameter(g, bias, g.shape(x)[1:2], 0)
    return g.node("InstanceNormalization", x, scale, shift, epsilon=eps)


def max(g: Graph, x: str, *, dim: int, keepdim: bool) -> list[str]:
    _allowed_in_onnx(g, not g.call[x].count, "the extreme of no elements")
    kind = g.call.op.capitalize()
    return [_reduce(g, f"Reduce{kind}", [dim], keepdim), _position(g, f"Arg{kind}", dim, keepdim)]


min = max


def var(g: Graph, x: str, *, dim: list[int] | None, keepdim: bool, correction: float) -> str:
    _require_valid(g)
    count = g.call[x].count // (g.call.outputs["y"].count or 1)
    _require(count > correction and count, "the nodes divide by the number of elements, less the correction")
    wide = "f64" if g.call.dtype == "f64" else "f32"
    x = g.node("Cast", x, to=ELEMENT_TYPES[wide])
    centred = g.node("Sub", x, _reduce(g, "ReduceMean", dim, True, x))
    variance = _reduce(g, "ReduceMean", dim, keepdim, g.node("Mul", centred, centred))
    factor = g.constant([count / (count - correction)], [], wide)
    return g.node("Cast", g.node("Mul", variance, factor), to=ELEMENT_TYPES[g.call.dtype])


def _positions_along(g: Graph, positions: str, count: int, dim: int) -> str:
    """A list as the index of a ScatterElements."""
    shape = list(g.shape("x"))
    shape[dim] = count
    column = g.node(
        "Reshape", positions, g.ints([count, *[1] * (len(shape) - 1 - dim % len(shape))]), allowzero=1
    )
    return g.node("Expand", column, g.ints(shape))


def slice_scatter(
    g: Graph, x: str, src: str, *, dim: int, start: int | None, end: int | None, step: int
) -> str:
    _require_valid(g)
    positions = range(g.shape(x)[dim])[start:end:step]
    return g.node(
        "ScatterElements", x, _positions_along(g, g.ints(positions), len(positions), dim), src, axis=dim
    )


def index_add(g: Graph, x: str, index: str, source: str, *, dim: int, alpha: float) -> str:
    _require_valid(g)
    _require(alpha == 1, "ONNX has no alpha")
    _require(g.call.dtype not in ("f16", "bf16"), "ONNX Runtime has no ScatterElements that adds half types")
    places = _positions_along(g, index, g.call[index].count, dim)
    return g.node("ScatterElements", x, places, source, axis=dim, reduction="add")


def roll(g: Graph, x: str, *, shifts: list[int], dims: list[int] | None) -> str:
    _require_valid(g)
    _require(dims and g.call[x].count and g.shape(x), "the nodes need an axis with elements")
    for shift, dim in zip(shifts, dims or (), strict=True):
        size = g.shape("x")[dim]
        bounds = (size - shift % size, size), (0, size - shift % size)
        parts = (g.node("Slice", x, g.ints([start]), g.ints([end]), g.ints([dim])) for start, end in bounds)
        x = g.node("Concat", *parts, axis=dim)
    return x
