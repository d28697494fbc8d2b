"""Where the compiled parts are."""

from __future__ import annotations

import os
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent


def _find(line: int, in_build: str) -> Path:
    """An install writes the relative paths of the program and the library. A checkout uses its build."""
    listing = _PACKAGE / "installed.txt"
    if listing.exists():
        return (_PACKAGE / listing.read_text(encoding="utf-8").splitlines()[line]).resolve()
    return Path(os.environ.get("OPJUDGE_BUILD", _PACKAGE.parent.parent / "build")).resolve() / in_build


def program() -> Path:
    return _find(0, "opjudge")


def library() -> Path:
    return _find(1, "harness/library/libopjudge.so")
