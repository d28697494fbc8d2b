"""Reading and writing through a view, as steps.

A view is known by its strides alone, whichever calls made it. Its block of memory is reshaped to a
grid with an axis for each stride, and the view is a slice of each axis.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import torch

from opjudge.errors import require
from opjudge.tracing import graph
from opjudge.tracing.graph import Shape, Step, Value

_MOST_SCATTERED = 3


class Layout(NamedTuple):
    shape: Shape
    strides: Shape
    offset: int

    @classmethod
    def of(cls, tensor: torch.Tensor) -> Layout:
        return cls(tuple(tensor.shape), tensor.stride(), tensor.storage_offset())

    @property
    def moving(self) -> list[int]:
        """The axes along which the address changes, slowest first."""
        axes = (axis for axis, size in enumerate(self.shape) if size > 1 and self.strides[axis])
        return sorted(axes, key=lambda axis: -self.strides[axis])

    @property
    def is_dense(self) -> bool:
        count = 1
        for axis in reversed(self.moving):
            if self.strides[axis] != count:
                return False
            count *= self.shape[axis]
        return count == math.prod(self.shape)


class _Cut(NamedTuple):
    dim: int
    start: int
    length: int
    step: int

    @property
    def attrs(self) -> dict[str, int]:
        end = self.start + (self.length - 1) * self.step + 1
        return {"dim": self.dim, "start": self.start, "end": end, "step": self.step}

    def of(self, x: Value) -> Value:
        return graph.rearranged(
            "slice", x, (*x.shape[: self.dim], self.length, *x.shape[self.dim + 1 :]), **self.attrs
        )


def _grid(view: Layout, count: int, offset: int) -> tuple[Shape, list[_Cut]] | None:
    """None for a view that is no box in any such grid: a diagonal, or windows that overlap."""
    axes = [(view.shape[axis], view.strides[axis]) for axis in view.moving]
    sizes: list[int] = []
    cuts = []
    for length, stride in [*axes, (1, 1)]:
        unit = math.gcd(stride, count)
        size = count // unit
        cut = _Cut(len(sizes), offset // unit, length, stride // unit)
        if cut.attrs["end"] > size:
            return None
        cuts += [cut] if length != size else []
        sizes += [size] if size > 1 else []
        count, offset = unit, offset % unit
    return tuple(sizes), cuts


def _in_order(x: Value, layout: Layout) -> Value:
    """With its axes in the order of memory. Those of size 1 stay where they are."""
    moving = layout.moving
    placed = dict(zip(sorted(moving), moving, strict=True))
    return graph.permute(x, [placed.get(axis, axis) for axis in range(len(x.shape))])


def _from_order(x: Value, layout: Layout) -> Value:
    moving = layout.moving
    placed, axes = dict(zip(sorted(moving), moving, strict=True)), range(len(layout.shape))
    x = graph.reshape(x, tuple(layout.shape[placed[axis]] if axis in placed else 1 for axis in axes))
    back = {axis: place for place, axis in placed.items()}
    return graph.expand(graph.permute(x, [back.get(axis, axis) for axis in axes]), layout.shape)


def _scatter(whole: Value, cuts: list[_Cut], part: Value) -> Value:
    if not cuts:
        return graph.reshape(part, whole.shape)
    inner = _scatter(cuts[0].of(whole), cuts[1:], part)
    step = Step("slice_scatter", {"x": whole, "src": inner}, dict(cuts[0].attrs))
    return graph.result_of(step, whole.shape, whole.dtype)


@dataclass(slots=True)
class Block:
    """A stretch of memory that holds `value`, laid out as `layout`."""

    layout: Layout
    value: Value

    @property
    def count(self) -> int:
        return math.prod(self.layout.shape)

    def _shaped(self, shape: Shape) -> Value:
        require(self.layout.is_dense, "it views a result that has gaps in memory")
        return graph.reshape(_in_order(self.value, self.layout), shape)

    def _positions(self, view: Layout) -> torch.Tensor:
        positions = torch.tensor(view.offset - self.layout.offset, device="cpu")
        for size, stride in zip(view.shape, view.strides, strict=True):
            positions = positions.unsqueeze(-1) + torch.arange(size, device="cpu") * stride
        return positions

    def read(self, view: Layout) -> Value:
        if view == self.layout:
            return self.value
        if 0 in view.shape:
            return graph.fill(view.shape, self.value.dtype, 0)
        if not (grid := _grid(view, self.count, view.offset - self.layout.offset)):
            index = Value(view.shape, "i64", constant=self._positions(view))
            step = Step("index", {"x": self._shaped((self.count,)), "index": index}, {})
            return graph.result_of(step, view.shape, self.value.dtype)
        value = self._shaped(grid[0])
        for cut in grid[1]:
            value = cut.of(value)
        return _from_order(value, view)

    def overwritten(self, parts: list[Block]) -> Block:
        """No two parts overlap. The steps pass over the block a few times, however many parts there are."""
        grid = _grid(parts[0].layout, self.count, parts[0].layout.offset - self.layout.offset)
        if grid and len(parts) <= _MOST_SCATTERED:
            whole = _scatter(self._shaped(grid[0]), grid[1], _in_order(parts[0].value, parts[0].layout))
            return self._holding(whole).overwritten(parts[1:]) if parts[1:] else self._holding(whole)
        if all(part.layout.is_dense for part in parts):
            return self._holding(graph.joined(list(self._stretches(parts))))
        values = graph.joined([graph.reshape(part.value, (part.count,)) for part in parts])
        positions = torch.cat([self._positions(part.layout).flatten() for part in parts])
        flat, index = self._shaped((self.count,)), Value(values.shape, "i64", constant=positions)
        step = Step("index_put", {"x": flat, "values": values, "index": index}, {})
        return self._holding(graph.result_of(step, flat.shape, flat.dtype))

    def _stretches(self, parts: list[Block]) -> Iterator[Value]:
        at, end = self.layout.offset, self.layout.offset + self.count
        for part in sorted(parts, key=lambda part: part.layout.offset):
            if part.layout.offset > at:
                yield self.read(Layout((part.layout.offset - at,), (1,), at))
            yield part._shaped((part.count,))
            at = part.layout.offset + part.count
        if at < end:
            yield self.read(Layout((end - at,), (1,), at))

    def _holding(self, whole: Value) -> Block:
        strides = tuple(math.prod(whole.shape[axis + 1 :]) for axis in range(len(whole.shape)))
        return Block(Layout(whole.shape, strides, self.layout.offset), whole)
