"""Imports a user's modules from their source. Python trusts bytecode whose source has the same size and
the same second of modification, which an edit by a script easily keeps."""

from __future__ import annotations

import sys
import sysconfig
from importlib import machinery
from pathlib import Path
from types import CodeType


class SourceLoader(machinery.SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType:
        path = self.get_filename(fullname)
        return compile(self.get_data(path), path, "exec", dont_inherit=True)


def _is_installed(folder: str) -> bool:
    path = Path(folder).resolve()
    libraries = (Path(sysconfig.get_path("stdlib")).resolve(), Path(__file__).resolve().parent)
    return any(map(path.is_relative_to, libraries)) or bool(
        {"site-packages", "dist-packages"} & {*path.parts}
    )


def _find_sources(folder: str) -> machinery.FileFinder:
    if _is_installed(folder) or not Path(folder).is_dir():
        raise ImportError(folder)
    return machinery.FileFinder(
        folder,
        (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
        (SourceLoader, machinery.SOURCE_SUFFIXES),
        (machinery.SourcelessFileLoader, machinery.BYTECODE_SUFFIXES),
    )


def ignore_bytecode() -> None:
    """From now on, for every module that is not installed."""
    sys.path_hooks.insert(0, _find_sources)
    sys.path_importer_cache.clear()
