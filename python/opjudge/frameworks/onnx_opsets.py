"""The operators' functions write nodes as opset 20 has them. This rewrites a node for an older opset."""

from __future__ import annotations

from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, defs, helper, numpy_helper

from opjudge.call import Declined

USUAL_OPSET = 20  # providers register kernels one opset at a time, and the newest have the most gaps

_REDUCTIONS = ("L1", "L2", "LogSumExp", "Max", "Mean", "Min", "Prod")
# The opset from which an operator's later inputs are inputs, and the attributes that they were before.
_FORMER_ATTRIBUTES = {
    **{f"Reduce{name}": (18, ["axes"]) for name in _REDUCTIONS},
    "ReduceSum": (13, ["axes"]),
    "Unsqueeze": (13, ["axes"]),
    "Clip": (11, ["min", "max"]),
    "Pad": (11, ["pads", "value"]),
    "Slice": (10, ["starts", "ends", "axes", "steps"]),
    "TopK": (10, ["k"]),
}
# Settings that later opsets gave an attribute, and what they were fixed at before.
_FORMER_SETTINGS = {
    "allowzero": 1,  # it matters only to an empty tensor, which is dealt with apart
    "ceil_mode": 0,
    "coordinate_transformation_mode": b"asymmetric",
    "dilations": 1,
    "largest": 1,
    "nearest_mode": b"floor",
    "reduction": b"none",
    "steps": 1,
}
_SCALARS = ("k", "max", "min", "value")
_NEW_MEANINGS = {"GroupNormalization": 21}


def _unless(condition: object, opset: int, what: str) -> None:
    if not condition:
        raise Declined(f"opset {opset} has no {what}")


def _resize_inputs(inputs: list[str], opset: int, constants: dict[str, TensorProto]) -> list[str]:
    if opset < 11:
        _unless(len(inputs) == 3, opset, "Resize to a size")
        scales = numpy_helper.to_array(constants[inputs[2]])
        _unless(scales.min() >= 1, opset, "rule for the nearest element of a Resize that shrinks")
        return [inputs[0], inputs[2]]
    constants["nothing"] = helper.make_tensor("nothing", TensorProto.FLOAT, [0], [])
    return [name or "nothing" for name in inputs]


def at_opset(node: NodeProto, opset: int, constants: dict[str, TensorProto]) -> NodeProto:
    """Declines what that opset cannot say. It may add to `constants`."""
    kind, inputs = node.op_type, list(node.input)
    _unless(defs.has(kind, opset) and opset >= _NEW_MEANINGS.get(kind, 0), opset, kind)
    schema = defs.get_schema(kind, opset)
    attrs: dict[str, Any] = {a.name: helper.get_attribute_value(a) for a in node.attribute}
    since, names = _FORMER_ATTRIBUTES.get(kind, (0, []))
    if opset < since:
        for name, given in zip(names, inputs[1:], strict=False):
            if given:
                array = numpy_helper.to_array(constants[given])
                _unless(
                    array.dtype != "f8" or np.array_equal(array, array.astype("f4"), True),
                    opset,
                    f"{name} in f64",
                )
                attrs[name] = array.item() if name in _SCALARS else array.tolist()
        attrs |= {name: float(attrs[name]) for name in ("max", "min", "value") if name in attrs}
        del inputs[1:]
    if kind == "Resize" and opset < 13:
        inputs = _resize_inputs(inputs, opset, constants)
    if kind == "Reshape" and opset < 14:
        _unless(numpy_helper.to_array(constants[inputs[1]]).all(), opset, "Reshape to a size of 0")
    if kind == "GridSample" and opset < 20 and attrs["mode"] != b"nearest":
        attrs["mode"] = b"bi" + attrs["mode"]
    _unless(attrs.get("mode") != b"wrap" or opset >= 19, opset, "Pad that wraps")
    _unless(attrs.get("mode") != b"cubic" or opset >= 11, opset, "cubic Resize")
    _unless(attrs.get("reduction") not in (b"max", b"min") or opset >= 18, opset, f"such {kind}")
    for name in sorted(attrs.keys() - schema.attributes.keys()):
        values = given if isinstance(given := attrs.pop(name), list) else [given]
        _unless(all(value == _FORMER_SETTINGS.get(name) for value in values), opset, f"{name} in {kind}")
    _unless(len(inputs) >= schema.min_input, opset, f"{kind} with {len(inputs)} inputs")
    _unless(len(node.output) <= schema.max_output, opset, f"{kind} with {len(node.output)} results")
    return helper.make_node(kind, inputs, node.output, **attrs)
