"""The commands `capture` and `import`. The program has already checked their usage."""

from __future__ import annotations

import argparse
import os
import sys
from pathlib import Path

from opjudge.call import Failure
from opjudge.loader import missing_module
from opjudge.recording.folder import CaseFolder
from opjudge.terminal import say

_USAGE_ERROR = 2


def _parse(words: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser()
    parser.add_argument("program")
    parser.add_argument("command", choices=["capture", "import"])
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--tensors", action="store_true")
    parser.add_argument("--size", action="append", default=[])
    end = words.index("--")
    return parser.parse_args(words[:end], argparse.Namespace(arguments=words[end + 1 :]))


def _record(options: argparse.Namespace, folder: CaseFolder) -> bool:
    os.environ["TORCHDYNAMO_DISABLE"] = "1"  # a compiled function makes no calls to see
    from opjudge.recording.capture import capture

    return capture(options.arguments, folder, tensors=options.tensors)


def main(words: list[str]) -> int:
    options = _parse(words)
    try:
        folder = CaseFolder(options.out, options.program)
        complete = _record(options, folder)
        say(folder.summary())
    except (Failure, ModuleNotFoundError, OSError) as error:
        reason = missing_module(error) if isinstance(error, ModuleNotFoundError) else error
        say(f"opjudge: {reason}", file=sys.stderr)
        return _USAGE_ERROR
    return 0 if complete and folder.case_count else _USAGE_ERROR
