from __future__ import annotations

import importlib
import pkgutil
from collections.abc import Callable
from typing import Any

from opjudge.adapter import public_functions


def functions_of(framework: str) -> dict[str, Callable[..., Any]]:
    """The function for each operator, from all the modules whose names begin with FRAMEWORK_ops."""
    names = (m.name for m in pkgutil.iter_modules(__path__) if m.name.startswith(f"{framework}_ops"))
    modules = (importlib.import_module(f"{__name__}.{name}") for name in names)
    return {op: function for module in modules for op, function in public_functions(module).items()}
