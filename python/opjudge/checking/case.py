"""A trace and its tensors, as a question for libopjudge."""

from __future__ import annotations

import json
import re
from collections.abc import Collection
from typing import Any

import torch
from torch import Tensor, nn

from opjudge.checking import resident
from opjudge.checking.libopjudge import Conclusion, Context, Question
from opjudge.checking.reference import Trace
from opjudge.errors import CheckError, Untraceable
from opjudge.options import Options
from opjudge.tracing import graph


def _given(number: int, tensor: Tensor, *, stays: bool) -> dict[str, Any]:
    if stays or tensor.is_cpu or tensor.is_contiguous():
        return {"given": number}
    return {"given": number, "strides": tensor.stride()}  # its copy on the host has no gaps


class Case:
    def __init__(self, trace: Trace, unshared: Collection[str] | None) -> None:
        """`unshared` is from Arguments.share_with."""
        self._trace, self._unshared, state = trace, unshared, trace.arguments.state
        # Batch norm's count of its calls enters no result, and a fused kernel seldom keeps it.
        self._counters = [name for name, (first, *_) in state.items() if first.key == "num_batches_tracked"]
        unjudged, updates = {*self._counters, *(unshared or ())}, trace.promise.updates
        self._updates = {name: result for name, result in updates.items() if name not in unjudged}
        dropped = set(updates.values()) - set(self._updates.values())
        self._results = {name: value for name, value in trace.results.items() if name not in dropped}
        self._definition = graph.define(trace.inputs, self._results)

    def _is_fixed(self, name: str, value: graph.Value) -> bool:
        if value.pinned or not value.floating or name not in self._trace.inputs:
            return True
        if "mask" in name.split("_"):  # one that hides nothing looks like a weight of ones
            return True
        if not (state := self._trace.arguments.state.get(name)):
            return False
        # A kernel that keeps its weights in another form would not see new ones.
        return self._unshared is not None or not isinstance(state[0].tensor, nn.Parameter)

    def _text(self, tensors: dict[str, Tensor], *, stay: bool) -> str:
        trace, inputs = self._trace, self._definition.inputs
        operator = {
            "name": trace.name,
            "inputs": {name: {"shape": value.shape, "dtype": value.dtype} for name, value in inputs.items()},
            "steps": self._definition.steps,
            "results": list(self._results),
            "updates": self._updates,
        }
        without = {*trace.promise.unreached, *(self._unshared or ())}
        case = {
            "name": trace.name,
            "op": trace.name,
            "inputs": {
                name: _given(i, tensor, stays=stay) for i, (name, tensor) in enumerate(tensors.items())
            },
            "grads": [name for name, value in inputs.items() if value.differentiable and name not in without],
        }
        return json.dumps({"version": 1, "operators": [operator], "cases": [case]})

    def ask(self, context: Context, fixed: list[str], scratch: list[str], options: Options) -> Conclusion:
        inputs, given = self._definition.inputs, self._trace.arguments.given
        tensors = {name: given.get(name, value.constant) for name, value in inputs.items()}
        stay = resident.stay(tensors.values())
        copies = [tensor.resolve_neg() if stay else tensor.resolve_neg().cpu() for tensor in tensors.values()]
        for device in {tensor.device for tensor in copies if tensor.is_cuda}:
            torch.cuda.current_stream(device).synchronize()
        question = Question(
            self._text(tensors, stay=stay),
            [resident.place_of(tensor) for tensor in copies],
            options.seed,
            options.probe_list,
            options.folder,
            fixed=[name for name, value in inputs.items() if name in fixed or self._is_fixed(name, value)],
            scratch=scratch + self._counters,
        )
        try:
            return context.check(question)
        except CheckError as error:
            if refused := re.search(r'step "(\w+)" \((\w+)\)[^ ]*(?: at \S+)?: (.*)', str(error)):
                name, op, reason = refused.groups()
                line = self._definition.lines.get(name)
                raise Untraceable(
                    f"{line}: the reference has a {op} that opjudge refuses: {reason}"
                ) from None
            raise CheckError(re.sub(r"^text:\d+:\d+: ", "", str(error))) from None
