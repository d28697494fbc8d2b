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

# Those whose outputs `microsoft.outputs_of` describes. ONNX's rule for the last fails on a default attribute.
WITHOUT_SHAPE_RULE = {
    *(kind for kind in ROWS if kind.startswith("com.microsoft.")),
    "SimplifiedLayerNormalization",
    "MeanVarianceNormalization",
}
