"""Whose code a file holds."""

from __future__ import annotations

import importlib.util
import os
import re
import sys
import sysconfig
from functools import cache
from pathlib import Path

START = os.path.join(os.getcwd(), "")
_PACKAGE = Path(__file__).parents[1]
_INSTALLED = re.compile(r".*/(site|dist)-packages/")


@cache
def _machinery() -> tuple[str, ...]:
    torch = importlib.util.find_spec("torch")
    folders = [_PACKAGE, *((torch and torch.submodule_search_locations) or ())]
    return (
        *(os.path.join(f, "") for f in folders),
        str(_PACKAGE.parent / "watch.py"),
        "<frozen",
        "<eval_with",
    )


def is_machinery(path: str) -> bool:
    """Python's, PyTorch's, its compiler's or ours."""
    is_standard = path.startswith(sysconfig.get_path("stdlib")) and not is_installed(path)
    return is_standard or path.startswith(_machinery()) or "/torchinductor_" in path


def is_installed(path: str) -> bool:
    return bool(_INSTALLED.match(path))


def is_the_scripts(path: str) -> bool:
    """In the script's folder or the working one. A package elsewhere is a library, installed or not."""
    beside = os.path.join(os.path.dirname(os.path.abspath(os.path.join(START, sys.argv[0]))), "")
    return not is_installed(path) and os.path.join(START, path).startswith((START, beside))


@cache
def shown(path: str) -> str:
    return _INSTALLED.sub("", path).removeprefix(START)
