"""Runs some of a model's nodes in ONNX Runtime, under its default optimizations."""

from __future__ import annotations

import ctypes
import math
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper

from opjudge.frameworks.onnxruntime_adapter import PROVIDERS, session_options
from opjudge.importing.model import Model, embedded
from opjudge.importing.tensors import DTYPES, Array, Tensor

_MOST_EMBEDDED_BYTES = 1 << 16  # larger weights go beside the model, whose own size is limited to 2 GiB
_BEYOND_NUMPY = ("tensor(bfloat16)", "tensor(float8")
_WIDENED = "InsertedPrecisionFreeCast_"  # before the name of an f16 tensor that the runtime keeps in f32


class Refused(Exception):
    """ONNX Runtime cannot load or run the nodes. The message is its own."""


def _ort_value(array: Array) -> Any:
    element_type = helper.np_dtype_to_tensor_dtype(array.dtype)
    bits = np.require(array, requirements=["C", "A"]).view(f"u{array.itemsize}")
    return onnxruntime.OrtValue.ortvalue_from_numpy_with_onnx_type(bits, element_type)


def _array_of(value: Any) -> Array:
    dtype = helper.tensor_dtype_to_np_dtype(value.element_type())
    data = ctypes.string_at(value.data_ptr(), math.prod(value.shape()) * dtype.itemsize)
    return np.frombuffer(data, dtype).reshape(value.shape())


class _Session:
    def __init__(self, model: Model, positions: Sequence[int], outputs: Sequence[str], options: Any) -> None:
        self._weights: dict[str, Any] = {}  # they must outlive the session
        source: str | bytes = str(model.path)  # the very file, with its open sizes, where that will do
        if len(model.folded.union(positions)) < len(model.nodes) or not set(model.outputs).issuperset(
            outputs
        ):
            source = model.part(positions, outputs, self._initializer).SerializeToString()
            options.add_external_initializers(list(self._weights), list(self._weights.values()))
        self.inner = onnxruntime.InferenceSession(source, options, [PROVIDERS["cpu"]], enable_fallback=False)

    def _initializer(self, tensor: Tensor) -> TensorProto | None:
        if not tensor.is_constant or tensor.array is None:
            return None
        if tensor.array.nbytes <= _MOST_EMBEDDED_BYTES or tensor.element_type not in DTYPES:
            return embedded(tensor)
        self._weights[tensor.name] = _ort_value(tensor.array)
        described = TensorProto(name=tensor.name, data_type=tensor.element_type, dims=tensor.shape)
        described.data_location = TensorProto.EXTERNAL
        described.external_data.add(key="location", value="weights")
        return described


def _feed(session: Any, feed: dict[str, Any], outputs: list[str]) -> list[Any]:
    if any(value.type.startswith(_BEYOND_NUMPY) for value in [*session.get_inputs(), *session.get_outputs()]):
        values = {name: _ort_value(array) for name, array in feed.items()}
        return [_array_of(value) for value in session.run_with_ort_values(outputs, values)]
    return list(session.run(outputs, feed))


def run(model: Model, positions: Sequence[int], outputs: Sequence[str]) -> dict[str, Any]:
    """These nodes as a model of their own, on the values that the model's tensors hold."""
    try:
        session = _Session(model, positions, outputs, session_options("cpu"))
        feed = {value.name: model.tensors[value.name].value for value in session.inner.get_inputs()}
        return dict(zip(outputs, _feed(session.inner, feed, list(outputs)), strict=True))
    except Exception as error:  # its errors have no common class
        raise Refused(str(error).strip().partition("\n")[0]) from None


def _surviving_tensors(model: Model, positions: Sequence[int], outputs: Sequence[str]) -> set[str]:
    """The last level of optimizations changes layouts, and renames nearly every tensor as it does."""
    options = session_options("cpu")
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.add_session_config_entry("session.optimized_model_external_initializers_file_name", "weights")
    with tempfile.TemporaryDirectory() as folder:
        options.optimized_model_filepath = str(path := Path(folder) / "optimized.onnx")
        try:
            _Session(model, positions, outputs, options)
        except Exception as error:
            raise Refused(str(error).strip().partition("\n")[0]) from None
        nodes = onnx.load(path, load_external_data=False).graph.node
    return {name.removeprefix(_WIDENED) for node in nodes for name in node.output}


def fusions(model: Model, positions: Sequence[int], outputs: Sequence[str]) -> list[list[int]]:
    """The groups of these nodes between which the optimized model has no tensor."""
    surviving = _surviving_tensors(model, positions, outputs)
    leaders = {position: position for position in positions}

    def leader(position: int) -> int:
        while leaders[position] != position:
            leaders[position] = leaders[leaders[position]]
            position = leaders[position]
        return position

    for position in positions:
        for name in model.written_by([position]):
            if name not in surviving and not model.tensors[name].is_constant:
                for reader in filter(leaders.__contains__, model.readers[name]):
                    leaders[leader(reader)] = leader(position)
    groups = defaultdict(list)
    for position in positions:
        groups[leader(position)].append(position)
    return [group for group in groups.values() if len(group) > 1]
