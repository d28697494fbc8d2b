"""Finds the case that says what one ATen call does.

It works on tensors without data, so no kernel runs twice, and a plan serves every call of its signature.
"""

from __future__ import annotations

import logging
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch._subclasses.fake_tensor import (
    DataDependentOutputException,
    DynamicOutputShapeException,
    FakeTensor,
    FakeTensorMode,
)
from torch.utils._python_dispatch import _disable_current_modes

from opjudge.eager import as_sequence
from opjudge.errors import Inexpressible, Untraceable, require
from opjudge.frameworks.torch_aten import attributes_of, input_names
from opjudge.libraries.torch_library import DTYPES
from opjudge.tracing import graph
from opjudge.tracing.contents import NAMES
from opjudge.tracing.graph import Step, Value
from opjudge.tracing.tracer import Tracer
from opjudge.watching import unfolding
from opjudge.watching.calls import Call
from opjudge.watching.gradients import GRADIENTS, Gradient
from opjudge.watching.plan import Plan, Source, zeros

_MOST_PLANS = 8192
# With the pointwise operators, those whose steps hold for any sizes.
_ANY_SIZE = (
    "_foreach_",
    "_fused_ada",
    "_fused_sgd",
    "_softmax_backward_data",
    "_log_softmax_backward_data",
    "copy_",
    "_to_copy",
)


def reason_of(error: Exception) -> str:
    """Without the words that a reference's author needs."""
    text = str(error).partition("\n")[0]
    if isinstance(error, DynamicOutputShapeException | DataDependentOutputException):
        return "opjudge has no such operator"
    if not isinstance(error, Inexpressible | Untraceable):
        return f"taking it apart raised {type(error).__name__}: {text}"
    if "cannot express" in text:
        return text.partition("cannot express")[2].lstrip(": ") or "opjudge has no such operator"
    return text.partition("the reference ")[2] or text


def check_tensors(tensors: list[Tensor]) -> None:
    for tensor in tensors:
        require(tensor.layout == torch.strided and not tensor.is_nested, "a tensor is sparse or nested")
        require(tensor.dtype in NAMES, f"a tensor is {tensor.dtype}")
        require(
            not (tensor.is_neg() or tensor._is_zerotensor()), "a tensor's memory does not hold its values"
        )


def constant_of(value: Value) -> Tensor:
    held = value.constant.constant if isinstance(value.constant, FakeTensor) else value.constant
    require(held is not None, "opjudge has no such operator")
    return held


@contextmanager
def _quiet() -> Iterator[None]:
    """PyTorch logs a call that it refuses on tensors without data."""
    log = logging.getLogger(FakeTensor.__module__)
    before, log.disabled = log.disabled, True
    try:
        yield
    finally:
        log.disabled = before


class _Tracer(Tracer):
    def __torch_dispatch__(self, op: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None) -> Any:
        if op.namespace == "prim":  # a tensor without data is asked for its device in this way
            return op(*args)
        return super().__torch_dispatch__(op, types, args, kwargs)


class Planner:
    def __init__(self, *, prefers_primitives: bool) -> None:
        """Any backend runs a primitive. A defined operator is PyTorch's very call, in place or not."""
        self._prefers_primitives = prefers_primitives
        self._plans: OrderedDict[Any, Plan | str] = OrderedDict()
        self._fakes = FakeTensorMode(allow_fallback_kernels=False, allow_non_fake_inputs=True)

    def plan(self, call: Call, eps: float | None = None) -> Plan | str:
        """Or why there is none. `eps` is that of a norm's forward call."""
        try:
            check_tensors(call.tensors)
        except Inexpressible as error:
            return str(error)
        return self._kept((call.signature, eps), lambda: self._shared(call) or self._attempt(call, eps))

    def _kept(self, key: Any, make: Callable[[], Plan | str]) -> Plan | str:
        key = (key, torch.get_default_dtype())
        if key not in self._plans:
            self._plans[key] = make()
            if len(self._plans) > _MOST_PLANS:
                self._plans.popitem(last=False)
        return self._plans[key]

    def _shared(self, call: Call) -> Plan | None:
        """An optimizer has new numbers in each step, so one plan serves all its parameters of one rank."""
        shapes = {tuple(t.shape) for t in call.tensors if t.ndim}
        if not call.is_on_lists or len(shapes) != 1 or not all(t.is_contiguous() for t in call.tensors):
            return None
        shape = shapes.pop()
        outline = call.replaced(lambda a: (a.dtype, a.ndim, a.is_cpu) if isinstance(a, Tensor) else a)
        key = (outline.signature, tuple(min(size, 2) for size in shape))
        plan = self._kept(key, lambda: self._attempt(call, None))
        if isinstance(plan, str) or not plan.holds_for_any_size:
            return None
        expected = {name: (shape if own else own, dtype) for name, (own, dtype) in plan.expected.items()}
        return replace(plan, expected=expected)

    def _attempt(self, call: Call, eps: float | None) -> Plan | str:
        device = torch.device("cpu" if call.device.type == "cpu" else "meta")

        def replacement(argument: Any) -> Any:
            if isinstance(argument, torch.device):
                return device
            return _stand_in(argument, device) if isinstance(argument, Tensor) else argument

        try:
            with _disable_current_modes(), _quiet(), self._fakes:
                copy = call.replaced(replacement)
                copy.kwargs.pop("pin_memory", None)
                row = GRADIENTS.get(call.op.overloadpacket.__name__) if call.op.namespace == "aten" else None
                named = {
                    k: v for k, v in copy.kwargs.items() if not isinstance(v, Tensor) or k == "attn_mask"
                }
                if gradient := row and row(*copy.args, **named, **({} if eps is None else {"eps": eps})):
                    return _of_gradient(gradient, copy.tensors)
                plan = self._traced(copy)
                if call.op is torch.ops.aten.convolution.default:
                    plan.arithmetic = unfolding.of_forward(*copy.args)
                return plan
        except Exception as error:  # PyTorch says so next if the call is invalid
            return reason_of(error)

    def _traced(self, call: Call) -> Plan:
        tracer, tensors = _Tracer(), call.tensors
        values = [Value(tuple(t.shape), NAMES[t.dtype]) for t in tensors]
        for tensor, value in zip(tensors, values, strict=True):
            tracer.contents.bind(tensor, value)
        with tracer:
            returned = as_sequence(call.op(*call.args, **call.kwargs))
        changed = [i for i, t in enumerate(tensors) if tracer.contents.changed(t, values[i])]
        fresh = [
            i
            for i, t in enumerate(returned)
            if isinstance(t, Tensor) and not any(t is tensors[j] for j in changed)
        ]
        outcomes = {i: returned[i] for i in fresh} | {i - len(tensors): tensors[i] for i in changed}
        require(outcomes, "opjudge has no such operator")
        check_tensors(list(outcomes.values())[:1])
        results = {position: tracer.result(t) for position, t in outcomes.items()}
        first = next(iter(results))
        # Such as the statistics that a norm keeps for backward, where an error in them shows.
        results = {i: v for i, v in results.items() if i == first or (_is_sound(v) and 0 not in v.shape)}
        require(results[first].constant is None, "opjudge has no such operator")
        plan = _primitive(values, results)
        is_the_call = not call.op._schema.is_mutable and plan and len(plan.reads) == len(plan.inputs) > 0
        if not (plan and (is_the_call or self._prefers_primitives)):
            plan = _defined(call, values, results)
        has_no_shape = not plan.constants and all(
            isinstance(s, Source) or "shape" not in s for s in plan.inputs.values()
        )
        plan.holds_for_any_size = has_no_shape and _holds_for_any_size(call, results)
        return plan


def _stand_in(tensor: Tensor, device: torch.device) -> Tensor:
    """Without gaps, and with its axes in the same order in memory."""
    order = sorted(range(tensor.ndim), key=lambda axis: -tensor.stride(axis) or -(2**62))
    return torch.empty_permuted(tensor.shape, order, dtype=tensor.dtype, device=device)


def _is_sound(value: Value) -> bool:
    return value.constant is None and not any(v.step and v.step.failure for v in graph.ancestry([value]))


def _expected(values: dict[str, Value]) -> dict[str, tuple[tuple[int, ...], str]]:
    return {name: (value.shape, value.dtype) for name, value in values.items()}


def _operand(given: Value | float, arguments: list[Value], dtype: str) -> Source | dict[str, Any] | None:
    if not isinstance(given, Value):
        with _disable_current_modes():
            is_held = dtype in ("f32", "f64") or torch.tensor(given, dtype=DTYPES[dtype]).item() == given
        return {"data": given, "dtype": dtype} if is_held else None
    source = graph.operand_of("permute", given) or given
    if source not in arguments:
        return None
    return Source(arguments.index(source), given.step.attrs["dims"] if given.step else None)


def _primitive(arguments: list[Value], results: dict[int, Value]) -> Plan | None:
    """Where one step on the call's own tensors gives all its results."""
    first = next(iter(results.values()))
    step: Step | None = first.step
    if not step or step.failure or any(value.step is not step for value in results.values()):
        return None
    dtype = next((value.dtype for value in [*step.operands, first] if value.floating), first.dtype)
    operands = {name: _operand(given, arguments, dtype) for name, given in step.inputs.items()}
    inputs: dict[str, Any] = {name: operand for name, operand in operands.items() if operand is not None}
    if len(inputs) < len(operands):
        return None
    return Plan(
        {"op": step.op, "attrs": step.attrs, "grads": []},
        inputs,
        {value.result: Source(position) for position, value in results.items()},
        _expected({value.result: value for value in results.values()}),
        {(step.op, dtype)},
    )


def _attributes(results: dict[int, Value]) -> set[str]:
    return {name for value in graph.ancestry(results.values()) if value.step for name in value.step.attrs}


def _holds_for_any_size(call: Call, results: dict[int, Value]) -> bool:
    is_such = torch.Tag.pointwise in call.op.tags or call.op.__name__.startswith(_ANY_SIZE)
    return is_such and not {"shape", "start"} & _attributes(results)


def _named(shape: tuple[int, ...]) -> list[int | str]:
    """By their distance from the last axis, as in broadcasting, so that `shrink` can vary them."""
    return [f"N{len(shape) - axis}" if size > 1 else size for axis, size in enumerate(shape)]


def _defined(call: Call, values: list[Value], results: dict[int, Value]) -> Plan:
    """With PyTorch's names for the operator and its arguments, so the torch backends make this very call."""
    names = input_names(call.named)
    outs = {name for name in names if _is_out(call.op, name)}
    titles = {
        position: f"new_{names[position]}" if position < 0 else f"y{position or ''}" for position in results
    }
    named = {titles[position]: value for position, value in results.items()}
    arguments = {name: value for name, value in zip(names, values, strict=True) if name not in outs}
    definition = graph.define(arguments, named)
    used = set(graph.ancestry(results.values()))
    inputs: dict[str, Any] = {}
    constants: list[Tensor] = []
    for name, value in definition.inputs.items():
        if name not in arguments:
            inputs[name] = Source(len(values) + len(constants))
            constants.append(constant_of(value))
        else:
            position = names.index(name)
            inputs[name] = Source(position) if value in used else zeros(call.tensors[position])
    any_size = _holds_for_any_size(call, results)
    operator = {
        "name": str(call.op),
        "inputs": {
            name: {"shape": _named(value.shape) if any_size else value.shape, "dtype": value.dtype}
            for name, value in definition.inputs.items()
        },
        "attrs": attributes_of(call.named),
        "steps": definition.steps,
        "results": list(named),
        "updates": {names[at]: title for at, title in titles.items() if at < 0 and names[at] not in outs},
    }
    return Plan(
        {"op": operator["name"], "operators": [operator], "grads": []},
        inputs,
        {title: Source(position) for position, title in titles.items()},
        _expected(named),
        {(value.step.op, value.dtype) for value in used if value.step},
        constants=constants,
    )


def _is_out(op: Any, name: str) -> bool:
    return any(argument.is_out and argument.name == name for argument in op._schema.arguments)


def _of_gradient(gradient: Gradient, tensors: list[Tensor]) -> Plan:
    def source(tensor: Tensor) -> Any:
        return next((Source(i) for i, t in enumerate(tensors) if t is tensor), None)

    use = gradient.use
    given = {name: t for name, t in use.inputs.items() if t is not None} | {"grad.y": gradient.upstream}
    wanted = {name: i for i, name in enumerate(gradient.of) if name in given}
    require(wanted, "it gives no gradient")
    described = {f"grad.{name}": given[name] for name in wanted} | gradient.shown
    observed = {f"grad.{name}": Source(i) for name, i in wanted.items()}
    observed |= {name: Source(source(t).position - len(tensors)) for name, t in gradient.shown.items()}
    attrs = {name: value for name, value in use.attrs.items() if value is not None}
    return Plan(
        {"op": use.op, "attrs": attrs, "grads": list(wanted)},
        {name: source(t) or zeros(t) for name, t in given.items()},
        observed,
        {name: (tuple(t.shape), NAMES[t.dtype]) for name, t in described.items()},
        {(use.op, NAMES[gradient.upstream.dtype])},
        gradient.arithmetic,
        source(given["x"]).position if gradient.x_is_rectified else None,
    )
