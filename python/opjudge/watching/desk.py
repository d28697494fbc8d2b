"""One call at a time: its inputs go to the journal before it runs, and its results to the keeper after."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from opjudge.checking import resident
from opjudge.checking.libopjudge import Question
from opjudge.tracing.contents import NAMES
from opjudge.watching import copies, gpu_copies
from opjudge.watching.events import Called, Judged, LeftOut
from opjudge.watching.journal import Entry, Journal
from opjudge.watching.keepers import Judge, Task


@contextmanager
def own_work() -> Iterator[None]:
    """None of the script's modes sees it."""
    with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch():
        yield


def _malformed(task: Task, name: str, result: Any) -> Judged | LeftOut | None:
    shape, dtype = task.plan.expected[name]
    if isinstance(result, Tensor) and tuple(result.shape) == shape:
        if NAMES.get(result.dtype) == dtype and result.layout == torch.strided:
            return None
        return LeftOut(task.call, f"{name} is {result.dtype}, where opjudge's operator has {dtype}")
    found = f"has shape {list(result.shape)}" if isinstance(result, Tensor) else "is no tensor"
    message = f"{name} {found}, expected shape {list(shape)}"
    phase = "backward" if name.startswith("grad.") else "forward"
    finding = {"verdict": "fault", "fault": "error", "phase": phase, "probe": "none", "message": message}
    record = {"verdict": "fault", "fault": "error", "findings": [finding]}
    return Judged(task.call, task.plan.op, dtype, 0, False, record, f"  {message}\n")


class Desk:
    def __init__(self, keeper: Judge, journal: Journal) -> None:
        self._keeper, self._journal = keeper, journal
        self._scratch = Journal()  # for results from a device
        self.lock = threading.RLock()
        self._entries: list[Entry] = []  # a library's operator may run within a region
        self._failure: tuple[str, Entry] | None = None  # the latest call's exception

    @property
    def is_busy(self) -> bool:
        """Whether the journal holds the inputs of a call that has not ended."""
        return any(entry.questions for entry in self._entries)

    def discard(self) -> None:
        self._scratch.discard()

    def leave_out(self, event: LeftOut) -> None:
        settings = self._keeper.settings
        if settings.takes_site(event.call.site) and settings.takes_op(event.call.name):
            self._keeper.tell(event)

    def _hold_on_gpu(self, tasks: Sequence[Task]) -> set[tuple[int, int]]:
        """Returns the inputs that the journal does without, each as its task's number and its position."""
        wanted = [
            (number, position)
            for number, task in enumerate(tasks)
            if task.call.device == "cuda" and resident.stay(task.inputs_now.values())
            for position, tensor in task.inputs_now.items()
            if tensor.is_cuda
        ]
        tensors = [tasks[number].inputs_now[position] for number, position in wanted]
        if not (held := gpu_copies.hold(tensors)):
            return set()
        for (number, position), copy in zip(wanted, held, strict=True):
            tasks[number].held[position] = copy
        self._journal.pin()
        return set(wanted) - {wanted[i] for i in gpu_copies.worth_journaling(tensors)}

    def _copy_inputs(self, tasks: Sequence[Task]) -> list[Question]:
        """Returns the calls as the journal has them."""
        left_out = self._hold_on_gpu(tasks)
        tensors = [
            tensor
            for number, task in enumerate(tasks)
            for position, tensor in task.inputs_now.items()
            if (number, position) not in left_out
        ]
        places, questions = iter(copies.copy_into(self._journal, tensors)), []
        for number, task in enumerate(tasks):
            now = task.inputs_now
            inputs = {i: copies.place_of(now[i], 0) if (number, i) in left_out else next(places) for i in now}
            if (i := task.plan.rectified) is not None:
                if inputs[i].address and inputs[i].count:
                    copies.wait_for([now[i].device])
                    copies.lower_zeros(copies.on_host(self._journal, inputs[i], now[i]))
                if i in task.held:
                    copies.lower_zeros(task.held[i])
            questions.append(task.plan.question(task.head, inputs))
            task.inputs = inputs | {i: resident.place_of(now[i], copy) for i, copy in task.held.items()}
        copies.wait_for(tensor.device for tensor in tensors)
        return questions

    def begin(self, called: Called, tasks: list[Task], patience: float = 1) -> None:
        """`patience` is in timeouts. Takes from `tasks` those that cannot be judged."""
        entry = Entry(called)
        with own_work():
            for task in tasks:
                self._keeper.before(task)
            if tasks and copies.is_capturing(called.device):
                self.leave_out(LeftOut(called, "it is recorded into a CUDA graph, and runs unseen"))
                tasks.clear()
            if self._keeper.needs_values:
                entry.questions = self._copy_inputs(tasks)
        self._entries.append(entry)
        self._failure = None
        self._journal.open(entry, patience * self._keeper.settings.timeout)

    def end(self, error: BaseException | None = None) -> None:
        entry = self._entries.pop() if self._entries else None
        self._failure = (str(error).partition("\n")[0], entry) if error and entry else None
        self._journal.close()

    @contextmanager
    def attending(
        self, called: Called, tasks: list[Task] | None = None, patience: float = 1
    ) -> Iterator[None]:
        with self.lock:
            self.begin(called, [] if tasks is None else tasks, patience)
            try:
                yield
            except BaseException as error:
                self.end(error)
                raise
            self.end()

    def blame(self, error: BaseException) -> None:
        """Leaves the call in the journal if its exception is the one that has ended the script."""
        self._journal.close()
        if self._failure and self._failure[0] in str(error) and not isinstance(error, SystemExit):
            self._failure[1].error = type(error).__name__
            self._journal.open(self._failure[1], math.inf)

    def finish(self, tasks: list[Task], results_of: Callable[[int], list[Any]], device: torch.device) -> None:
        """`results_of` takes a task's part. The time of judging is not the call's."""
        copies.wait_for([device])
        self._journal.close()
        with own_work():
            for task in tasks if self._keeper.needs_values else ():
                self._finish(task, results_of(task.call.part), device)

    def _finish(self, task: Task, returned: list[Any], device: torch.device) -> None:
        results: dict[int, Any] = {}
        for name, (position, _) in task.plan.observed.items():
            results[position] = task.tensors[position] if position < 0 else [*returned, None][position]
            if event := _malformed(task, name, results[position]):
                self._keeper.tell(event)
                return
        tensors = list(results.values())
        copies.wait_for({tensor.device for tensor in (*tensors, *task.held.values())} - {device})
        if (task.held or resident.stay(tensors)) and all(
            (t.is_cuda or t.is_cpu) and not t.is_neg() for t in tensors
        ):
            places = [resident.place_of(tensor) for tensor in tensors]
        else:
            places = copies.results_on_host(self._scratch, tensors)
        self._keeper.after(task, dict(zip(results, places, strict=True)))
