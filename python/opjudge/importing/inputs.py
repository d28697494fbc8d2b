"""The sizes and the values of a model's inputs."""

from __future__ import annotations

import re
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from opjudge.call import Failure
from opjudge.importing.model import Model
from opjudge.importing.tensors import Array, Inexpressible, Tensor

_PASS_INDICES_ON = ("Cast", "Flatten", "Identity", "Reshape", "Squeeze", "Transpose", "Unsqueeze")


def parse_sizes(words: list[str]) -> dict[str, int]:
    for word in words:
        if not re.fullmatch(r".+=[0-9]{1,12}", word):
            raise Failure(f'--size is "{word}", expected NAME=NUMBER')
    return {name: int(number) for name, _, number in (word.rpartition("=") for word in words)}


def _read_tensors(folder: Path, prefix: str, names: list[str | None]) -> dict[str, Array]:
    arrays = {}
    for position, name in enumerate(names):
        path = folder / f"{prefix}_{position}.pb"
        if name and path.exists():
            try:
                arrays[name] = numpy_helper.to_array(onnx.load_tensor(path))
            except Exception as error:
                raise Failure(f"{path}: cannot read an ONNX tensor: {error}") from None
    return arrays


def read_test_data(model: Model) -> dict[str, Array] | None:
    """Gives the inputs the values of the first data set beside a model.onnx, and returns its outputs."""
    folders = sorted(model.path.parent.glob("test_data_set_*")) if model.path.name == "model.onnx" else []
    if not folders:
        return None
    inputs = [tensor.name if tensor.element_type else None for tensor in model.inputs]
    for name, array in _read_tensors(folders[0], "input", inputs).items():
        model.tensors[name].hold(array, is_recorded=True)
    outputs = [name if model.declared[name].HasField("tensor_type") else None for name in model.outputs]
    return _read_tensors(folders[0], "output", outputs)


def fix_sizes(model: Model, sizes: dict[str, int]) -> set[str]:
    """Gives each open size of an input a number, and returns their names."""
    names = set()
    for tensor in model.inputs:
        for axis, dim in enumerate(tensor.type.tensor_type.shape.dim if tensor.type else ()):
            if not dim.HasField("dim_value") or dim.dim_value < 0:
                names.add(name := dim.dim_param or f"{tensor.name}:{axis}")
                dim.dim_value = sizes.get(name, 1)
    return names


def _table_sizes(model: Model, name: str) -> list[int]:
    """The lengths of the axes of weights that this tensor indexes."""
    sizes = []
    for node in (model.nodes[position] for position in model.readers[name]):
        if node.op_type in _PASS_INDICES_ON and node.input[0] == name:
            sizes += _table_sizes(model, node.output[0])
        elif node.op_type == "Gather" and node.input[1:] == [name] and model.tensors[node.input[0]].is_sized:
            axis = next((attribute.i for attribute in node.attribute if attribute.name == "axis"), 0)
            sizes += model.tensors[node.input[0]].shape[axis:][:1]
    return sizes


def _draw(model: Model, tensor: Tensor, random: np.random.Generator) -> Array:
    """Integers other than indices are 1, which as a mask hides nothing."""
    if not tensor.is_integral:
        return random.uniform(-1, 1, tensor.shape)
    sizes = _table_sizes(model, tensor.name)
    return random.integers(max(min(sizes), 1), size=tensor.shape) if sizes else np.ones(tensor.shape)


def draw_inputs(model: Model) -> None:
    """Gives values to those that have none."""
    random = np.random.default_rng(0)
    for tensor in model.inputs:
        if tensor.value is not None:
            continue
        try:
            values = np.asarray(_draw(model, tensor, random))
        except Inexpressible:
            raise Failure(f"{model.path}: cannot make up the input {tensor.name}: it has no shape") from None
        tensor.hold(values.astype(helper.tensor_dtype_to_np_dtype(tensor.element_type)), is_recorded=True)
