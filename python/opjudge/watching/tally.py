"""Adds up what the recorder tells. A call of the model has one row, however many steps repeat it."""

from __future__ import annotations

import sys
import time
from collections import Counter
from dataclasses import dataclass, field

from opjudge.terminal import escaped, say
from opjudge.watching.events import Called, Event, Judged, LeftOut, Wrote

_SECONDS_BETWEEN_LINES = {True: 0.2, False: 15}  # by whether they go to a terminal


@dataclass
class Row:
    first: Judged | LeftOut  # or the first wrong one
    calls: int = 0
    wrong: int = 0
    bound_share: float = 0


@dataclass
class Cause:
    """The wrong calls of one operator of PyTorch, in one dtype and on one device."""

    first: Judged
    count: int = 0
    modules: Counter[str] = field(default_factory=Counter)
    last_step: int = 0


def _is_wrong(event: Judged | LeftOut) -> bool:
    return isinstance(event, Judged) and event.record is not None


class Tally:
    def __init__(self) -> None:
        self.rows: dict[tuple[object, ...], Row] = {}  # in the order of their first calls
        self.causes: dict[tuple[str, ...], Cause] = {}
        self.judged = self.left_out = self.weak = self.draws = self.steps = 0
        self.cases: Counter[str] = Counter()  # of `capture`, by the backend that judges them
        self.started = self._shown = time.monotonic()
        self._is_terminal, self._has_line = sys.stderr.isatty(), False

    def add(self, event: Event) -> None:
        if isinstance(event, Wrote):
            self.cases[event.backend] += 1
            return
        call = event.call
        key = (call.name, call.device, call.site._replace(step=0), getattr(event, "reason", None))
        row = self.rows.setdefault(key, Row(event))
        row.calls += not call.part or isinstance(event, Judged)
        self.steps = max(self.steps, call.site.step)
        if isinstance(event, LeftOut):
            self.left_out += event.computes and not call.part
            self.draws += not event.computes
        else:
            self.judged += not call.part
            self.weak += event.weak and not call.part and not _is_wrong(event)
            row.bound_share = max(row.bound_share, event.bound_share)
            if _is_wrong(event):
                row.first, row.wrong = row.first if row.wrong else event, row.wrong + 1
                self._add_wrong(event)
        self._show_progress(call)

    def _add_wrong(self, event: Judged) -> None:
        call = event.call
        if not self.causes:
            self.clear_line()
            say(f"opjudge: the first wrong call is {call}", sys.stderr)
        cause = self.causes.setdefault((call.name, call.device, event.dtype), Cause(event))
        cause.count += 1
        cause.modules[call.site.module or call.site.line] += 1
        cause.last_step = call.site.step

    def _show_progress(self, call: Called) -> None:
        if (now := time.monotonic()) - self._shown < _SECONDS_BETWEEN_LINES[self._is_terminal]:
            return
        wrong = sum(cause.count for cause in self.causes.values())
        counts = (
            f"{self.judged:,} calls judged, {wrong:,} wrong" if self.judged else f"{self.cases.total()} cases"
        )
        line = escaped(f"opjudge: {counts}; step {call.site.step}, {call.site.phase} {call.site.module}")
        print(
            f"\x1b[K{line[:79]}\r" if self._is_terminal else f"{line}\n", end="", file=sys.stderr, flush=True
        )
        self._shown, self._has_line = now, self._is_terminal

    def clear_line(self) -> None:
        if self._has_line:
            print("\x1b[K", end="", file=sys.stderr, flush=True)
        self._has_line = False
