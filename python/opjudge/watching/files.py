"""Names for case files that replace nothing."""

from __future__ import annotations

import itertools
import json
import os
from pathlib import Path


def new_case_path(folder: str, stem: str) -> str:
    """Its tensors' files begin with its stem too."""
    os.makedirs(folder, exist_ok=True)
    taken = os.listdir(folder)
    stems = (f"{stem}+{number}" if number else stem for number in itertools.count())
    return next(f"{folder}/{s}.json" for s in stems if not any(name.startswith(f"{s}.") for name in taken))


def new_folder(parent: str, stem: str) -> str:
    paths = (f"{parent}/{stem}-{number}" for number in itertools.count(1))
    os.makedirs(path := next(path for path in paths if not os.path.lexists(path)))
    return path


def mark_unfinished(folder: str, reason: str) -> None:
    """So that no run of the folder is green."""
    text = json.dumps({"version": 1, "unfinished": reason, "cases": []})
    Path(new_case_path(folder, "unfinished")).write_text(text + "\n", encoding="utf-8")
