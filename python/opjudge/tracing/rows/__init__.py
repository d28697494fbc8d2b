"""The rows of opjudge.tracing.table, by family."""

from opjudge.tracing.rows import layers, movement, narrow, pointwise, products, reductions

__all__ = ["layers", "movement", "narrow", "pointwise", "products", "reductions"]
