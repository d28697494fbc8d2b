"""The calls of ONNX Runtime itself."""

from __future__ import annotations

import ctypes
import math
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import onnxruntime
from onnx import NodeProto, TensorProto, helper

from opjudge.frameworks.onnxruntime_adapter import PROVIDERS, copying_model, session_options
from opjudge.importing.model import Model, embedded
from opjudge.importing.tensors import DTYPES, Array, Tensor

_MOST_EMBEDDED_BYTES = 1 << 16  # larger weights go beside the model, whose own size is limited to 2 GiB
_BEYOND_NUMPY = ("tensor(bfloat16)", "tensor(float8")


@dataclass
class Request:
    nodes: list[NodeProto]
    tensors: list[Tensor]  # those that they read, unless the child has them from its start
    outputs: list[str]
    is_whole: bool  # then the very file runs, with its open sizes
    save_as: str  # where the optimized model is to go, in place of a run


def _session(source: str | bytes, options: Any) -> Any:
    return onnxruntime.InferenceSession(source, options, [PROVIDERS["cpu"]], enable_fallback=False)


@cache
def register_kernels() -> None:
    """The first session does that, and no child should have to."""
    _session(copying_model("f32"), session_options("cpu"))


def _ort_value(array: Array) -> Any:
    element_type = helper.np_dtype_to_tensor_dtype(array.dtype)
    bits = np.require(array, requirements=["C", "A"]).view(f"u{array.itemsize}")
    return onnxruntime.OrtValue.ortvalue_from_numpy_with_onnx_type(bits, element_type)


def _array_of(value: Any) -> Array:
    dtype = helper.tensor_dtype_to_np_dtype(value.element_type())
    data = ctypes.string_at(value.data_ptr(), math.prod(value.shape()) * dtype.itemsize)
    return np.frombuffer(data, dtype).reshape(value.shape())


def _run(session: Any, model: Model, outputs: list[str]) -> list[Any]:
    feed = {value.name: model.tensors[value.name].value for value in session.get_inputs()}
    if any(value.type.startswith(_BEYOND_NUMPY) for value in [*session.get_inputs(), *session.get_outputs()]):
        values = {name: _ort_value(array) for name, array in feed.items()}
        return [_array_of(value) for value in session.run_with_ort_values(outputs, values)]
    return list(session.run(outputs, feed))


def answer(model: Model, request: Request) -> dict[str, Any]:
    """`model` is the child's own copy."""
    model.nodes = request.nodes
    model.tensors |= {tensor.name: tensor for tensor in request.tensors}
    options, weights = session_options("cpu"), dict[str, Any]()

    def initializer(tensor: Tensor) -> TensorProto | None:
        if not tensor.is_constant or tensor.array is None:
            return None
        if tensor.array.nbytes <= _MOST_EMBEDDED_BYTES or tensor.element_type not in DTYPES:
            return embedded(tensor)
        weights[tensor.name] = _ort_value(tensor.array)
        described = TensorProto(name=tensor.name, data_type=tensor.element_type, dims=tensor.shape)
        described.data_location = TensorProto.EXTERNAL
        described.external_data.add(key="location", value="weights")
        return described

    source: str | bytes = str(model.path)
    if not request.is_whole:
        source = model.part(range(len(model.nodes)), request.outputs, initializer).SerializeToString()
        options.add_external_initializers(list(weights), list(weights.values()))
    if request.save_as:  # the last level changes layouts, and renames nearly every tensor as it does
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
        options.add_session_config_entry("session.optimized_model_external_initializers_file_name", "weights")
        options.optimized_model_filepath = request.save_as
    session = _session(source, options)
    return (
        {}
        if request.save_as
        else dict(zip(request.outputs, _run(session, model, request.outputs), strict=True))
    )
