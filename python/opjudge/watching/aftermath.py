"""What is left of a script that has crashed or hung: the fatal call, its line and its case."""

from __future__ import annotations

import linecache
import re
from collections.abc import Sequence
from contextlib import suppress

from opjudge.errors import CheckError
from opjudge.watching import files
from opjudge.watching.journal import Entry, Journal
from opjudge.watching.lines import is_installed, is_machinery, shown
from opjudge.watching.settings import Settings
from opjudge.watching.summary import backend_words, path_word


def fatal_entry(journals: Sequence[Journal]) -> Entry | None:
    """The innermost call in progress."""
    return next(filter(None, (journal.read() for journal in journals)), None)


def statement_in(traceback: str) -> str:
    """From what faulthandler wrote: the script's innermost line, with its text."""
    frames = re.findall(r'^  File "(.*)", line (\d+) in ', traceback, flags=re.MULTILINE)
    theirs = [(path, number) for path, number in frames if not is_machinery(path)]
    for path, number in sorted(theirs, key=lambda frame: is_installed(frame[0]))[:1]:
        return f" at {shown(path)}:{number}: {linecache.getline(path, int(number)).strip()}"
    return ""


def _save(entry: Entry, folder: str) -> list[str]:
    paths = []
    for question in entry.questions:
        with suppress(CheckError):  # the call is invalid
            question.write(path := files.new_case_path(folder, "fatal"))
            paths.append(path)
    return paths


def record(settings: Settings, entry: Entry | None, what: str, *, own_folder: bool) -> list[str]:
    """Writes the call's case, and a mark beside it. `what` is a sentence, and lines follow it."""
    folder = files.new_folder(settings.folder, "fatal") if own_folder else settings.folder
    files.mark_unfinished(folder, what)
    if not (entry and (paths := _save(entry, folder))):
        return []
    case = path_word(settings, paths[0] if len(paths) == 1 else folder)
    backend = backend_words(settings, entry.call)
    return [f"  saved: {case}", f"  repeat: opjudge run {case} {backend}"]
