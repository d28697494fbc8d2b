"""The rows of opjudge.tracing.table, by family."""

from opjudge.tracing.rows import (
    indexing,
    layers,
    movement,
    narrow,
    pointwise,
    products,
    recurrent,
    reductions,
)

__all__ = ["indexing", "layers", "movement", "narrow", "pointwise", "products", "recurrent", "reductions"]
