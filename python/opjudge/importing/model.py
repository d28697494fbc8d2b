"""Reads an ONNX model, and makes smaller models of some of its nodes."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import onnx
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, helper, inliner, numpy_helper
from onnx.external_data_helper import ExternalDataInfo

from opjudge.call import Failure
from opjudge.importing.tensors import DTYPES, Array, Tensor, constant

_IR_WITH_PLAIN_INITIALIZERS = 4  # before it, each had to be an input too


def find_models(path: Path) -> list[Path]:
    found = sorted(path.rglob("*.onnx")) if path.is_dir() else [path]
    if not path.exists() or not found:
        raise Failure(f"{path} is neither an ONNX model nor a folder that holds one")
    return found


def kind_of(node: NodeProto) -> str:
    return node.op_type if node.domain in ("", "ai.onnx") else f"{node.domain}.{node.op_type}"


def subgraphs(node: NodeProto) -> list[GraphProto]:
    return [attribute.g for attribute in node.attribute if attribute.HasField("g")]


def reads(node: NodeProto) -> list[str]:
    """Its inputs, and what its subgraphs take from outside."""
    names = [name for name in node.input if name]
    for graph in subgraphs(node):
        own = {value.name for value in graph.input} | {tensor.name for tensor in graph.initializer}
        own |= {name for inner in graph.node for name in inner.output}
        used = [name for inner in graph.node for name in reads(inner)] + [v.name for v in graph.output]
        names += [name for name in used if name not in own]
    return list(dict.fromkeys(names))


def embedded(tensor: Tensor) -> TensorProto | None:
    return None if tensor.array is None else numpy_helper.from_array(tensor.array, tensor.name)


def _external_bytes(tensor: TensorProto, path: Path) -> Array:
    """Mapped, so that a model of any size costs no memory. A download cache links both files elsewhere."""
    info = ExternalDataInfo(tensor)
    file = (path.parent / info.location).resolve()
    if not any(file.is_relative_to(folder) for folder in (path.parent.resolve(), path.resolve().parent)):
        raise ValueError(f"{info.location} lies outside the model's folder")
    start, size = info.offset or 0, file.stat().st_size
    length = size - start if info.length is None else info.length
    if length < 0 or start + length > size:
        raise ValueError(f"{info.location} is cut short")
    return np.memmap(file, np.uint8, "r", start, (length,)) if length else np.empty(0, np.uint8)


def _embed(tensor: TensorProto, path: Path) -> None:
    if tensor.data_location == TensorProto.EXTERNAL:
        tensor.raw_data = _external_bytes(tensor, path).tobytes()
        tensor.data_location = TensorProto.DEFAULT
        del tensor.external_data[:]


def _array_of(tensor: TensorProto, path: Path) -> Array:
    if tensor.data_location == TensorProto.EXTERNAL and tensor.data_type in DTYPES:
        dtype = helper.tensor_dtype_to_np_dtype(tensor.data_type)
        data = _external_bytes(tensor, path)[: math.prod(tensor.dims) * dtype.itemsize]
        return np.asarray(data.view(dtype).reshape(tuple(tensor.dims)))
    _embed(tensor, path)
    return np.asarray(numpy_helper.to_array(tensor))


def _inner_tensors(nodes: Iterable[NodeProto]) -> Iterator[TensorProto]:
    for node in nodes:
        yield from (attribute.t for attribute in node.attribute if attribute.HasField("t"))
        for graph in subgraphs(node):
            yield from graph.initializer
            yield from _inner_tensors(graph.node)


def _rename(graph: GraphProto, names: dict[str, str]) -> None:
    for value in [*graph.initializer, *graph.output]:
        value.name = names.get(value.name, value.name)
    for node in graph.node:
        node.input[:] = [names.get(name, name) for name in node.input]
        node.output[:] = [names.get(name, name) for name in node.output]
        for inner in subgraphs(node):
            _rename(inner, names)


def _in_order(nodes: Sequence[NodeProto], given: set[str]) -> list[NodeProto]:
    """ONNX asks for this order, but converters leave their casts at the end, and runtimes accept that."""
    waiting: defaultdict[str, list[NodeProto]] = defaultdict(list)
    ordered, stack = [], list(reversed(nodes))
    while stack:
        node = stack.pop()
        if missing := next((name for name in reads(node) if name not in given), None):
            waiting[missing].append(node)
            continue
        ordered.append(node)
        given.update(node.output)
        stack += [other for name in node.output for other in reversed(waiting.pop(name, []))]
    if waiting:
        raise ValueError(f'no input, weight or node gives "{next(iter(waiting))}"')
    return ordered


class Model:
    """Its functions are written out. Nodes go by their positions."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.origin = path.absolute().parent.name if path.name == "model.onnx" else path.stem
        try:
            self._read(onnx.load(path, format="protobuf", load_external_data=False))
        except Exception as error:  # the libraries have no common class for them
            raise Failure(f"{path}: cannot read an ONNX model: {error}") from None
        self.folded: set[int] = set()  # the nodes that give constants, or compute with sizes
        self.invalid: dict[int, str] = {}  # what ONNX has against a node
        self._connect()

    def _connect(self) -> None:
        self.readers: defaultdict[str, list[int]] = defaultdict(list)
        for position, node in enumerate(self.nodes):
            self.tensors |= {name: Tensor(name) for name in node.output if name and name not in self.tensors}
            for name in reads(node):
                self.readers[name].append(position)

    def _read(self, proto: ModelProto) -> None:
        if not proto.HasField("graph"):
            raise ValueError("it has no graph")
        proto = inliner.inline_local_functions(proto) if proto.functions else proto
        graph = proto.graph
        self._ir_version = max(proto.ir_version, _IR_WITH_PLAIN_INITIALIZERS)
        self._opsets = {entry.domain.removesuffix("ai.onnx"): entry.version for entry in proto.opset_import}
        self.tensors = {t.name: constant(t.name, _array_of(t, self.path)) for t in graph.initializer}
        for sparse in graph.sparse_initializer:
            dense = np.zeros(tuple(sparse.dims), helper.tensor_dtype_to_np_dtype(sparse.values.data_type))
            places = _array_of(sparse.indices, self.path)
            flat = places if places.ndim == 1 else np.ravel_multi_index(tuple(places.T), dense.shape)
            dense.flat[flat] = _array_of(sparse.values, self.path)
            self.tensors[sparse.values.name] = constant(sparse.values.name, dense)
        self.inputs = [
            Tensor(v.name, v.type, is_input=True) for v in graph.input if v.name not in self.tensors
        ]
        self.tensors |= {tensor.name: tensor for tensor in self.inputs}
        self.outputs = [value.name for value in graph.output]
        self.declared = {value.name: value.type for value in [*graph.value_info, *graph.output]}
        self.nodes = _in_order(graph.node, set(self.tensors))
        for tensor in _inner_tensors(self.nodes):
            _embed(tensor, self.path)

    def take_branch(self, position: int, which: str) -> None:
        """Puts the nodes of one branch in the place of an If."""
        node = self.nodes[position]
        [branch] = [attribute.g for attribute in node.attribute if attribute.name == which]
        own = [tensor.name for tensor in branch.initializer] + [
            n for inner in branch.node for n in inner.output
        ]
        names = {name: f"{self.label(position)}/{name}" for name in own if name}
        _rename(branch, names)
        for tensor in branch.initializer:
            self.tensors[tensor.name] = constant(tensor.name, _array_of(tensor, self.path))
        pairs = zip(branch.output, node.output, strict=False)
        copies = [helper.make_node("Identity", [value.name], [name]) for value, name in pairs]
        self.nodes[position : position + 1] = [*_in_order(branch.node, set(self.tensors)), *copies]
        self._connect()

    @property
    def opset(self) -> int:
        return int(self._opsets.get("", 0))

    def label(self, position: int) -> str:
        node = self.nodes[position]
        return node.name or next(iter(node.output), "")

    def written_by(self, positions: Iterable[int]) -> list[str]:
        return [name for position in positions for name in self.nodes[position].output if name]

    def read_by(self, positions: Sequence[int]) -> list[Tensor]:
        """What these nodes take from the rest of the model."""
        own = set(self.written_by(positions))
        names = dict.fromkeys(name for position in positions for name in reads(self.nodes[position]))
        return [self.tensors[name] for name in names if name not in own]

    def results_of(self, positions: Sequence[int]) -> list[str]:
        """What these nodes give to the rest of the model, but for a mere look at a shape."""
        own, outputs = self.folded.union(positions), set(self.outputs)
        written = self.written_by(positions)
        return [name for name in written if name in outputs or not own.issuperset(self.readers[name])]

    def part(
        self,
        positions: Sequence[int],
        outputs: Sequence[str],
        initializer: Callable[[Tensor], TensorProto | None],
        least_opset: int = 0,
    ) -> ModelProto:
        """What these nodes read is an input, unless `initializer` makes one of it."""
        made = [(tensor, initializer(tensor)) for tensor in self.read_by(positions)]
        graph = helper.make_graph(
            [self.nodes[position] for position in positions],
            self.origin or "model",
            [onnx.ValueInfoProto(name=tensor.name, type=tensor.type) for tensor, held in made if not held],
            [onnx.ValueInfoProto(name=name) for name in outputs],
            [held for _, held in made if held],
        )
        opsets = self._opsets | {"": max(self.opset, least_opset)}
        imports = [helper.make_opsetid(domain, version) for domain, version in opsets.items() if version]
        return helper.make_model(graph, ir_version=self._ir_version, opset_imports=imports)
