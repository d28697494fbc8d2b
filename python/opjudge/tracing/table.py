"""The table that maps PyTorch's calls to our operators. The modules of opjudge.tracing.rows fill it.

A row takes the arguments of its ATen operator. It returns a Use of one of our operators, or computes
the result by other calls of PyTorch, which are looked up in turn, or raises Inexpressible.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import Any, TypeVar

import torch
from torch._decomp import decomposition_table

Row = TypeVar("Row", bound=Callable[..., Any])

# By "max.dim" for one overload, or "max" for all the others.
ATEN: dict[str, Callable[..., Any]] = {}
# By "_fused_sgd_": what runs in place of a call, and writes into its arguments as the call would.
STAND_INS: dict[str, Callable[..., Any]] = {}
# Functions that PyTorch takes apart before ATen sees them, differently on each device.
WHOLE: dict[Callable[..., Any], Callable[..., Use]] = {}


@dataclass(slots=True)
class Use:
    """One of our operators, on tensors and numbers. An input or attribute of None is left out."""

    op: str
    inputs: dict[str, Any]
    attrs: dict[str, Any] = field(default_factory=dict)
    results: tuple[str, ...] = ("y",)  # our names for the first of PyTorch's results
    dtype: torch.dtype | None = None  # what the operands are cast to; default: the first result's
    as_is: tuple[str, ...] = ()  # the operands that are not cast, such as indices
    updates: dict[str, torch.Tensor] = field(default_factory=dict)  # by result, what it is written over
    arithmetic: tuple[str, ...] = ()  # what the call's own arguments select


def aten(*names: str) -> Callable[[Row], Row]:
    def register(row: Row) -> Row:
        ATEN.update(dict.fromkeys(names, row))
        return row

    return register


def whole(*functions: Callable[..., Any]) -> Callable[[Row], Row]:
    def register(row: Row) -> Row:
        WHOLE.update(dict.fromkeys(functions, row))
        return row

    return register


def own_row(op: Any) -> Callable[..., Any] | None:
    return ATEN.get(op.__name__) or ATEN.get(op.overloadpacket.__name__) if op.namespace == "aten" else None


@cache
def row_for(op: Any) -> Callable[..., Any] | None:
    """Ours, or else PyTorch's decomposition, which may end in its `prims`."""
    if op.namespace == "prims":
        return getattr(op, "impl_aten", None)
    if torch.Tag.nondeterministic_seeded in op.tags:
        return own_row(op)
    return own_row(op) or decomposition_table.get(op)
