"""The commands `watch` and `capture`. The program has already checked their usage."""

from __future__ import annotations

import argparse
import importlib.util
import os
import runpy
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from opjudge.call import Failure
from opjudge.errors import CheckError
from opjudge.loader import missing_module
from opjudge.preloading import preload
from opjudge.server import explain
from opjudge.terminal import say
from opjudge.watching import aftermath, report, summary
from opjudge.watching.events import Event
from opjudge.watching.settings import Settings
from opjudge.watching.supervisor import Ending, Journals, supervise
from opjudge.watching.tally import Tally

_FINDING, _FAILURE = 1, 2


def _parse(words: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser()
    parser.add_argument("command", choices=["watch", "capture"])
    parser.add_argument("--tensors", action="store_true")
    parser.add_argument("--timeout", type=float, default=Settings.timeout)
    for name in ("op", "module", "steps", "arithmetic", "preload"):
        parser.add_argument(f"--{name}", action="append", default=[])
    for name in ("out", *report.FORMS):
        parser.add_argument(f"--{name}")
    end = words.index("--")
    return parser.parse_args(words[:end], argparse.Namespace(argv=words[end + 1 :]))


def _settings(o: argparse.Namespace) -> Settings:
    settings = Settings(
        out=o.out or {"watch": "watched", "capture": "captured"}[o.command],
        ops=o.op,
        modules=o.module,
        **{name: getattr(o, name) for name in ("steps", "arithmetic", "timeout", "preload", *report.FORMS)},
    )
    if not Path(o.argv[0]).is_file():
        raise Failure(f"there is no script {o.argv[0]}")
    if not importlib.util.find_spec("torch"):
        raise Failure(missing_module(ModuleNotFoundError(name="torch")))
    if o.command == "capture" and any(Path(settings.folder).glob("*.json")):
        raise Failure(f"{settings.out} already holds cases; remove it, or name another folder with --out")
    return settings


def _run_script(
    o: argparse.Namespace, settings: Settings, tell: Callable[[Event], None], journals: Journals
) -> int:
    from opjudge.watching.keepers import Collector, Judge
    from opjudge.watching.recorder import Recorder

    script = Path(o.argv[0])
    sys.argv, sys.path[0] = o.argv, str(script.resolve().parent)
    try:
        preload(settings.preload)
        is_watch = o.command == "watch"
        keeper = (
            Judge(settings, tell) if is_watch else Collector(settings, tell, script.stem, values=o.tensors)
        )
        with Recorder(keeper, journals).recording():
            runpy.run_path(os.fspath(script), run_name="__main__")
    except (Exception, KeyboardInterrupt) as error:
        say(explain(error), file=sys.stderr)
        return 1
    return 0


def _tell_of(ending: Ending, settings: Settings, command: str) -> None:
    lines = [f"opjudge: {ending.what}"]
    if ending.is_sudden or (ending.entry and ending.entry.questions):
        lines += aftermath.record(settings, ending.entry, ending.what, own_folder=command == "watch")
    sys.stdout.flush()
    say("\n".join(lines), sys.stderr)


def main(words: list[str]) -> int:
    o, tally = _parse(words), Tally()
    try:
        settings = _settings(o)
        ending = supervise(partial(_run_script, o, settings), tally, settings.timeout)
        say(
            summary.of_watch(tally, settings) if o.command == "watch" else summary.of_capture(tally, settings)
        )
        if ending:
            _tell_of(ending, settings, o.command)
        error = ending.what if ending else "" if tally.judged or tally.cases else "no call was judged"
        report.write_reports(tally, settings, error, " ".join(o.argv))
    except (Failure, CheckError, ValueError, OSError) as failure:
        say(f"opjudge: {failure}", file=sys.stderr)
        return _FAILURE
    if ending and ending.interruption:
        return 128 + ending.interruption
    return _FAILURE if error else _FINDING if tally.causes else 0
