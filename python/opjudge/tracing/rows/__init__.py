"""The rows of opjudge.tracing.table, by family."""

from opjudge.tracing.rows import layers, movement, pointwise, products, reductions

__all__ = ["layers", "movement", "pointwise", "products", "reductions"]
