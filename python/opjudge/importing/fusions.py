"""Judges what ONNX Runtime makes of several nodes together, and narrows a finding to the fewest."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import onnx

from opjudge.importing.account import Account, counted
from opjudge.importing.folder import Written
from opjudge.importing.model import Model, embedded
from opjudge.importing.nodes import Nodes
from opjudge.importing.runtime import Refused, Runtime
from opjudge.terminal import say

_MOST_SAVED_BYTES = 1 << 30
_MOST_SEARCHES = 3  # for one case


def fewest(items: list[int], fails: Callable[[list[int]], bool]) -> list[int]:
    """Leaves out ever shorter runs, until every single item is needed."""
    length = len(items)
    while len(items) > 1:
        length, count, start = math.ceil(min(length, len(items)) / 2), len(items), 0
        while start < len(items):
            rest = items[:start] + items[start + length :]
            if rest and fails(rest):
                items = rest
            else:
                start += length
        if length == 1 and len(items) == count:
            break
    return items


def _recurrences(model: Model, pattern: list[int]) -> Iterator[list[int]]:
    """The runs of nodes that are like these, as in another layer: of the same kinds and as far apart."""
    kinds = [(node.op_type, node.attribute) for node in model.nodes]
    computing = [position for position in range(len(kinds)) if position not in model.folded]
    places = [computing.index(position) for position in pattern]
    for shift in range(-places[0], len(computing) - places[-1]):
        others = [computing[place + shift] for place in places]
        if all(kinds[other] == kinds[own] for other, own in zip(others, pattern, strict=True)):
            yield others


@dataclass
class _Trial:
    case: Written
    is_wrong: bool
    mishap: str = ""  # a wrong outcome that is no value, so that the case cannot hold it


class Judge:
    def __init__(self, nodes: Nodes, runtime: Runtime, account: Account) -> None:
        self._runtime = runtime
        self._nodes, self._account, self._model = nodes, account, nodes.model
        self._blamed: set[int] = set()
        self._fusions: set[str] = set()  # the signatures of those that have a case

    def _run(self, positions: list[int]) -> tuple[dict[str, Any], str]:
        """The results, or else the mishap."""
        results = self._nodes.results_of(positions)
        try:
            arrays = self._runtime.run(
                self._nodes.with_constants(positions), [tensor.name for tensor in results]
            )
        except Refused as error:
            return {}, f"It runs each of them alone, but not together: {error}"
        for tensor in results:
            if (shape := arrays[tensor.name].shape) != tensor.shape:
                return {}, f"They give {tensor.name} the shape {list(shape)}, expected {list(tensor.shape)}"
        return arrays, ""

    def _write(self, positions: list[int], title: str = "") -> _Trial:
        arrays, mishap = self._run(positions)
        case = self._nodes.write_joined(positions, arrays, title)
        return _Trial(case, bool(mishap) or self._nodes.folder.shows_finding(case), mishap)

    def _has_mishap(self, positions: list[int]) -> bool:
        return bool(self._nodes.results_of(positions) and self._run(positions)[1])

    def _has_wrong_values(self, positions: list[int]) -> bool:
        if not self._nodes.results_of(positions) or not (arrays := self._run(positions)[0]):
            return False
        is_wrong = self._nodes.folder.shows_finding(self._nodes.write_joined(positions, arrays))
        self._nodes.folder.take_back()
        return is_wrong

    def _report(self, positions: list[int], trial: _Trial) -> None:
        saved, whole = "", self._nodes.with_constants(positions)
        constants = [t.array for t in self._model.read_by(whole) if t.is_constant and t.array is not None]
        if sum(array.nbytes for array in constants) <= _MOST_SAVED_BYTES:
            outputs = [tensor.name for tensor in self._nodes.results_of(positions)]
            part = self._model.part(whole, outputs, lambda t: embedded(t) if t.is_constant else None)
            for value in part.graph.output:
                value.MergeFrom(onnx.ValueInfoProto(type=self._model.tensors[value.name].type))
            onnx.save(part, path := self._nodes.folder.new_file(trial.case.name, ".onnx"))
            saved = f" and the model {path}"
        nodes = f"{counted(len(positions), 'node')}: {self._nodes.describe(positions)}"
        say(f"{self._model.path}: ONNX Runtime is wrong for {nodes}. See the case {trial.case.name}{saved}")
        if trial.mishap:
            say(trial.mishap)
        self._account.has_lost_finding |= bool(trial.mishap)

    def _judge(self, positions: list[int], title: str = "") -> _Trial:
        """Nodes that were blamed are left out of the search, so that it finds any others."""
        trial = self._write(positions, title)
        fails = self._has_mishap if trial.mishap else self._has_wrong_values
        for _ in range(_MOST_SEARCHES if trial.is_wrong else 0):
            suspects = self._unblamed(positions)
            if suspects != positions and not fails(suspects):
                break
            least = fewest(suspects, fails)
            self._report(least, trial if least == positions and not title else self._write(least))
            self._blamed.update(least, *_recurrences(self._model, least))
        return trial

    def _unblamed(self, positions: list[int]) -> list[int]:
        return [position for position in positions if position not in self._blamed]

    def _judge_with_fusions(self, positions: list[int], title: str) -> _Trial:
        """Each distinct fusion has a case too. Its bound is tight, and no later node hides it."""
        outputs = [tensor.name for tensor in self._nodes.results_of(positions)]
        try:
            groups = self._runtime.fusions(self._nodes.with_constants(positions), outputs)
        except Refused:  # it refuses the whole too, which is then narrowed
            groups = []
        for group in groups:
            signature = self._nodes.signature_of(group)
            if group != positions and self._nodes.results_of(group) and signature not in self._fusions:
                self._fusions.add(signature)
                self._judge(group)
        return self._judge(positions, title)

    def judge_model(self, positions: list[int]) -> None:
        """If the runtime refuses the model, what is left without the nodes to blame is judged too."""
        trial = self._judge_with_fusions(positions, "model")
        if trial.mishap and self._nodes.results_of(rest := self._unblamed(positions)):
            self._judge_with_fusions(rest, "rest")
