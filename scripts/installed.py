"""Exits with 0 if this interpreter has every package of a requirements file. It asks no index."""

import sys
from fnmatch import fnmatch
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path


def is_installed(requirement: str) -> bool:
    name, _, pattern = requirement.partition("==")
    try:
        return fnmatch(version(name), pattern or "*")
    except PackageNotFoundError:
        return False


if __name__ == "__main__":
    lines = Path(sys.argv[1]).read_text(encoding="utf-8").splitlines()
    sys.exit(not all(is_installed(line) for line in lines if line and not line.startswith("#")))
