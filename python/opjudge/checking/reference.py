"""Traces a reference on copies of its arguments."""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextlib import closing, nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from opjudge import abi
from opjudge.checking.arguments import Arguments, plain_name, results_in
from opjudge.checking.modules import Attributes, module_of
from opjudge.errors import Untraceable
from opjudge.tracing import graph
from opjudge.tracing.contents import NAMES
from opjudge.tracing.graph import Value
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


def _name(reference: Any) -> str:
    function = getattr(reference, "func", reference)
    module = module_of(function)
    return plain_name(getattr(function, "__name__", "reference") if module is None else type(module).__name__)


class Trace:
    def __init__(self, reference: Callable[..., Any], arguments: Arguments, *, backward: bool) -> None:
        self.name, self.arguments, self._tracer = _name(reference), arguments, Tracer()
        self.promise = Promise()
        self.inputs: dict[str, Value] = {}
        self.results: dict[str, Value] = {}
        copies = {name: self._copy(name, tensor, backward) for name, tensor in arguments.given.items()}
        compiler = (
            torch.compiler.set_stance("force_eager") if "torch._dynamo" in sys.modules else nullcontext()
        )
        with closing(Attributes(reference)), arguments.filled(copies) as call, compiler:
            with self._tracer.following():
                returned = reference(*call.args, **call.kwargs)
            for name, leaf in results_in(returned):
                is_tensor = isinstance(leaf, Tensor)
                name = self._add_result(name, leaf) if is_tensor else name
                self.promise.returns.append((name, leaf.dtype if is_tensor else _plain(name, leaf)))
            for name, value in self.inputs.items():
                tensor = call.afterwards(name, 0)
                if self._tracer.contents.changed(tensor, value):
                    self.promise.updates[name] = self._add_result(f"new_{name}", tensor)
        if not self.results:
            raise Untraceable(
                "the reference returns no tensor and changes no argument, so there is nothing to judge"
            )
        ends = {
            name: value for name, value in self.results.items() if value.floating and value.differentiable
        }
        self.promise.differentiable, reached = list(ends), graph.reached_by_gradients(ends.values())
        for step in (
            value.step for value in reached if not value.floating and value.step and value.step.line
        ):
            raise Untraceable(
                f"{step.line}: a gradient would be rounded to fp8; detach it, or pass backward=False"
            )
        self.promise.unreached = [
            n for n, value in self.inputs.items() if value.differentiable and value not in reached
        ]

    def _copy(self, name: str, tensor: Tensor, backward: bool) -> Tensor:
        tracked = backward and tensor.requires_grad and NAMES[tensor.dtype] in abi.FLOATING
        copy = tensor.detach().clone().requires_grad_(tracked)
        copy = copy.clone() if tracked and not tensor.is_leaf else copy
        self.inputs[name] = Value(tuple(copy.shape), NAMES[copy.dtype], differentiable=tracked)
        self._tracer.contents.bind(copy, self.inputs[name])
        if tensor.is_leaf and tensor.grad is not None and name not in self.arguments.grads:
            self._tracer.without_their_grad += [copy, *(s.tensor for s in self.arguments.state.get(name, ()))]
        return copy

    def _add_result(self, name: str, tensor: Tensor) -> str:
        name = graph.unique(name, {*self.inputs, *self.results, "grad"})
        self.results[name] = self._tracer.result(tensor)
        return name

    @cached_property
    def ops(self) -> set[tuple[str, str]]:
        """The operators that the reference calls on the way to its results, each with its dtype."""
        values = graph.ancestry(self.results.values())
        return {(value.step.op, value.dtype) for value in values if value.step and value.step.line}


def _plain(name: str, leaf: Any) -> Any:
    if not (leaf is None or isinstance(leaf, int | str)):
        raise Untraceable(f"the reference's result {name} is a {type(leaf).__name__}, expected a tensor")
    return leaf
