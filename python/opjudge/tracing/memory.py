"""What one storage holds. Writes to parts of it are put together only when a read spans several, so a loop
that fills a result row by row does not copy it for each row."""

from __future__ import annotations

import math

import torch

from opjudge.errors import require
from opjudge.tracing.graph import Value
from opjudge.tracing.views import Block, Layout


class Memory:
    def __init__(self, layout: Layout, value: Value) -> None:
        self.dtype = value.dtype
        self._hold(Block(layout, value))

    def _hold(self, whole: Block) -> None:
        self._blocks = [whole]  # and then the parts that were written over it, of which no two overlap
        self._owners: torch.Tensor | None = None  # for each element, which of them holds it
        self.differentiable = whole.value.differentiable

    @property
    def value(self) -> Value:
        self._merge()
        return self._blocks[0].value

    def _merge(self) -> None:
        whole, *parts = self._blocks
        if parts:
            self._hold(whole.overwritten(parts))

    def _owners_in(self, view: Layout) -> torch.Tensor:
        whole = self._blocks[0]
        if self._owners is None:
            require(whole.layout.is_dense, "it views a result that has gaps in memory")
            self._owners = torch.zeros(whole.count, dtype=torch.int32, device="cpu")
        return self._owners.as_strided(view.shape, view.strides, view.offset - whole.layout.offset)

    def _owner(self, view: Layout) -> int:
        """The block that holds all of the view. Where there is none, they are put together."""
        if len(self._blocks) == 1 or 0 in view.shape:
            return 0
        first, last = map(int, self._owners_in(view).aminmax())
        layout = self._blocks[first].layout
        if first == last and (layout.is_dense or layout == view):
            return first
        self._merge()
        return 0

    def read(self, view: Layout) -> Value:
        owner = self._owner(view)
        return self._blocks[owner].read(view)

    def write(self, view: Layout, value: Value) -> None:
        count, part = math.prod(view.shape), Block(view, value)
        if not count:
            return
        if view.is_dense and count >= self._blocks[0].count:
            self._hold(part)
            return
        if not (owner := self._owner(view)):
            self._owners_in(view).fill_(len(self._blocks))
            self._blocks.append(part)
        elif count == self._blocks[owner].count:
            self._blocks[owner] = part
        else:
            self._blocks[owner] = self._blocks[owner].overwritten([part])
        self.differentiable |= value.differentiable
