"""--preload: the user's modules that register a device, or kernels of their own."""

from __future__ import annotations

import importlib
import os
import sys
from collections.abc import Iterable
from importlib.machinery import PathFinder
from pathlib import Path

from opjudge.call import Failure

_VARIABLE = "OPJUDGE_PRELOAD"  # by which the program tells its workers, a module a line


def asked_for() -> list[str]:
    return os.environ.get(_VARIABLE, "").splitlines()


def locate(word: str) -> tuple[str, str | None]:
    """A module's name, and the folder to import it from unless it is installed."""
    if word.endswith(".py"):
        if not Path(word).is_file():
            raise Failure(f"--preload {word}: there is no such file")
        return Path(word).stem, str(Path(word).resolve().parent)
    if not all(part.isidentifier() for part in word.split(".")):
        raise Failure(f"--preload is {word!r}, expected the name of a module or the path of a .py file")
    return word, os.getcwd() if PathFinder.find_spec(word.partition(".")[0], [os.getcwd()]) else None


def preload(words: Iterable[str]) -> None:
    for name, folder in map(locate, words):
        if folder and folder not in sys.path:
            sys.path.insert(1, folder)
        importlib.import_module(name)
