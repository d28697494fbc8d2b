"""Reads ONNX models and test folders, and writes each distinct node of one of our operators as a case."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper

from opjudge.call import Failure
from opjudge.frameworks.onnx_graph import ELEMENT_TYPES
from opjudge.recording.folder import CaseFolder
from opjudge.recording.onnx_nodes import OPERATORS, Node
from opjudge.recording.record import Array, Inexpressible, Record, Value, require
from opjudge.terminal import say

_DTYPE_NAMES = {element_type: name for name, element_type in ELEMENT_TYPES.items()}
_STANDARD_DOMAINS = ("", "ai.onnx")
# Operators that compute nothing, and so are not worth a mention.
_BOOKKEEPING = {"Constant", "Flatten", "Identity", "Reshape", "Shape", "Squeeze", "Unsqueeze"}
_PRINTED_DECIMALS = 4


@dataclass
class _Evidence:
    """Values from one run of a model, and who made it."""

    arrays: dict[str, Array]
    observer: str = ""
    arithmetic: tuple[str, ...] = ()


def _models(path: Path) -> list[Path]:
    found = sorted(path.rglob("*.onnx")) if path.is_dir() else [path]
    if not path.exists() or not found:
        raise Failure(f"{path} is neither an ONNX model nor a folder that holds one")
    return found


def _load(path: Path) -> ModelProto:
    try:
        model = onnx.load(path, format="protobuf")
    except Exception as error:
        raise Failure(f"{path}: cannot read an ONNX model: {error}") from None
    if not model.HasField("graph"):
        raise Failure(f"{path}: cannot read an ONNX model: it has no graph")
    return model


def _parse_sizes(words: list[str]) -> dict[str, int]:
    for word in words:
        if not re.fullmatch(r".+=[0-9]{1,12}", word):
            raise Failure(f'--size is "{word}", expected NAME=NUMBER')
    return {name: int(number) for name, _, number in (word.rpartition("=") for word in words)}


def _free_inputs(model: ModelProto) -> list[onnx.ValueInfoProto]:
    initialized = {tensor.name for tensor in model.graph.initializer}
    return [value for value in model.graph.input if value.name not in initialized]


def _fix_sizes(model: ModelProto, sizes: dict[str, int], evidence: _Evidence) -> set[str]:
    """Gives each open size of an input a number, and returns their names."""
    names = set()
    for value in _free_inputs(model):
        for axis, dim in enumerate(value.type.tensor_type.shape.dim):
            if not dim.HasField("dim_value") or dim.dim_value < 0:
                names.add(name := dim.dim_param or f"{value.name}:{axis}")
                given = evidence.arrays.get(value.name)
                dim.dim_value = sizes.get(name, 1) if given is None else given.shape[axis]
    return names


def _test_data(model: ModelProto, folder: Path) -> _Evidence:
    arrays = {}
    for prefix, values in (("input", _free_inputs(model)), ("output", list(model.graph.output))):
        for position, value in enumerate(values):
            path = folder / f"{prefix}_{position}.pb"
            if value.type.HasField("tensor_type") and path.exists():
                try:
                    arrays[value.name] = numpy_helper.to_array(onnx.load_tensor(path))
                except Exception as error:
                    raise Failure(f"{path}: cannot read an ONNX tensor: {error}") from None
    return _Evidence(arrays, "expected")


def _run(model: ModelProto, given: _Evidence) -> _Evidence:
    """Every tensor of the model, from ONNX Runtime. Floating inputs that are not given are random."""
    import onnxruntime

    from opjudge.frameworks.onnxruntime_adapter import CPU_ARITHMETIC

    random, feed = np.random.default_rng(0), {}
    for value in _free_inputs(model):
        described = value.type.tensor_type
        shape, dtype = (
            [d.dim_value for d in described.shape.dim],
            helper.tensor_dtype_to_np_dtype(described.elem_type),
        )
        made_up = random.uniform(-1, 1, shape) if dtype.kind == "f" else np.ones(shape)
        feed[value.name] = given.arrays.get(value.name, made_up.astype(dtype))
    exposed = ModelProto()
    exposed.CopyFrom(model)
    names = [name for node in model.graph.node for name in node.output if name]
    del exposed.graph.output[:]
    exposed.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    try:
        session = onnxruntime.InferenceSession(exposed.SerializeToString(), options, ["CPUExecutionProvider"])
        results = dict(zip(names, session.run(names, feed), strict=True))
    except Exception as error:
        raise Failure(f"ONNX Runtime cannot run the model {model.graph.name}: {error}") from None
    arrays = {name: array for name, array in (feed | results).items() if isinstance(array, np.ndarray)}
    return _Evidence(arrays, "onnxruntime", CPU_ARITHMETIC)


def _attribute(attribute: onnx.AttributeProto) -> Any:
    value = helper.get_attribute_value(attribute)
    if isinstance(value, TensorProto):
        return numpy_helper.to_array(value)
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def _constants(model: ModelProto) -> Iterator[tuple[str, Array]]:
    for tensor in model.graph.initializer:
        yield tensor.name, numpy_helper.to_array(tensor)
    for node in model.graph.node:
        if node.op_type == "Constant" and node.attribute:
            array = np.asarray(_attribute(node.attribute[0]))
            yield node.output[0], array.astype("f4") if "float" in node.attribute[0].name else array


def _looks_printed(array: Array) -> bool:
    """Whether its values were rounded to a few decimals, as those of some of ONNX's tests are."""
    wide = array.astype(np.float64)
    is_short = np.array_equal(wide.round(_PRINTED_DECIMALS).astype(array.dtype), array, equal_nan=True)
    return is_short and not np.array_equal(wide.round(_PRINTED_DECIMALS - 1).astype(array.dtype), array)


class _Values:
    """What is known of each tensor of a model."""

    def __init__(self, model: ModelProto, evidence: _Evidence) -> None:
        try:
            graph = onnx.shape_inference.infer_shapes(model, data_prop=True).graph
        except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError) as error:
            raise Failure(f"the model {model.graph.name} is not valid: {error}") from None
        self._types = {v.name: v.type.tensor_type for v in [*graph.value_info, *graph.input, *graph.output]}
        self._arrays = dict(_constants(model)) | evidence.arrays

    def get(self, name: str) -> Value | None:
        if not name:
            return None
        if (array := self._arrays.get(name)) is not None:
            dtype = self._dtype(helper.np_dtype_to_tensor_dtype(array.dtype))
            return Value(dtype, array.shape, array.astype("f4") if dtype == "bf16" else array)
        described = self._types.get(name)
        sized = described and described.HasField("shape")
        if not described or not sized or not all(dim.HasField("dim_value") for dim in described.shape.dim):
            raise Inexpressible("a shape is known only at run time: use --tensors")
        return Value(self._dtype(described.elem_type), tuple(dim.dim_value for dim in described.shape.dim))

    def is_integral(self, name: str) -> bool:
        if name in self._arrays:
            return self._arrays[name].dtype.kind in "biu"
        element_type = self._types[name].elem_type if name in self._types else TensorProto.UNDEFINED
        return bool(element_type) and helper.tensor_dtype_to_np_dtype(element_type).kind in "biu"

    @staticmethod
    def _dtype(element_type: int) -> str:
        require(element_type in _DTYPE_NAMES, f"a tensor is {TensorProto.DataType.Name(element_type)}")
        return _DTYPE_NAMES[element_type]


def _record(proto: NodeProto, values: _Values, opset: int, evidence: _Evidence) -> Record:
    attrs = {attribute.name: _attribute(attribute) for attribute in proto.attribute}
    node = Node([values.get(v) for v in proto.input], [values.get(v) for v in proto.output], attrs, opset)
    try:
        record = OPERATORS[proto.op_type](node)
    except (KeyError, IndexError, ValueError, ZeroDivisionError) as error:
        raise Inexpressible(f"the node is malformed ({type(error).__name__}: {error})") from None
    record.observer, record.arithmetic = evidence.observer, evidence.arithmetic
    record.backend = "onnxruntime:cpu"
    if not record.is_observed or not evidence.observer:
        record.inputs = {name: _without_bulk(value) for name, value in record.inputs.items()}
        record.results = {"y": replace(record.results["y"], array=None)}
    elif evidence.observer == "expected":
        y = record.results["y"]
        if y.array is not None and y.dtype in ("f32", "f64") and _looks_printed(y.array):
            record.results["y"] = replace(y, resolution=10.0**-_PRINTED_DECIMALS)
    return record


def _without_bulk(value: Value) -> Value:
    """Where no result was observed only a scalar's value matters, as that of an exponent does."""
    return value if value.array is None or value.array.size == 1 else replace(value, array=None)


def _import_nodes(origin: str, model: ModelProto, evidence: _Evidence, folder: CaseFolder) -> None:
    values, reasons = _Values(model, evidence), dict[str, str | None]()
    opset = next((entry.version for entry in model.opset_import if entry.domain in _STANDARD_DOMAINS), 0)
    for proto in model.graph.node:
        if all(values.is_integral(name) for name in [*proto.input, *proto.output] if name):
            continue  # arithmetic on shapes and indices
        if proto.op_type not in OPERATORS or proto.domain not in _STANDARD_DOMAINS:
            if proto.op_type not in _BOOKKEEPING:
                folder.count_unknown(f"{proto.domain}.{proto.op_type}".removeprefix("."))
            continue
        place, signature = f"{origin}:{proto.name}".removesuffix(":"), None
        try:
            record = _record(proto, values, opset, evidence)
            signature, record.note = record.signature, f"{proto.op_type} in {place}"
            if signature not in reasons:
                reasons[signature], name = None, folder.new_name(origin, record.op)
                folder.write(name, record)
                folder.validate(name)
            require(not reasons[signature], reasons[signature] or "")
        except Inexpressible as error:
            folder.leave_out(proto.op_type, str(error), place)
            if signature:
                reasons[signature] = str(error)


def import_models(paths: list[Path], folder: CaseFolder, size_words: list[str], *, run: bool) -> None:
    sizes = _parse_sizes(size_words)
    for path in [found for given in paths for found in _models(given)]:
        model = _load(path)
        origin = path.resolve().parent.name if path.name == "model.onnx" else path.stem
        data_sets = sorted(path.parent.glob("test_data_set_*")) if path.name == "model.onnx" else []
        evidence = _test_data(model, data_sets[0]) if data_sets else _Evidence({})
        open_sizes = _fix_sizes(model, sizes, evidence)
        if not data_sets and (assumed := sorted(open_sizes - sizes.keys())):
            say(f"{path}: taking 1 for {', '.join(assumed)}; set a size with --size NAME=NUMBER")
        _import_nodes(origin, model, _run(model, evidence) if run else evidence, folder)
