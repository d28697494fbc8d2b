"""The backend torch:compile: each call goes through torch.compile, and a defined operator as a whole."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
import torch._dynamo.config
import torch._functorch.config

from opjudge import abi
from opjudge.adapter import Support
from opjudge.call import Call
from opjudge.eager import as_sequence
from opjudge.frameworks import torch_adapter

_MOST_LAYOUTS = 256  # of one call; past its limit, PyTorch would run the function uncompiled


def _signature(call: Call) -> str:
    shapes = [t and (t.dtype, t.shape) for t in call.inputs.values()]
    steps = [(_signature(step.call), step.arguments) for step in call.steps]
    return repr([call.op, call.attrs, shapes, [t.dtype for t in call.outputs.values()], steps])


class FrameworkAdapter(torch_adapter.FrameworkAdapter):
    flags = abi.WHOLE_GRAPH

    def __init__(self, device: str) -> None:
        super().__init__(device)
        self._latest: tuple[str, Callable[..., Any]] | None = None

    def start(self) -> dict[str, str]:
        torch._dynamo.config.recompile_limit = _MOST_LAYOUTS
        torch._functorch.config.donated_buffer = False  # backward runs more than once
        return super().start()

    def supports(self, call: Call) -> Support:
        """The compiler may add with atomics wherever it indexes."""
        of_step = super().supports
        supports = [of_step(c) for c in [step.call for step in call.steps] or [call]]
        declared = {name for support in supports for name in support.arithmetic}
        return Support(declared - torch_adapter.HALF_SUMS if len(supports) > 1 else declared, atomics=True)

    def _composed(self, call: Call) -> Callable[..., Any]:
        of_step = super().function
        steps = [
            (of_step(step.call), list(step.call.inputs), list(step.call.output_names), step)
            for step in call.steps
        ]
        inputs, outputs, updates = list(call.inputs), list(call.outputs), call.updates

        def composed(*tensors: Any) -> list[Any]:
            values = dict(zip(inputs, tensors, strict=True))
            for function, names, results, step in steps:
                operands = [
                    values[step.arguments[name]] if name in step.arguments else None for name in names
                ]
                for name, result in zip(results, as_sequence(function(*operands)), strict=False):
                    if name in step.results:
                        values[step.results[name]] = result
            returned = [values[name].clone() for name in outputs]  # a result may be a view of an input
            for result, name in updates.items():
                values[name].copy_(returned[outputs.index(result)])
            return returned

        return composed

    def function(self, call: Call) -> Callable[..., Any]:
        if not self._latest or self._latest[0] != _signature(call):
            plain = self._composed(call) if call.steps else super().function(call)
            torch.compiler.reset()
            self._latest = (_signature(call), torch.compile(plain, dynamic=False))
        return self._latest[1]
