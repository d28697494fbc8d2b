"""Goes through a model's nodes, and learns the shape of each tensor and as many values as it can."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import onnx
from onnx import NodeProto, defs, helper

from opjudge.frameworks.onnx_graph import ELEMENT_TYPES
from opjudge.importing.model import Model, embedded, kind_of, subgraphs
from opjudge.importing.node import attributes_of, node_at
from opjudge.importing.rows import WITHOUT_SHAPE_RULE
from opjudge.importing.rows.microsoft import outputs_of
from opjudge.importing.tensors import Array, Inexpressible, Tensor

_RANDOM = ("Bernoulli", "Dropout", "Multinomial", "Random")
_DIVISORS = ("blocksize", "group", "num_outputs", "strides")
_MOST_SETTINGS = 64  # a tensor of sizes, axes or scales has no more elements
_MOST_FOLDED_ELEMENTS = 1 << 24
_CEIL_MODE_OPSET = 22  # it spelt out what runtimes had always done: no window starts in the padding

Runner = Callable[[Sequence[int], Sequence[str]], dict[str, Any]]


def _is_setting(tensor: Tensor) -> bool:
    return tensor.is_sized and len(tensor.shape) <= 1 and math.prod(tensor.shape) <= _MOST_SETTINGS


def _check(node: NodeProto, opset: int) -> None:
    """ONNX's shape rules die of a node that lacks an input, or that makes them divide by 0."""
    for attribute in node.attribute:
        values = [attribute.i] if attribute.HasField("i") else attribute.ints
        if attribute.name in _DIVISORS and min(values, default=1) < 1:
            raise ValueError(f"{attribute.name} is below 1")
    if (
        defs.has(kind_of(node), opset)
        and not defs.get_schema(node.op_type, opset).deprecated
        and not subgraphs(node)
    ):
        context = onnx.checker.C.CheckerContext()
        context.ir_version, context.opset_imports = onnx.IR_VERSION, {node.domain: opset}
        onnx.checker.check_node(node, context)


def _apply_own_rule(model: Model, position: int) -> None:
    node = model.nodes[position]
    with suppress(Inexpressible, LookupError):  # the node's row says what is wrong
        for name, output in zip(
            node.output, outputs_of(node.op_type, node_at(model, position)), strict=False
        ):
            if name and output:
                model.tensors[name].type = helper.make_tensor_type_proto(ELEMENT_TYPES[output[0]], output[1])


def _apply_shape_rule(model: Model, position: int) -> None:
    node = model.nodes[position]
    _check(node, model.opset)
    is_early_norm = kind_of(node) == "LayerNormalization" and not defs.has(node.op_type, model.opset)
    if kind_of(node) in WITHOUT_SHAPE_RULE or is_early_norm:
        _apply_own_rule(model, position)
    elif all(tensor.type for tensor in model.read_by([position])):
        opset = _CEIL_MODE_OPSET if any(a.name == "ceil_mode" and a.i for a in node.attribute) else 0
        part = model.part([position], [], lambda t: embedded(t) if _is_setting(t) else None, opset)
        for value in onnx.shape_inference.infer_shapes(part, strict_mode=True).graph.value_info:
            model.tensors[value.name].type = value.type


def _infer(model: Model, position: int, outputs: list[Tensor]) -> None:
    try:
        _apply_shape_rule(model, position)
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ValueError) as error:
        model.invalid[position] = (
            "it is not valid: " + str(error).strip().rpartition("Error] ")[2].partition("\n")[0]
        )
    for tensor in outputs:
        declared = Tensor(tensor.name, model.declared.get(tensor.name))
        if not tensor.is_sized and (declared.is_sized or not tensor.type):
            tensor.type = declared.type


def _given_outright(model: Model, position: int) -> Array | None:
    node = model.nodes[position]
    if kind_of(node) == "Constant" and node.attribute and node.attribute[0].name != "sparse_value":
        [(name, value)] = list(attributes_of(node).items())[:1]
        return np.asarray(value, np.float32 if "float" in name else object if "string" in name else None)
    if kind_of(node) in ("Shape", "Size") and any(node.input[:1]) and model.tensors[node.input[0]].is_sized:
        attrs = attributes_of(node)
        sizes = np.array(model.tensors[node.input[0]].shape[attrs.get("start") : attrs.get("end")], np.int64)
        return sizes if node.op_type == "Shape" else np.asarray(sizes.prod())
    return None


def _evaluate(model: Model, position: int, outputs: list[Tensor], *, is_recorded: bool) -> None:
    from onnx.reference import ReferenceEvaluator  # it takes a while

    part = model.part([position], [tensor.name for tensor in outputs], embedded)
    try:
        with np.errstate(all="ignore"):
            values = ReferenceEvaluator(part).run(None, {})
    except Exception:  # whichever node needs the value says that it is unknown
        return
    for tensor, value in zip(outputs, values, strict=True):
        dtype = helper.tensor_dtype_to_np_dtype(tensor.element_type)
        tensor.hold(np.asarray(value, dtype), is_recorded=is_recorded)


def _computes_sizes(outputs: list[Tensor]) -> bool:
    return all(
        t.is_constant and t.is_integral and t.is_sized and math.prod(t.shape) <= _MOST_FOLDED_ELEMENTS
        for t in outputs
    )


def _visit(model: Model, position: int, run: Runner | None, expected: dict[str, Array]) -> None:
    node, inputs = model.nodes[position], model.read_by([position])
    outputs = [model.tensors[name] for name in model.written_by([position])]
    if outputs and (array := _given_outright(model, position)) is not None:
        outputs[0].hold(array, is_recorded=True)
        outputs[0].is_constant, outputs[0].is_literal = True, _is_setting(outputs[0])
        model.folded.add(position)
        return
    is_plain = not node.op_type.startswith(_RANDOM) and not subgraphs(node)
    is_known = all(tensor.value is not None for tensor in inputs)
    if run and is_known:
        for name, value in run([position], [tensor.name for tensor in outputs]).items():
            model.tensors[name].hold(value, is_recorded=True)
    for tensor in outputs:
        tensor.is_constant = is_plain and all(given.is_constant for given in inputs)
        if tensor.name in expected:
            tensor.hold(expected[tensor.name], is_recorded=True)
    if any(tensor.value is None for tensor in outputs):
        _infer(model, position, outputs)
    is_wanted = _computes_sizes(outputs) or all(_is_setting(t) and model.readers[t.name] for t in outputs)
    if is_plain and is_known and is_wanted and all(tensor.value is None for tensor in outputs):
        _evaluate(model, position, outputs, is_recorded=_computes_sizes(outputs))
    if _computes_sizes(outputs) and all(tensor.value is not None for tensor in outputs):
        model.folded.add(position)


def _condition(model: Model, position: int) -> bool | None:
    """That of an If, where it is known."""
    node = model.nodes[position]
    if kind_of(node) != "If" or not any(node.input[:1]) or len(subgraphs(node)) != 2:
        return None
    array = model.tensors[node.input[0]].array
    return bool(array.item()) if array is not None and array.size == 1 else None


def walk_through(model: Model, run: Runner | None, expected: dict[str, Array]) -> None:
    """With `run`, each node runs alone on the results of those before it. So what a case holds is what the
    node read: in one model, a runtime may pass a tensor on with more digits than it shows."""
    position = 0
    while position < len(model.nodes):
        if (is_true := _condition(model, position)) is not None:
            model.take_branch(position, "then_branch" if is_true else "else_branch")
        else:
            _visit(model, position, run, expected)
            position += 1
