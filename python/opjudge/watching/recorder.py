"""Sees each call that reaches PyTorch's kernels, and hands it to a keeper with its inputs and results."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor
from torch._C import DispatchKey
from torch.utils._python_dispatch import TorchDispatchMode, _pop_mode, _push_mode

from opjudge.watching import calls, regions
from opjudge.watching.calls import Call, Kind
from opjudge.watching.desk import Desk
from opjudge.watching.events import Called, LeftOut
from opjudge.watching.gradients import NORMS
from opjudge.watching.journal import Journal
from opjudge.watching.keepers import Judge, Task
from opjudge.watching.planner import Planner
from opjudge.watching.region_plan import OWN_THREADS
from opjudge.watching.sites import Locator

aten = torch.ops.aten

# They wait for other processes, however long those take.
_COLLECTIVES = ("c10d", "_c10d_functional", "c10d_functional")


def _include(key: Any) -> Any:
    return torch._C._SetExcludeDispatchKeyGuard(key, False)


def _is_pretended(tensors: list[Tensor], device: torch.device) -> bool:
    """No kernel runs: the tensors have no data, or a compiler is at work."""
    fakes = torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.FAKE)
    return bool(device.type == "meta" or fakes or torch._guards.CompileContext.try_get())


class Recorder(TorchDispatchMode):  # type: ignore[misc]
    supports_higher_order_operators = True

    def __init__(self, keeper: Judge, journals: tuple[Journal, Journal]) -> None:
        """The first journal is for ATen's calls, and the second for what may hold such calls."""
        super().__init__()
        self.keeper, self.locator = keeper, Locator()
        self.desk, self.outer_desk = (Desk(keeper, journal) for journal in journals)
        self._planner = Planner(prefers_primitives=keeper.prefers_primitives)
        self._process: int | None = None  # a data loader's worker has another
        self._eps: WeakKeyDictionary[torch.UntypedStorage, float] = WeakKeyDictionary()  # see NORMS

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        """Otherwise torch.compile would not compile."""
        return True

    @property
    def is_recording(self) -> bool:
        return self._process == os.getpid()

    @contextmanager
    def recording(self) -> Iterator[None]:
        """In this thread, in autograd's, and in those that start meanwhile."""
        start_thread = threading.Thread._bootstrap_inner  # type: ignore[attr-defined]

        def start_watched(thread: threading.Thread) -> None:
            with nullcontext() if thread.name.startswith(OWN_THREADS) else self._inside():
                start_thread(thread)

        regions.intercept()
        self._process = os.getpid()
        threading.Thread._bootstrap_inner = start_watched  # type: ignore[attr-defined]
        try:
            with self:
                yield
        except BaseException as error:
            for desk in (self.desk, self.outer_desk):
                desk.blame(error)
            raise
        else:
            self.outer_desk.end()  # an exception in a region's backward leaves it open
        finally:
            self._process = None
            threading.Thread._bootstrap_inner = start_thread  # type: ignore[attr-defined]
            for desk in (self.desk, self.outer_desk):
                desk.discard()

    @contextmanager
    def _inside(self) -> Iterator[None]:
        _push_mode(self)
        try:
            yield
        finally:
            _pop_mode()

    def __torch_dispatch__(self, op: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None) -> Any:
        # A mode turns these off, though a kernel that conjugates a tensor itself is wrong without them.
        with (
            _include(DispatchKey.Conjugate),
            _include(DispatchKey.Negative),
            _include(DispatchKey.ZeroTensor),
        ):
            return self._take(Call(op, calls.as_given(op, args), kwargs or {}), types)

    def _take(self, call: Call, types: Any) -> Any:
        op, args = call.op, call.args
        if not self.is_recording:
            return op(*args, **call.kwargs)
        if not isinstance(op, torch._ops.OpOverload):
            return self._leave_out(call, f"higher_order.{op.name()}", "it calls a function of its own")
        if any(kind.__torch_dispatch__ is not Tensor.__torch_dispatch__ for kind in types):
            return NotImplemented  # the subclass makes calls on plain tensors, which come here
        if calls.may_be_composite(op) and calls.is_composite(op, call.device.type):
            with self._inside():
                return op._op_dk(DispatchKey.CompositeImplicitAutograd, *args, **call.kwargs)
        kind, tensors = calls.kind_of(op), call.tensors
        has_node = torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors)
        if (kind is Kind.IDLE and not has_node) or _is_pretended(tensors, call.device):
            return op(*args, **call.kwargs)
        if not (located := self.locator.locate()):
            return op(*args, **call.kwargs)
        site, optimizer = located
        if site.phase == "forward" or has_node:
            self.locator.note_node(site, torch.autograd._get_sequence_nr() - 1)  # it has been made by now
        called = Called(str(op), site, call.device.type)
        if kind is Kind.COMPUTES:
            return self._compute(call, called, optimizer)
        if kind is Kind.RANDOM:
            self.desk.leave_out(LeftOut(called, "it draws random numbers", computes=False))
            with self.desk.attending(called):
                return op(*args, **call.kwargs)
        return op(*args, **call.kwargs) if kind is Kind.IDLE else self._look_inside(call, called, kind)

    def _leave_out(self, call: Call, name: str, reason: str) -> Any:
        if located := self.locator.locate():
            self.desk.leave_out(LeftOut(Called(name, located[0], call.device.type), reason))
        return call.op(*call.args, **call.kwargs)

    def _look_inside(self, call: Call, called: Called, kind: Kind) -> Any:
        """What it does through ATen is judged."""
        op, tensors = call.op, call.tensors
        if kind is Kind.FOREIGN:
            self.desk.leave_out(LeftOut(called, "it is a library's own operator"))
        if op.namespace in _COLLECTIVES or not tensors:
            return op(*call.args, **call.kwargs)
        with self.outer_desk.attending(called), self._inside():
            return op.redispatch(calls.keys_below_modes(tensors), *call.args, **call.kwargs)

    def _tasks(self, call: Call, called: Called, optimizer: Any) -> list[Task]:
        tasks, settings = [], self.keeper.settings
        for number, part in enumerate(call.parts()):
            site, tensors = called.site, part.tensors
            if optimizer:
                site = site._replace(module=self.locator.parameter(optimizer, tensors, number))
            if not settings.takes_site(site):
                continue
            own = called._replace(site=site, part=number)
            plan = self._planner.plan(part, self._eps_of(part))
            if isinstance(plan, str):
                self.desk.leave_out(LeftOut(own, plan))
            elif settings.takes_op(called.name, plan.op) and not plan.is_empty:
                tasks.append(Task(own, plan, tensors, {}))
        return tasks

    def _eps_of(self, call: Call) -> float | None:
        is_of_norm = call.op.overloadpacket.__name__.removesuffix("_backward") in NORMS
        rstd = call.named.get("rstd") if is_of_norm else None
        return None if rstd is None else self._eps.get(rstd.untyped_storage())

    def _compute(self, call: Call, called: Called, optimizer: Any) -> Any:
        with self.desk.lock:
            if call.op is aten.native_dropout.default:
                return self._drop_out(call, called)
            with torch._C.DisableTorchFunction():
                tasks = self._tasks(call, called, optimizer)
            with self.desk.attending(called, tasks):
                returned = call.op(*call.args, **call.kwargs)
                results = list(returned) if isinstance(returned, list | tuple) else [returned]
                if call.op.overloadpacket.__name__ in NORMS and (eps := call.named.get("eps")) is not None:
                    self._eps[results[-1].untyped_storage()] = eps
                self.desk.finish(
                    tasks, lambda i: results[i : i + 1] if call.is_on_lists else results, call.device
                )
            return returned

    def _drop_out(self, call: Call, called: Called) -> Any:
        """Its mask is random, and its result follows from that."""
        with self.desk.attending(called):
            y, mask = call.op(*call.args, **call.kwargs)
        x, p, training = call.args
        scale = 1.0 if training is False else 1 / (1 - p) if p < 1 else 0.0
        with torch._C.DisableTorchFunction():
            tasks = self._tasks(
                Call(aten.native_dropout_backward.default, (x, mask, scale), {}), called, None
            )
        with self.desk.attending(called, tasks):
            self.desk.finish(tasks, lambda _: [y], call.device)
        return y, mask
