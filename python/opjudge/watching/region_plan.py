"""The graph that torch.compile has captured, traced into one defined operator."""

from __future__ import annotations

import re
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from opjudge.errors import require
from opjudge.tracing import graph
from opjudge.tracing.contents import NAMES
from opjudge.tracing.graph import Value
from opjudge.tracing.tracer import Tracer
from opjudge.watching.plan import Plan, Source, zeros
from opjudge.watching.planner import check_tensors, constant_of, reason_of

OWN_THREADS = "opjudge"  # how their names begin, so that they are not watched


@dataclass
class RegionPlan:
    forward: Plan
    names: list[str]  # of the arguments that are tensors
    differentiable: dict[int, str]  # by position, the results that have an upstream gradient
    reached: list[int]  # the positions of the tensors that a gradient reaches
    is_reusable: bool  # it holds for other values too

    def backward(self, tensors: int, upstream: dict[int, Tensor], gradients: list[int]) -> Plan:
        """Its tensors are the forward call's and then `upstream`, and its results are those `gradients`."""
        plan = self.forward
        inputs: dict[str, Any] = {
            name: Source(s.position + len(upstream)) if isinstance(s, Source) and s.position >= tensors else s
            for name, s in plan.inputs.items()
        }
        for position, name in self.differentiable.items():
            shape, dtype = plan.expected[name]
            inputs[f"grad.{name}"] = {"shape": shape, "dtype": dtype, "fill": {"const": 0}}
            if position in upstream:
                inputs[f"grad.{name}"] = Source(tensors + list(upstream).index(position))
        names, declared = [self.names[i] for i in gradients], plan.case["operators"][0]["inputs"]
        return replace(
            plan,
            case=plan.case | {"grads": names},
            inputs=inputs,
            observed={f"grad.{name}": Source(i) for i, name in enumerate(names)},
            expected={f"grad.{name}": (declared[name]["shape"], declared[name]["dtype"]) for name in names},
        )


def _short(placeholder: str) -> str:
    """From Dynamo's `l_self_modules_fc_parameters_weight_`."""
    words = re.sub(
        r"^l_(self_)?|(^|(?<=_))_?(modules|parameters|buffers)_", "", placeholder, flags=re.IGNORECASE
    )
    return words.strip("_")[-100:] or "x"


def _trace(name: str, module: torch.fx.GraphModule, args: Sequence[Any]) -> RegionPlan:
    tracer, copies, arguments, tensors = Tracer(), list(args), dict[str, Value](), []
    for i, node in enumerate(module.graph.find_nodes(op="placeholder")):
        if isinstance(args[i], Tensor):
            tracked = args[i].requires_grad and torch.is_grad_enabled()
            copy = args[i].detach().clone().requires_grad_(tracked)
            copies[i] = copy.clone() if tracked and not args[i].is_leaf else copy
            value = Value(tuple(copy.shape), NAMES[copy.dtype], differentiable=tracked)
            arguments[graph.unique(_short(node.name), {*arguments, "grad", "arithmetic"})] = value
            tracer.contents.bind(copies[i], value)
            tensors.append(copies[i])
    with tracer.following():
        returned = module.forward(*copies)
    names, values = list(arguments), list(arguments.values())
    outcomes = {i: t for i, t in enumerate(returned) if isinstance(t, Tensor) and t.numel()}
    outcomes |= {i - len(tensors): t for i, t in enumerate(tensors) if tracer.contents.changed(t, values[i])}
    require(outcomes, "it computes nothing")
    titles = {at: graph.unique(f"new_{names[at]}" if at < 0 else f"y{at or ''}", names) for at in outcomes}
    results = {titles[at]: tracer.result(tensor) for at, tensor in outcomes.items()}
    definition = graph.define(arguments, results)
    constants = [constant_of(value) for key, value in definition.inputs.items() if key not in arguments]
    operator = {
        "name": name,
        "inputs": {key: {"shape": v.shape, "dtype": v.dtype} for key, v in definition.inputs.items()},
        "steps": definition.steps,
        "results": list(results),
        "updates": {names[at]: title for at, title in titles.items() if at < 0},
    }
    used = set(graph.ancestry(results.values()))
    plan = Plan(
        {"op": name, "operators": [operator], "grads": []},
        {
            key: Source(i) if value in used else zeros(tensors[i])
            for i, (key, value) in enumerate(definition.inputs.items())
        },
        {title: Source(at) for at, title in titles.items()},
        {title: (value.shape, value.dtype) for title, value in results.items()},
        {(value.step.op, value.dtype) for value in used if value.step},
        constants=constants,
    )
    reached = graph.reached_by_gradients(results.values())
    return RegionPlan(
        plan,
        names,
        {at: title for at, title in titles.items() if "f" in results[title].dtype},
        [i for i, value in enumerate(values) if value in reached],
        not any(value.pinned for value in values),
    )


def _check_graph(module: torch.fx.GraphModule) -> None:
    """Tracing runs it again, and these may do more than compute."""
    for node in module.graph.nodes:
        target = node.target
        namespace = getattr(target, "_qualified_op_name", "").partition("::")[0]
        is_operator = isinstance(target, torch._ops.OperatorBase | torch._ops.OpOverloadPacket)
        own = is_operator and (namespace or getattr(target, "namespace", "")) not in ("aten", "prims")
        require(not own and node.op != "call_module", f"it calls {target}")


def _in_own_thread(work: Callable[[], RegionPlan], device: torch.device) -> RegionPlan | str:
    """A graph switches autocast and gradients on and off, which a refusal half-way would leave so."""
    outcome: list[RegionPlan | str] = []
    has_grad, kinds = torch.is_grad_enabled(), {"cpu", device.type}
    autocast = {k: torch.get_autocast_dtype(k) for k in kinds if torch.is_autocast_enabled(k)}

    def run() -> None:
        torch.set_grad_enabled(has_grad)
        torch.set_autocast_cache_enabled(False)
        for kind, dtype in autocast.items():
            torch.set_autocast_enabled(kind, True)
            torch.set_autocast_dtype(kind, dtype)
        try:
            is_cpu = device.type == "cpu"
            with torch.random.fork_rng(
                [] if is_cpu else [device], device_type="cuda" if is_cpu else device.type
            ):
                outcome.append(work())
        except Exception as error:
            outcome.append(reason_of(error))

    thread = threading.Thread(target=run, name=OWN_THREADS)
    _synchronize(device)
    thread.start()
    thread.join()
    _synchronize(device)
    return outcome[0]


def _synchronize(device: torch.device) -> None:
    if device.type != "cpu":
        torch.get_device_module(device).synchronize(device)


def plan_region(
    name: str, module: torch.fx.GraphModule, args: Sequence[Any], device: torch.device
) -> RegionPlan | str:
    """Or why there is none. The graph runs uncompiled, on copies, and leaves the random numbers alone."""

    def work() -> RegionPlan:
        check_tensors([a for a in args if isinstance(a, Tensor)])
        _check_graph(module)
        return _trace(name, module, args)

    return _in_own_thread(work, device)
