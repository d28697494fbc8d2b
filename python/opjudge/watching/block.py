"""`with opjudge.watch():`"""

from __future__ import annotations

import os
import pickle
import select
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from opjudge.errors import CheckError
from opjudge.terminal import escaped, say
from opjudge.watching import aftermath, report, summary
from opjudge.watching.journal import Journal
from opjudge.watching.settings import Settings
from opjudge.watching.tally import Tally

_POLL_SECONDS = 0.2
_START = "import sys; sys.path.insert(0, sys.argv[1]); from opjudge.watching.block import witness; witness()"


class Watch:
    """What a block has found so far. It prints as the command does."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._tally = settings, Tally()

    @property
    def judged(self) -> int:
        return self._tally.judged

    @property
    def not_judged(self) -> int:
        return self._tally.left_out

    @property
    def checks(self) -> list[dict[str, Any]]:
        """As the JSON report has them."""
        return report.checks_of(self._tally, self._settings)

    @property
    def wrong(self) -> list[dict[str, Any]]:
        """The checks with findings, the first wrong call first."""
        failing = [check for check in self.checks if "findings" in check]
        return sorted(failing, key=lambda check: check["site"]["step"])

    def __repr__(self) -> str:
        return escaped(summary.of_watch(self._tally, self._settings).lstrip("\n"))


def witness() -> None:
    """In a process of its own, until the block ends or its process does."""
    settings, descriptors, watched = pickle.load(sys.stdin.buffer)
    journals, has_told = list(map(Journal, descriptors)), False

    def tell(what: str) -> None:
        if entry := aftermath.fatal_entry(journals):
            what = f"the process {what} in {entry.call}"
            lines = aftermath.record(settings, entry, what, own_folder=True)
            say("\n".join([f"opjudge: {what}", *lines]), sys.stderr)

    while os.getppid() == watched and not select.select([sys.stdin], [], [], _POLL_SECONDS)[0]:
        if not has_told and any(journal.is_overdue for journal in journals):
            tell(f"has hung for {settings.timeout:g} seconds")
            has_told = True
    if not has_told:
        tell("died")


@contextmanager
def _witnessed(settings: Settings) -> Iterator[tuple[Journal, Journal]]:
    journals = (Journal(), Journal())
    descriptors = [journal.descriptor for journal in journals]
    command = [sys.executable, "-c", _START, str(Path(__file__).parents[2])]
    process = subprocess.Popen(
        command, stdin=subprocess.PIPE, pass_fds=descriptors, start_new_session=True, bufsize=0
    )
    assert process.stdin
    try:
        process.stdin.write(pickle.dumps((settings, descriptors, os.getpid())))
        yield journals
    finally:
        process.kill()
        process.communicate()
        for journal in journals:
            journal.discard()


@contextmanager
def watching(settings: Settings, *, raises: bool) -> Iterator[Watch]:
    from torch.utils._python_dispatch import _get_current_dispatch_mode_stack

    from opjudge.watching.keepers import Judge
    from opjudge.watching.recorder import Recorder

    watch = Watch(settings)
    tally, error = watch._tally, "the block raised an exception"
    if any(isinstance(mode, Recorder) for mode in _get_current_dispatch_mode_stack()):
        raise CheckError("these calls are being watched already")
    try:
        with _witnessed(settings) as journals, Recorder(Judge(settings, tally.add), journals).recording():
            yield watch
        error = "" if tally.judged else "no call was judged"
    finally:
        tally.clear_line()
        say(repr(watch))
        report.write_reports(tally, settings, error, " ".join(sys.argv))
    if raises and error:
        raise CheckError(error)
    if raises and tally.causes:
        raise AssertionError(repr(watch))
