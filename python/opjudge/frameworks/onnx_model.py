"""The ONNX model of a call. That of a defined operator has all its steps, so that a runtime can fuse them."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from onnx import ModelProto, NodeProto, TensorProto, defs, helper

from opjudge import abi
from opjudge.call import Call, Declined, Step, Tensor
from opjudge.eager import as_sequence
from opjudge.frameworks import functions_of
from opjudge.frameworks.onnx_graph import ELEMENT_TYPES, Graph
from opjudge.frameworks.onnx_opsets import at_opset

OPS = functions_of("onnxruntime")

DTYPES = (*abi.FLOATING, "i32", "i64", "u8", "bool", "i8")
_PARAMETERS = ("weight", "bias", "running_mean", "running_var")
_MOST_WEIGHT_BYTES = 1 << 30  # a model holds at most 2 GiB


def steps_of(call: Call) -> list[Step]:
    present = [name for name, tensor in call.inputs.items() if tensor]
    return call.steps or [Step(call, {name: name for name in present}, {name: name for name in call.outputs})]


def _graph(call: Call, *, is_step: bool) -> tuple[Graph, dict[str, str]]:
    """Also the value of each result that the nodes compute."""
    if call.op not in OPS:
        raise Declined(f"has no {call.op}")
    for tensor in [*call.inputs.values(), *call.outputs.values()]:
        if tensor and tensor.dtype not in DTYPES:
            raise Declined(f"does not take {tensor.dtype}")
    graph = Graph(call, is_step=is_step)
    inputs = (name if tensor else "" for name, tensor in call.inputs.items())
    values = as_sequence(OPS[call.op](graph, *inputs, **call.attrs))
    return graph, dict(zip(call.outputs, values, strict=False))


def _needed(nodes: list[NodeProto], results: Collection[str]) -> list[NodeProto]:
    """A MaxPool whose indices nobody reads has a kernel of its own, and fuses."""
    needed, kept = set(results), []
    for node in reversed(nodes):
        if not needed.isdisjoint(node.output):
            if node.op_type == "MaxPool" and needed.isdisjoint(node.output[1:]):
                del node.output[1:]
            needed.update(node.input)
            kept.append(node)
    return kept[::-1]


def _declare(name: str, tensor: Tensor, shape: Collection[int] | None) -> Any:
    return helper.make_tensor_value_info(name, ELEMENT_TYPES[tensor.dtype], shape)


def model_of(call: Call) -> ModelProto:
    """Its inputs and outputs have the call's names. A primitive's may lack results after the first."""
    if call.opset > defs.onnx_opset_version():
        raise Declined(f"the package onnx here has no opset {call.opset}")
    nodes, constants, opset = list[NodeProto](), dict[str, TensorProto](), 0
    for number, step in enumerate(steps_of(call)):
        try:
            graph, values = _graph(replace(step.call, opset=call.opset), is_step=bool(call.steps))
        except Declined as reason:
            raise Declined(f"a step ({step.call.op}): {reason}" if call.steps else reason) from None
        names = {"": ""} | step.arguments | {value: step.results[name] for name, value in values.items()}
        prefix = f"#{number}." if call.steps else ""  # no input or result has such a name
        for node in graph.nodes:
            node.input[:] = [names.get(value, prefix + value) for value in node.input]
            node.output[:] = [names.get(value, prefix + value) for value in node.output]
        for constant in graph.constants:
            constant.name = prefix + constant.name
            constants[constant.name] = constant
        nodes += graph.nodes
        opset = max(opset, graph.opset)
    nodes = _needed(nodes, call.outputs)
    if call.opset:
        nodes = [at_opset(node, call.opset, constants) for node in nodes]
    used = {value for node in nodes for value in node.input}
    computed = {value for node in nodes for value in node.output}
    if call.steps and (used | call.outputs.keys()) - computed - constants.keys() - call.inputs.keys() - {""}:
        raise Declined("a step does not compute all its results")
    whole = helper.make_graph(
        nodes,
        call.op,
        [_declare(name, t, t.shape) for name, t in call.inputs.items() if t and name in used],
        [_declare(name, t, None) for name, t in call.outputs.items() if name in computed],
        [constant for name, constant in constants.items() if name in used],
    )
    return helper.make_model_gen_version(whole, opset_imports=[helper.make_opsetid("", call.opset or opset)])


def _is_parameter(step: Step, name: str) -> bool:
    if name != "b":
        return name in _PARAMETERS
    return (
        step.call["b"].rank == 2 if step.call.op == "matmul" else step.call["b"].count < step.call["a"].count
    )


def weights_of(call: Call) -> list[str]:
    """The inputs of a defined operator that a model would hold as constants, without which a convolution
    fuses with little. None in a half type: folding rounds them again, which the steps do not allow."""
    uses = [(name, _is_parameter(step, key)) for step in call.steps for key, name in step.arguments.items()]
    weights = {name for name, is_parameter in uses if is_parameter and name in call.inputs}
    weights -= {name for name, is_parameter in uses if not is_parameter}
    names = [name for name in call.inputs if name in weights and call[name].dtype in ("f32", "f64")]
    return (
        names if sum(call[name].count * call[name].itemsize for name in names) <= _MOST_WEIGHT_BYTES else []
    )
