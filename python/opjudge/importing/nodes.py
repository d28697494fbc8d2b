"""Writes a case for each distinct node of a model, and for any set of the nodes that are expressed."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from opjudge.importing import cases
from opjudge.importing.account import Account
from opjudge.importing.cases import Value
from opjudge.importing.folder import CaseFolder, Source, Written
from opjudge.importing.folding import allow_for_folding
from opjudge.importing.model import Model, kind_of
from opjudge.importing.node import Step, Term, node_at
from opjudge.importing.rows import ROWS
from opjudge.importing.tensors import Array, Inexpressible, Tensor, require

_PRINTED_DECIMALS = 4
_MOST_KINDS_IN_A_NAME = 10
_LONGEST_OP = 50


def _looks_printed(array: Array) -> bool:
    """Whether its values were rounded to a few decimals, as those of some of ONNX's tests are."""
    wide = array.astype(np.float64)
    with np.errstate(over="ignore"):
        short, shorter = (wide.round(_PRINTED_DECIMALS - less).astype(array.dtype) for less in (0, 1))
    return np.array_equal(short, array, equal_nan=True) and not np.array_equal(shorter, array, equal_nan=True)


def _steps_of(model: Model, position: int) -> list[Step]:
    node = node_at(model, position)
    terms = ROWS[kind_of(model.nodes[position])](node)
    node.give([terms] if isinstance(terms, Term) else list(terms))
    return node.steps


@contextmanager
def _blaming_the_node() -> Iterator[None]:
    """For what a row cannot compute from its attributes and shapes."""
    try:
        yield
    except (ArithmeticError, LookupError, StopIteration, TypeError, ValueError) as error:
        raise Inexpressible(f"the node is malformed ({type(error).__name__}: {error})") from None


class Nodes:
    def __init__(self, model: Model, source: Source, folder: CaseFolder) -> None:
        self.model, self.folder = model, folder
        self._source = source
        self._steps: dict[int, list[Step]] = {}
        self._refusals: dict[str, str] = {}  # by signature; empty where there is a case

    def write_each(self, account: Account) -> None:
        for position, proto in enumerate(self.model.nodes):
            kind, place = kind_of(proto), f"{self.model.origin}:{proto.name}".removesuffix(":")
            if position in self.model.folded:
                account.constants += 1
            elif kind not in ROWS:
                account.unknown[kind] += 1
            else:
                try:
                    with _blaming_the_node():
                        self._write_one(position, f"{kind} in {place}")
                    account.computing += 1
                except Inexpressible as error:
                    self._steps.pop(position, None)
                    account.leave_out(kind, str(error), place)

    def _write_one(self, position: int, note: str) -> None:
        require(position not in self.model.invalid, self.model.invalid.get(position, ""))
        self._steps[position] = _steps_of(self.model, position)
        results = self._computed([position], self.model.written_by([position]))
        steps = cases.needed_steps(self._steps[position], results)
        require(steps, "it gives only outputs that are not judged")
        if (signature := cases.signature(steps, results)) not in self._refusals:
            observed = self._observed(steps, {t.name: t.value for t in results if t.is_recorded})
            kind = self.model.nodes[position].op_type
            case = cases.as_one_call(steps, observed) or cases.as_definition(
                kind, steps, results, observed, fills=False
            )
            try:
                self.folder.write(self._source, case.op, note, case)
                self._refusals[signature] = ""
            except Inexpressible as error:
                self._refusals[signature] = str(error)
        require(not self._refusals[signature], self._refusals[signature])

    def _computed(self, positions: Sequence[int], names: Sequence[str]) -> list[Tensor]:
        computed = {
            t for position in positions for step in self._steps[position] for t in step.results.values()
        }
        return [self.model.tensors[name] for name in names if self.model.tensors[name] in computed]

    def _observed(self, steps: Sequence[Step], arrays: dict[str, Any]) -> dict[Tensor, Value]:
        if not self._source.observer or not all(tensor.is_recorded for tensor in cases.inputs_of(steps)):
            return {}
        observed = {}
        for name, array in arrays.items():
            tensor = self.model.tensors[name]
            observed[tensor] = value = Value(tensor.dtype, array.shape, array)
            if (
                self._source.observer == "expected"
                and value.dtype in ("f32", "f64")
                and _looks_printed(array)
            ):
                observed[tensor] = replace(value, resolution=10.0**-_PRINTED_DECIMALS)
        return observed

    def joinable(self) -> list[int]:
        """The expressed nodes, less any with an output that another node reads and no step computes."""

        def is_complete(position: int) -> bool:
            read = [name for name in self.model.written_by([position]) if self.model.readers[name]]
            return len(self._computed([position], read)) == len(read)

        return [position for position in self._steps if is_complete(position)]

    def results_of(self, positions: Sequence[int]) -> list[Tensor]:
        return self._computed(positions, self.model.results_of(positions))

    def with_constants(self, positions: Sequence[int]) -> list[int]:
        """With the nodes that compute their constants. A runtime fuses by how a weight came about too."""
        taken, unseen = set(positions), list(positions)
        while unseen:
            writers = {self._constant_writers.get(name) for name in self.model.nodes[unseen.pop()].input}
            unseen += (found := [writer for writer in writers - taken if writer is not None])
            taken.update(found)
        return sorted(taken)

    @cached_property
    def _constant_writers(self) -> dict[str, int]:
        written = ((name, p) for p in self.joinable() for name in self.model.written_by([p]))
        return {name: position for name, position in written if self.model.tensors[name].is_constant}

    def _joined(self, positions: Sequence[int]) -> list[Step]:
        steps = [step for position in self.with_constants(positions) for step in self._steps[position]]
        return cases.needed_steps(steps, self.results_of(positions))

    def signature_of(self, positions: Sequence[int]) -> str:
        return cases.signature(self._joined(positions), self.results_of(positions))

    def describe(self, positions: Sequence[int]) -> str:
        shown = [
            f'{self.model.nodes[p].op_type} "{self.model.label(p)}"'
            for p in positions[:_MOST_KINDS_IN_A_NAME]
        ]
        return ", ".join(shown) + (
            f" and {len(positions) - len(shown)} more" if positions[len(shown) :] else ""
        )

    def write_joined(self, positions: Sequence[int], arrays: dict[str, Any], title: str = "") -> Written:
        """One defined operator. `arrays` are the results that were observed."""
        kinds = [self.model.nodes[position].op_type for position in positions[:_MOST_KINDS_IN_A_NAME]]
        title = title or "+".join(kinds) + (
            f"+{len(positions) - len(kinds)}" if positions[len(kinds) :] else ""
        )
        steps, results = self._joined(positions), self.results_of(positions)
        if observed := self._observed(steps, arrays):
            steps = allow_for_folding(steps)
        case = cases.as_definition(
            title.replace("+", "_")[:_LONGEST_OP], steps, results, observed, fills=True
        )
        return self.folder.write(
            self._source, title, f"{self.describe(positions)} in {self.model.origin}", case
        )
