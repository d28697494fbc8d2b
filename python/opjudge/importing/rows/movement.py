"""Operators that rearrange elements, and those that make tensors from settings."""

from __future__ import annotations

import numpy as np

from opjudge.abi import FLOATING
from opjudge.importing.node import Node, Term
from opjudge.importing.tensors import in_numpy_type, require

_PAD_MODES = {"constant": "constant", "reflect": "reflect", "edge": "replicate", "wrap": "circular"}


def Identity(n: Node) -> Term:
    """`give` copies an input into the shape of the output."""
    return n[0]


Reshape = Flatten = Squeeze = Unsqueeze = Identity


def Transpose(n: Node) -> Term:
    return n[0].permute(*n.attrs.get("perm", reversed(range(n[0].rank))))


def Expand(n: Node) -> Term:
    return n[0].then("expand", shape=n.y.shape)


def Tile(n: Node) -> Term:
    return n[0].then("repeat", repeats=n.numbers(1))


def Concat(n: Node) -> Term:
    return n.joined(n.terms, n.attrs.get("axis", 1))


def Split(n: Node) -> list[Term]:
    axis, parts, start = n.attrs.get("axis", 0), [], 0
    for output in n.outputs:
        require(output, "one of its outputs has no name")
        assert output
        parts.append(n[0].slice(axis, start, start := start + output.shape[axis]))
    return parts


def Slice(n: Node) -> Term:
    x, starts, ends = n[0], n.numbers(1, "starts"), n.numbers(2, "ends")
    axes, steps = n.numbers(3, "axes") or range(len(starts)), n.numbers(4) or [1] * len(starts)
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        size = n[0].shape[axis]
        first, last = (bound + size if bound < 0 else bound for bound in (start, end))
        if step < 0:
            x = x.then("flip", dims=[axis])
            first, last = size - 1 - max(first, 0), size - 1 - last
        first, last = (min(max(bound, 0), size) for bound in (first, last))
        x = x.then("slice", dim=axis, start=first, end=last, step=min(abs(step), max(size, 1)))
    return x


def padded(x: Term, sides: list[tuple[int, int]], value: float | None = None) -> Term:
    """`sides` is for the last axes."""
    while len(sides) > 1 and sides[0] == (0, 0):
        sides = sides[1:]
    return x.then("pad", pad=[side for pair in reversed(sides) for side in pair], value=value)


def _padded_by_indices(n: Node, sides: list[tuple[int, int]], mode: str) -> Term:
    """A negative amount crops first."""
    x = n[0]
    for axis, (size, (before, after)) in enumerate(zip(n[0].shape, sides, strict=True)):
        if before or after:
            kept = np.arange(size)[max(-before, 0) : size - max(-after, 0)]
            index = np.pad(kept, (max(before, 0), max(after, 0)), mode)  # type: ignore[call-overload]
            x = x.then("index_select", index=n.constant(index, "i64"), dim=axis)
    return x


def Pad(n: Node) -> Term:
    pads, rank, mode = n.numbers(1, "pads"), n[0].rank, n.attrs.get("mode", "constant")
    axes = [axis % rank for axis in n.numbers(3) or range(rank)]
    by_axis = {axis: (pads[i], pads[i + len(axes)]) for i, axis in enumerate(axes)}
    sides = [by_axis.get(axis, (0, 0)) for axis in range(rank)]
    if mode == "constant":
        filler = n.optional(2)
        if not filler or filler.is_fixed:
            return padded(n[0], sides, (n.numbers(2, "value") or [None])[0])
        inside = padded(n.step("fill", shape=n[0].shape, value=1, dtype="f32"), sides).cast("bool")
        return n.where(inside, padded(n[0], sides), filler.reshape())
    first = min(next((axis for axis, pair in enumerate(sides) if any(pair)), rank - 1), 2)
    fits = all(0 <= side < size for size, pair in zip(n[0].shape, sides, strict=True) for side in pair)
    if not (n[0].is_floating and fits and first >= 1 and rank - first <= 3):
        return _padded_by_indices(n, sides, mode)
    pad = [side for pair in reversed(sides[first:]) for side in pair]
    return n[0].then("pad", pad=pad, mode=_PAD_MODES[mode])


def CenterCropPad(n: Node) -> Term:
    """The odd element is cropped, or added, at the end."""
    growths = (new - old for old, new in zip(n[0].shape, n.y.shape, strict=True))
    return padded(n[0], [(int(growth / 2), growth - int(growth / 2)) for growth in growths])


def Trilu(n: Node) -> Term:
    return n[0].then("triu" if n.attrs.get("upper", 1) else "tril", diagonal=(n.numbers(1) or [0])[0])


def DepthToSpace(n: Node) -> Term:
    (batch, channels, height, width), block = n[0].shape, n.attrs["blocksize"]
    depth = channels // block**2
    if n.attrs.get("mode", "DCR") == "DCR":
        blocks = n[0].reshape(batch, block, block, depth, height, width).permute(0, 3, 4, 1, 5, 2)
    else:
        blocks = n[0].reshape(batch, depth, block, block, height, width).permute(0, 1, 4, 2, 5, 3)
    return blocks.reshape(*n.y.shape)


def SpaceToDepth(n: Node) -> Term:
    (batch, channels, height, width), block = n[0].shape, n.attrs["blocksize"]
    blocks = n[0].reshape(batch, channels, height // block, block, width // block, block)
    return blocks.permute(0, 3, 5, 1, 2, 4).reshape(*n.y.shape)


def ConstantOfShape(n: Node) -> Term:
    value = in_numpy_type(np.ravel(n.attrs.get("value", 0))).tolist()[0]
    return n.step("fill", shape=n.y.shape, value=float(value), dtype=n.y.dtype)


def EyeLike(n: Node) -> Term:
    ones, diagonal = n.step("fill", shape=n.y.shape, value=1, dtype=n.y.dtype), n.attrs.get("k", 0)
    return ones.then("tril", diagonal=diagonal).then("triu", diagonal=diagonal)


def Range(n: Node) -> Term:
    """The count is the model's, which is taken in the dtype."""
    require(n[0].is_fixed and n[2].is_fixed, "its start or its step is computed from floating values")
    [start], [step], [count] = n.numbers(0), n.numbers(2), n.y.shape
    end = start + step * (max(count - 0.5, 0) if n.y.dtype in FLOATING else count)
    return n.step("arange", start=start, end=end, step=step, dtype=n.y.dtype)
