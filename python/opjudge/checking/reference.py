"""Traces a reference on copies of its arguments, and writes the call as a case."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable, Collection
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from opjudge.checking.arguments import Arguments, plain_name, results_in
from opjudge.errors import Untraceable
from opjudge.tracing import graph
from opjudge.tracing.graph import Value
from opjudge.tracing.ledger import NAMES
from opjudge.tracing.tracer import Tracer


@dataclass
class Promise:
    """What the kernel must give back."""

    returns: list[tuple[str, Any]] = field(
        default_factory=list
    )  # a result's name and dtype, or a plain value
    updates: dict[str, str] = field(default_factory=dict)  # by input, the result that is written over it
    differentiable: list[str] = field(default_factory=list)  # results
    unreached: list[str] = field(default_factory=list)  # inputs that require a gradient and get none


@dataclass
class Case:
    text: str
    tensors: list[Tensor]
    fixed: list[str]


class Trace:
    def __init__(self, reference: Callable[..., Any], arguments: Arguments, *, backward: bool) -> None:
        self._arguments, self._tracer = arguments, Tracer()
        self.promise = Promise()
        self.inputs: dict[str, Value] = {}
        self.results: dict[str, Value] = {}
        copies = {name: self._copy(name, tensor, backward) for name, tensor in arguments.given.items()}
        compiler = (
            torch.compiler.set_stance("force_eager") if "torch._dynamo" in sys.modules else nullcontext()
        )
        with arguments.filled(copies) as call, compiler:
            with self._tracer.following():
                returned = reference(*call.args, **call.kwargs)
            for name, leaf in results_in(returned):
                is_tensor = isinstance(leaf, Tensor)
                name = self._add_result(name, leaf) if is_tensor else name
                self.promise.returns.append((name, leaf.dtype if is_tensor else _plain(name, leaf)))
            for name, value in self.inputs.items():
                tensor = call.afterwards(name, 0)
                if self._tracer.ledger.changed(tensor, value):
                    self.promise.updates[name] = self._add_result(f"new_{name}", tensor)
        if not self.results:
            raise Untraceable(
                "the reference returns no tensor and changes no argument, so there is nothing to judge"
            )
        self.promise.differentiable = [name for name, value in self.results.items() if value.differentiable]
        reached = graph.reached_by_gradients(self.results.values())
        self.promise.unreached = [
            n for n, value in self.inputs.items() if value.differentiable and value not in reached
        ]

    def _copy(self, name: str, tensor: Tensor, backward: bool) -> Tensor:
        tracked = backward and tensor.requires_grad
        copy = tensor.detach().clone().requires_grad_(tracked)
        copy = copy.clone() if tracked and not tensor.is_leaf else copy
        self.inputs[name] = Value(tuple(copy.shape), NAMES[copy.dtype], differentiable=tracked)
        self._tracer.ledger.bind(copy, self.inputs[name])
        return copy

    def _add_result(self, name: str, tensor: Tensor) -> str:
        name = graph.unique(name, {*self.inputs, *self.results, "grad"})
        self.results[name] = self._tracer.result(tensor)
        return name

    @property
    def ops(self) -> set[tuple[str, str]]:
        """The operators that the results depend on, each with its dtype."""
        return {(value.step.op, value.dtype) for value in graph.ancestry(self.results.values()) if value.step}

    def case(self, name: str, unshared: Collection[str] | None, unjudged: Collection[str]) -> Case:
        """`unshared` is from Arguments.share_with. The updates of `unjudged` inputs are left out."""
        arguments, lone = self._arguments, unshared or ()
        dropped = {result for key, result in self.promise.updates.items() if key in lone or key in unjudged}
        results = {key: value for key, value in self.results.items() if key not in dropped}
        definition = graph.define(self.inputs, results)
        operator = {
            "name": plain_name(name),
            "inputs": {key: {"shape": v.shape, "dtype": v.dtype} for key, v in definition.inputs.items()},
            "steps": definition.steps,
            "results": list(results),
            "updates": {key: result for key, result in self.promise.updates.items() if result not in dropped},
        }
        tensors = [arguments.given.get(key, value.constant) for key, value in definition.inputs.items()]
        case = {
            "name": plain_name(name),
            "op": plain_name(name),
            "inputs": {
                key: _given(i, t) for i, (key, t) in enumerate(zip(definition.inputs, tensors, strict=True))
            },
            "grads": [
                key
                for key, value in self.inputs.items()
                if value.differentiable and key not in self.promise.unreached and key not in lone
            ],
        }
        # A kernel that keeps its weights in another form would not see new ones.
        held = [
            key
            for key, (state, *_) in arguments.state.items()
            if unshared is not None or not isinstance(state.tensor, torch.nn.Parameter)
        ]
        fixed = [
            k
            for k, v in definition.inputs.items()
            if k in held or k not in self.inputs or v.pinned or not v.floating
        ]
        return Case(json.dumps({"version": 1, "operators": [operator], "cases": [case]}), tensors, fixed)


def _given(number: int, tensor: Tensor) -> dict[str, Any]:
    """A copy from a device closes the gaps between a tensor's elements."""
    return {"given": number} | (
        {} if tensor.is_cpu or tensor.is_contiguous() else {"strides": tensor.stride()}
    )


def _plain(name: str, leaf: Any) -> Any:
    if not (leaf is None or isinstance(leaf, int | str)):
        raise Untraceable(f"the reference's result {name} is a {type(leaf).__name__}, expected a tensor")
    return leaf
