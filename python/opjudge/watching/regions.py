"""A region of torch.compile runs compiled, and is judged as one call, forward and backward."""

from __future__ import annotations

import copy
import math
import re
from collections.abc import Callable, Sequence
from functools import cache, wraps
from typing import Any, Protocol

import torch
from torch import Tensor
from torch._dynamo.output_graph import OutputGraph
from torch.utils._python_dispatch import _get_current_dispatch_mode_stack

from opjudge.watching.calls import Call
from opjudge.watching.desk import Desk, own_work
from opjudge.watching.events import Called, LeftOut
from opjudge.watching.keepers import Judge, Task
from opjudge.watching.region_plan import RegionPlan, plan_region
from opjudge.watching.sites import Locator

_PATIENCE = 10  # timeouts: a region is many calls, and its first run tunes its kernels


class Watcher(Protocol):
    keeper: Judge
    locator: Locator
    outer_desk: Desk


def _watcher() -> Watcher | None:
    """Of this thread. There is none within a kernel."""
    return next((m for m in _get_current_dispatch_mode_stack() if getattr(m, "is_recording", False)), None)


class _Region:
    def __init__(self, name: str, graph: torch.fx.GraphModule) -> None:
        self._name = f"compiled.{re.sub(r'[^A-Za-z0-9_]', '_', name)[:80]}"
        self._graph = torch.fx.GraphModule(graph, copy.deepcopy(graph.graph))  # a compiler may change it
        self._plans: dict[Any, RegionPlan | str] = {}

    def _plan(self, call: Call) -> RegionPlan | str:
        key = (call.signature, tuple(t.requires_grad for t in call.tensors), torch.is_grad_enabled())
        if not (plan := self._plans.get(key)):
            plan = plan_region(self._name, self._graph, call.args, call.device)
            if isinstance(plan, str) or plan.is_reusable:
                self._plans[key] = plan
        return plan

    def run(self, compiled: Callable[..., Any], args: tuple[Any, ...]) -> Any:
        watcher, call = _watcher(), Call(None, args, {})
        if not watcher or not (located := watcher.locator.locate()):
            return compiled(*args)
        desk, settings = watcher.outer_desk, watcher.keeper.settings
        called = Called(self._name, located[0], call.device.type)
        if not (settings.takes_site(called.site) and settings.takes_op(self._name, "compiled")):
            return compiled(*args)
        plan = "it runs within another region" if desk.is_busy else self._plan(call)
        if isinstance(plan, str):
            desk.leave_out(LeftOut(called, plan))
            return compiled(*args)
        tasks = [Task(called, plan.forward, call.tensors, {})]
        backward = _Backward(watcher, called, plan, call) if plan.reached else None
        with desk.attending(called, tasks, _PATIENCE):
            returned = compiled(*args)
            desk.finish(tasks, lambda _: list(returned), call.device)
        if backward:
            backward.attach(returned)
        return returned


class _Backward:
    """Where the compiler has made one node of autograd for the region, that is one call too."""

    def __init__(self, watcher: Watcher, called: Called, plan: RegionPlan, call: Call) -> None:
        self._watcher, self._called, self._plan, self._device = watcher, called, plan, call.device
        tensors = call.tensors
        changed = {s.position + len(tensors) for s in plan.forward.observed.values() if s.position < 0}
        self._edges = [id(t) if t.is_leaf else (t.grad_fn, t.output_nr) for t in tensors]
        with own_work():
            self._tensors = [
                t.detach().clone() if i in changed else t.detach() for i, t in enumerate(tensors)
            ]
        self._versions = self._current_versions()
        self._results: dict[int, int] = {}  # by the node's output, the region's result
        self._inputs: dict[int, int] = {}  # by the region's tensor, the node's input
        self._tasks: list[Task] = []

    def _current_versions(self) -> list[int]:
        return [0 if t.is_inference() else t._version for t in self._tensors]

    def attach(self, returned: Sequence[Any]) -> None:
        tracked = {i: t for i, t in enumerate(returned) if isinstance(t, Tensor) and t.grad_fn}
        nodes = {t.grad_fn for t in tracked.values()}
        if not (whole := [node for node in nodes if node.name() == "CompiledFunctionBackward"]):
            return  # autograd makes ATen's calls, and each is judged
        if len(nodes) > 1 or len({t.output_nr for t in tracked.values()}) < len(tracked):
            self._leave_out("its gradients come from several nodes of autograd")
            return
        self._results = {t.output_nr: i for i, t in tracked.items()}
        edges = [id(n.variable) if hasattr(n, "variable") else (n, at) for n, at in whole[0].next_functions]
        self._inputs = {i: edges.index(self._edges[i]) for i in self._plan.reached if self._edges[i] in edges}
        self._watcher.locator.note_node(self._called.site, whole[0]._sequence_nr())
        whole[0].register_prehook(self._before)
        whole[0].register_hook(self._after)

    def _leave_out(self, reason: str) -> None:
        site = self._called.site._replace(phase="backward")
        self._watcher.outer_desk.leave_out(LeftOut(self._called._replace(site=site), reason))

    def _before(self, upstream: Sequence[Tensor | None]) -> None:
        self._tasks = []
        if _watcher() is not self._watcher or not self._inputs:
            return
        given = {at: g for at, g in enumerate(upstream) if g is not None}
        if self._current_versions() != self._versions or not given.keys() <= self._results.keys():
            self._leave_out("its inputs have changed since, or a gradient enters it half-way")
            return
        gradients = {self._results[at]: g for at, g in given.items()}
        plan = self._plan.backward(len(self._tensors), gradients, list(self._inputs))
        called = self._called._replace(site=self._called.site._replace(phase="backward"))
        self._tasks = [Task(called, plan, [*self._tensors, *gradients.values()], {})]
        self._watcher.outer_desk.begin(called, self._tasks, math.inf)  # its first run compiles it

    def _after(self, gradients: Sequence[Tensor | None], _upstream: Any) -> None:
        tasks, self._tasks = self._tasks, []
        if not tasks:
            return
        results = [gradients[at] for at in self._inputs.values()]
        plan = tasks[0].plan
        plan.observed = {name: s for name, s in plan.observed.items() if results[s.position] is not None}
        self._watcher.outer_desk.finish(tasks, lambda _: results, self._device)
        self._watcher.outer_desk.end()


@cache
def intercept() -> None:
    """From now on, every region that is compiled looks for a recorder when it runs."""
    compile_graph = OutputGraph.call_user_compiler

    @wraps(compile_graph)
    def call_user_compiler(output: OutputGraph, graph: torch.fx.GraphModule, *rest: Any) -> Any:
        region = _Region(output.root_tx.f_code.co_name, graph)
        compiled = compile_graph(output, graph, *rest)
        return lambda *args: region.run(compiled, args)

    OutputGraph.call_user_compiler = call_user_compiler
    torch._dynamo.reset_code_caches()
