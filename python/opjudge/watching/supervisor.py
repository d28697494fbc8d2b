"""Runs a script in a child process, so that its crash or its hang can be told of."""

from __future__ import annotations

import ctypes
import faulthandler
import os
import signal
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing.connection import Connection, Pipe
from typing import Any

from opjudge.watching.aftermath import fatal_entry, statement_in
from opjudge.watching.events import Event
from opjudge.watching.journal import Entry, Journal, memory_file
from opjudge.watching.tally import Tally

Journals = tuple[Journal, Journal]

_POLL_SECONDS = 0.1
_SECONDS_TO_STOP = 5
_PR_SET_PDEATHSIG = 1
_SHOW_STACK = signal.SIGRTMIN + 3  # no script is likely to use it


@dataclass
class Ending:
    """Of a script that did not run to its end."""

    what: str
    entry: Entry | None = None
    is_sudden: bool = False  # a crash or a hang, as against an exception of the script's own
    interruption: int = 0  # the signal


class _Child:
    def __init__(self, pid: int, events: Connection, tally: Tally) -> None:
        self.pid, self._events, self._tally = pid, events, tally
        self.status: int | None = None

    def attend(self) -> None:
        """For a moment. The end of the pipe says nothing, since the script's own children hold it too."""
        until = time.monotonic() + _POLL_SECONDS
        ended, status = os.waitpid(self.pid, os.WNOHANG)
        try:
            while self._events.poll(0 if ended else _POLL_SECONDS) and (ended or time.monotonic() < until):
                self._tally.add(self._events.recv())
        except (EOFError, OSError):
            time.sleep(0 if ended else _POLL_SECONDS / 10)
        if ended:
            self.status = os.waitstatus_to_exitcode(status)

    def stop(self, seconds: float) -> None:
        until = time.monotonic() + seconds
        while self.status is None:
            if time.monotonic() >= until:
                os.kill(self.pid, signal.SIGKILL)
            self.attend()


def _become_script(run: Callable[[Callable[[Event], None], Journals], int], *ends: Any) -> None:
    events, journals, stack = ends
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    faulthandler.enable(stack, all_threads=False)
    faulthandler.register(_SHOW_STACK, stack, all_threads=False)
    sys.exit(run(events.send, journals))


def _ending(status: int, journals: Journals, stack: int, cause: str) -> Ending | None:
    entry = fatal_entry(journals)
    where = (
        f" in {entry.call}" if entry else statement_in(os.pread(stack, 1 << 16, 0).decode(errors="replace"))
    )
    if cause or status < 0:
        return Ending(f"the script {cause or f'died of {signal.Signals(-status).name}'}{where}", entry, True)
    if entry:
        how = f"ended with a {entry.error}" if entry.error else f"exited with {status}"
        return Ending(f"the script {how}{where}", entry, is_sudden=not entry.error)
    return Ending(f"the script exited with {status}") if status else None


def supervise(
    run: Callable[[Callable[[Event], None], Journals], int], tally: Tally, timeout: float
) -> Ending | None:
    """`run` runs the script in the child, and gives its exit status. The child does not return."""
    journals, stack, (reader, writer) = (Journal(), Journal()), memory_file(), Pipe(duplex=False)
    if not (pid := os.fork()):
        reader.close()
        _become_script(run, writer, journals, stack)
    writer.close()
    child, signals, cause = _Child(pid, reader, tally), list[int](), ""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, _: signals.append(number))
    while child.status is None and not signals and not any(j.is_overdue for j in journals):
        child.attend()
    if child.status is None:
        cause = "was interrupted" if signals else f"hung for {timeout:g} seconds (see --timeout)"
        if signals:
            os.kill(pid, _SHOW_STACK)
        if signals == [signal.SIGTERM]:  # a terminal sends its SIGINT to both
            os.kill(pid, signal.SIGTERM)
        child.stop(_SECONDS_TO_STOP if signals else 0)
    tally.clear_line()
    ending = _ending(child.status or 0, journals, stack, cause)
    if ending and signals:
        ending.interruption = signals[0]
    return ending
