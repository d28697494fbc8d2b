"""Runs some of a model's nodes in ONNX Runtime, under its default optimizations."""

from __future__ import annotations

import multiprocessing
import signal
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

import onnx

from opjudge.importing import sessions
from opjudge.importing.model import Model

_WIDENED = "InsertedPrecisionFreeCast_"  # before the name of an f16 tensor that the runtime keeps in f32


class Refused(Exception):
    """ONNX Runtime cannot load or run the nodes, or dies of them."""


def _serve(model: Model, own: Connection, parents: Connection) -> None:
    parents.close()
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    while True:
        try:
            request = own.recv()
        except EOFError:
            return
        try:
            own.send(sessions.answer(model, request))
        except Exception as error:  # its errors have no common class
            own.send(Refused(str(error).strip().partition("\n")[0]))


class Runtime:
    """It lives in a child process, so that a crash is an outcome like any other."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._child: tuple[BaseProcess, Connection] | None = None
        self._inherited = {name for name, tensor in model.tensors.items() if tensor.value is not None}

    def _start(self) -> tuple[BaseProcess, Connection]:
        sessions.register_kernels()
        own, childs = multiprocessing.Pipe()
        context = multiprocessing.get_context("fork")
        process = context.Process(target=_serve, args=(self._model, childs, own), daemon=True)
        process.start()
        childs.close()
        return process, own

    def close(self) -> None:
        if self._child:
            self._child[1].close()
            self._child[0].join()
        self._child = None

    def _ask(self, positions: Sequence[int], outputs: Sequence[str], save_as: str = "") -> dict[str, Any]:
        model = self._model
        is_whole = len(model.folded) + len(positions) == len(model.nodes) and set(outputs) <= set(
            model.outputs
        )
        tensors = [tensor for tensor in model.read_by(positions) if tensor.name not in self._inherited]
        request = sessions.Request(
            [model.nodes[p] for p in positions], tensors, list(outputs), is_whole, save_as
        )
        self._child = process, pipe = self._child or self._start()
        try:
            pipe.send(request)
            answer = pipe.recv()
        except (EOFError, ConnectionError):
            self.close()
            code = process.exitcode or 0
            raise Refused(f"it dies of {signal.Signals(-code).name}" if code < 0 else "it exits") from None
        if isinstance(answer, Refused):
            raise answer
        return dict(answer)

    def run(self, positions: Sequence[int], outputs: Sequence[str]) -> dict[str, Any]:
        """These nodes as a model of their own, on the values that the model's tensors hold."""
        return self._ask(positions, outputs)

    def _surviving_tensors(self, positions: Sequence[int], outputs: Sequence[str]) -> set[str]:
        with tempfile.TemporaryDirectory() as folder:
            self._ask(positions, outputs, str(path := Path(folder) / "optimized.onnx"))
            nodes = onnx.load(path, load_external_data=False).graph.node
        return {name.removeprefix(_WIDENED) for node in nodes for name in node.output}

    def fusions(self, positions: Sequence[int], outputs: Sequence[str]) -> list[list[int]]:
        """The groups of these nodes between which the optimized model has no tensor."""
        model, surviving = self._model, self._surviving_tensors(positions, outputs)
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
