"""What becomes of a call once it has a plan: `watch` judges it, and `capture` writes it."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from opjudge.call import Declined
from opjudge.call import Tensor as Place
from opjudge.checking.libopjudge import Conclusion, Context, Question
from opjudge.errors import CheckError
from opjudge.frameworks import torch_adapter
from opjudge.watching import files
from opjudge.watching.copies import place_of
from opjudge.watching.events import Called, Event, Judged, LeftOut, Wrote
from opjudge.watching.plan import Plan, Source
from opjudge.watching.settings import Settings


@dataclass
class Task:
    call: Called
    plan: Plan
    tensors: list[Tensor]
    inputs: Mapping[int, Place]  # copies from before the call, by position
    held: dict[int, Tensor] = field(default_factory=dict)  # the memory of those that are on a GPU

    @property
    def operands(self) -> list[Tensor]:
        return self.tensors + self.plan.constants

    @cached_property
    def inputs_now(self) -> dict[int, Tensor]:
        """The operands that its case reads, by position."""
        operands = self.operands
        return {position: operands[position] for position in self.plan.reads}

    @property
    def head(self) -> dict[str, Any]:
        return {"name": self.plan.op, "note": str(self.call)}


def _refusal(error: Exception) -> str:
    """Without its place in a text that nobody has seen."""
    return re.sub(r'^text:\d+:\d+: (case|operator) "[^"]*": | at text:\d+:\d+', "", str(error))


class Judge:
    """Keeps the first wrong call of each cause, and nothing else."""

    prefers_primitives = False
    needs_values = True

    def __init__(self, settings: Settings, tell: Callable[[Event], None]) -> None:
        self.settings, self.tell = settings, tell
        self._context = Context()
        self._causes: set[tuple[str, ...]] = set()

    def before(self, task: Task) -> None:
        """The call may end the process."""

    def _question(self, task: Task, results: Mapping[int, Place], head: dict[str, Any]) -> Question:
        plan, device = task.plan, task.call.device
        declared = {name for op, dtype in plan.steps for name in torch_adapter.arithmetic(op, dtype, device)}
        if len(plan.steps) > 1 and task.call.is_region:
            declared -= torch_adapter.HALF_SUMS
        arithmetic = sorted({*declared, *plan.arithmetic, *self.settings.arithmetic})
        return plan.question(head, task.inputs, results, (f"torch-{device}", arithmetic))

    def _conclude(self, question: Question) -> tuple[Conclusion, str]:
        """With why a wrong call could not be saved."""
        try:
            return self._context.check(question), ""
        except CheckError as error:
            if not (unsaved := str(error).partition("the check has a finding, but ")[2]):
                raise
            return self._context.check(replace(question, save=None)), f"  not saved: {unsaved}\n"

    def after(self, task: Task, results: Mapping[int, Place]) -> None:
        call, plan = task.call, task.plan
        cause = (call.name, call.device, plan.dtype)
        try:
            question = self._question(task, results, task.head)
            question.terse = cause in self._causes
            question.save = None if question.terse else self.settings.folder
            conclusion, unsaved = self._conclude(question)
        except (CheckError, Declined) as error:
            self.tell(LeftOut(call, _refusal(error)))
            return
        judged = Judged(call, plan.op, plan.dtype, conclusion.bound_share, bool(conclusion.weak))
        if conclusion.verdict != "pass":
            self._causes.add(cause)
            judged.record = json.loads(conclusion.show("json"))["checks"][0]
            lines = conclusion.show("text").splitlines(keepends=True)[1:]
            judged.details = "".join(line for line in lines if not line.startswith("  saved: ")) + unsaved
            judged.saved = conclusion.saved
        self.tell(judged)


class Collector(Judge):
    """Writes each distinct call. With values it judges every call, and also writes each that fails."""

    prefers_primitives = True

    def __init__(
        self, settings: Settings, tell: Callable[[Event], None], origin: str, *, values: bool
    ) -> None:
        super().__init__(settings, tell)
        self.needs_values = values
        self._origin = re.sub(r"[^A-Za-z0-9_.-]", "_", origin)
        self._refusals: dict[str, str] = {}  # for each distinct call: why it has no case, or ""
        self._numbers: Counter[str] = Counter()

    def _key(self, task: Task) -> str:
        """A Python number is a value like any other, but for an exponent, which selects the kernel."""
        plan = task.plan
        layouts = [(t.dtype, t.shape, t.stride()) for t in task.tensors]
        settings = sorted(plan.steps) if "operators" in plan.case else plan.case
        exponent = plan.inputs.get("b") if plan.op == "pow" else None
        return repr([plan.op, settings, layouts, self._grads(task), task.call.device, exponent])

    def _grads(self, task: Task) -> list[str]:
        """With values, backward's calls are cases of their own."""
        plan = task.plan
        if self.needs_values or plan.case["grads"] or not torch.is_grad_enabled() or "operators" in plan.case:
            return list(plan.case["grads"])
        sources = {name: s for name, s in plan.inputs.items() if isinstance(s, Source)}
        is_floating = "f" in plan.dtype
        return [name for name, s in sources.items() if is_floating and task.tensors[s.position].requires_grad]

    def _write(self, task: Task, question_with: Callable[[dict[str, Any]], Question]) -> str:
        op = task.plan.op
        number = self._numbers[op] + 1
        head = task.head | {"name": f"{self._origin}/{op}-{number}", "grads": self._grads(task)}
        try:
            question_with(head).write(
                files.new_case_path(self.settings.folder, f"{self._origin}.{op}-{number}")
            )
        except CheckError as error:
            if not str(error).startswith("text:"):
                raise
            return _refusal(error)
        self._numbers[op] = number
        self.tell(Wrote("observed" if self.needs_values else f"torch:{task.call.device}"))
        return ""

    def _keep_if_new(self, task: Task, question_with: Callable[[dict[str, Any]], Question]) -> None:
        """A plain copy is kept only where it is wrong."""
        key = self._key(task)
        if key not in self._refusals and task.plan.steps:
            self._refusals[key] = self._write(task, question_with)
        if reason := self._refusals.get(key):
            self.tell(LeftOut(task.call, reason))

    def before(self, task: Task) -> None:
        if not self.needs_values:
            layouts = {i: place_of(t, 0) for i, t in enumerate(task.operands)}
            if not task.call.is_region:  # whose constants may come from the script's data
                constants = enumerate(task.plan.constants, len(task.tensors))
                layouts |= {i: place_of(t, t.data_ptr()) for i, t in constants}
            self._keep_if_new(task, lambda head: task.plan.question(head, layouts))

    def after(self, task: Task, results: Mapping[int, Place]) -> None:
        try:
            question = replace(self._question(task, results, task.head), terse=True)
            passes = self._context.check(question).verdict == "pass"
        except (CheckError, Declined) as error:
            self.tell(LeftOut(task.call, _refusal(error)))
            return
        if passes:
            self._keep_if_new(task, lambda head: self._question(task, results, head))
        else:
            self._refusals[self._key(task)] = self._write(task, lambda h: self._question(task, results, h))
