"""A runtime multiplies a constant factor that follows a product into the product's weights, and rounds them
again. In f32 that is lost among the sum's own roundings. In a half type the steps have to allow for it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from opjudge.importing.node import Node, Step, Term
from opjudge.importing.tensors import Array, Tensor, in_numpy_type

_WEIGHTS = {"matmul": "b", "linear": "weight", "conv1d": "weight", "conv2d": "weight", "conv3d": "weight"}
_PASS_FACTORS_ON = ("add", "batch_norm", "div", "mul", "permute", "reshape", "sub")
_LEAST_EXPONENT = -24  # of an f16


def _only_variable(step: Step) -> Tensor | None:
    variables = [t for t in step.operands.values() if isinstance(t, Tensor) and not t.is_constant]
    return variables[0] if len(variables) == 1 else None


def _factor(step: Step) -> Array | None:
    known = {
        name: in_numpy_type(t.array).astype(np.float64)
        for name, t in step.operands.items()
        if isinstance(t, Tensor) and t.is_constant and t.array is not None
    }
    if step.op == "batch_norm" and not step.attrs.get("training") and len(known) == 4:
        return np.asarray(known["weight"] / np.sqrt(known["running_var"] + step.attrs["eps"]))
    if step.op == "div" and "b" in known:
        return 1 / known["b"]
    return next(iter(known.values()), None) if step.op == "mul" else None


def _with_weights_rounded(product: Step, weight: Tensor, factor: Array) -> list[Step]:
    """Scaled by the factor's power of two and back, since a folded weight may be subnormal."""
    exponents = np.nan_to_num(np.floor(np.log2(abs(factor.ravel())))).clip(_LEAST_EXPONENT, 0)
    axis = len(weight.shape) - 1 if product.op == "matmul" else 0
    if exponents.size != weight.shape[axis]:
        exponents = exponents.min(keepdims=True, initial=0)
    n, key = Node([], [], {}, 0), _WEIGHTS[product.op]
    power = n.constant(np.exp2(exponents).reshape(-1, *[1] * (len(weight.shape) - 1 - axis)), weight.dtype)
    given = product.operands[key]
    assert isinstance(given, Tensor)
    rounded = Term(n, given) * power / power
    return [*n.steps, replace(product, operands=product.operands | {key: rounded.tensor})]


def _folded_norm(step: Step) -> list[Step]:
    """As the factor and the bias that are folded."""
    n = Node([], [step.results["y"]], {}, 0)
    x, weight, bias, mean, variance = (Term(n, t) for t in step.operands.values() if isinstance(t, Tensor))
    shape = -1, *[1] * (len(n.y.shape) - 2)
    factor = weight / (variance + step.attrs["eps"]).then("sqrt")
    n.give([(x * factor.reshape(*shape) + (bias - mean * factor).reshape(*shape)).cast(n.y.dtype)])
    return n.steps


def allow_for_folding(steps: Sequence[Step]) -> list[Step]:
    products: dict[Tensor | None, tuple[int, Tensor]] = {}  # by a tensor that only constants part from one
    written = [[step] for step in steps]
    for position, step in enumerate(steps):
        weight = step.operands.get(_WEIGHTS.get(step.op, ""))
        if isinstance(weight, Tensor) and weight.is_constant and weight.dtype in ("f16", "bf16"):
            products[step.results["y"]] = position, weight
        elif step.op in _PASS_FACTORS_ON and (product := products.get(_only_variable(step))):
            products[step.results["y"]] = at, weight = product
            with np.errstate(all="ignore"):
                if (factor := _factor(step)) is not None:
                    written[at][-1:] = _with_weights_rounded(written[at][-1], weight, factor)
                    written[position] = _folded_norm(step) if step.op == "batch_norm" else [step]
    return [step for group in written for step in group]
