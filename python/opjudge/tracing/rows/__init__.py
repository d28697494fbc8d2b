"""The rows of opjudge.tracing.table, by family."""

from opjudge.tracing.rows import (
    backward,
    indexing,
    layers,
    losses,
    movement,
    narrow,
    optimizers,
    pointwise,
    products,
    recurrent,
    reductions,
)

__all__ = [
    "backward",
    "indexing",
    "layers",
    "losses",
    "movement",
    "narrow",
    "optimizers",
    "pointwise",
    "products",
    "recurrent",
    "reductions",
]
