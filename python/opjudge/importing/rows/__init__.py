"""ONNX's operators as steps of ours. A row is a function with the name of one. It returns the terms that
are the node's outputs, with None for one that it does not compute."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from inspect import isfunction
from types import ModuleType

from opjudge.importing.node import Node, Term
from opjudge.importing.rows import (
    attention,
    indexing,
    layers,
    microsoft,
    movement,
    pointwise,
    products,
    quantized,
    recurrent,
    reductions,
    resize,
    windows,
)

Row = Callable[[Node], Term | Sequence[Term | None]]


def _rows(module: ModuleType, prefix: str = "") -> dict[str, Row]:
    return {prefix + name: row for name, row in vars(module).items() if name[0].isupper() and isfunction(row)}


_FAMILIES = (
    attention,
    indexing,
    layers,
    movement,
    pointwise,
    products,
    quantized,
    recurrent,
    reductions,
    resize,
    windows,
)
ROWS = {name: row for family in _FAMILIES for name, row in _rows(family).items()}
ROWS |= _rows(microsoft, "com.microsoft.")

# For operators whose shapes ONNX does not know: the outputs that are like the first input.
SHAPED_LIKE_THEIR_INPUT = {
    "SimplifiedLayerNormalization": (0,),
    **{f"com.microsoft.{kind}Gelu": (0,) for kind in ("", "Bias", "Fast", "Quick")},
    **{f"com.microsoft.Skip{kind}LayerNormalization": (0, 3) for kind in ("", "Simplified")},
}
