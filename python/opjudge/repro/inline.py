"""Writes out the body of an adapter's function for one call, with all that the attributes decide decided."""

from __future__ import annotations

import ast
import inspect
import math
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from opjudge import abi
from opjudge.call import Call, Tensor

_UNKNOWN = object()


def literal(value: Any) -> str:
    """As repr, but what is not finite reads back too, given the names `inf` and `nan`."""
    if isinstance(value, list):
        return f"[{', '.join(map(literal, value))}]"
    if isinstance(value, float) and math.isnan(value):
        return "-nan" if math.copysign(1, value) < 0 else "nan"
    return repr(value)


def _expression(text: str) -> ast.expr:
    return ast.parse(text, mode="eval").body


def _evaluate(node: ast.expr, names: dict[str, Any]) -> Any:
    try:
        return eval(ast.unparse(node), {"inf": math.inf, "nan": math.nan, **names})
    except (NameError, AttributeError, TypeError, SyntaxError):  # the last for a slice or a *list
        return _UNKNOWN


class _Folder(ast.NodeTransformer):
    """`constants` are written in place. `shapes` stand in for the tensors, only to decide branches."""

    def __init__(self, constants: dict[str, Any], shapes: dict[str, Any]) -> None:
        self.constants = constants
        self._shapes = shapes

    def decide(self, test: ast.expr) -> Any:
        return _evaluate(test, self._shapes | self.constants)

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, ast.IfExp) and (taken := self.decide(node.test)) is not _UNKNOWN:
            return self.visit(node.body if taken else node.orelse)
        if isinstance(node, ast.expr):
            value = _evaluate(node, self.constants)
            if value is None or isinstance(value, bool | int | float | str | list | dict):
                return _expression(literal(value))
        node = self.generic_visit(node)
        match node:
            case ast.Call(ast.Name("getattr"), [owner, ast.Constant(str(name))]):
                return ast.Attribute(owner, name)
        if isinstance(node, ast.Call):
            node.keywords = [spelled for keyword in node.keywords for spelled in _spelled_out(keyword)]
        return node


def _spelled_out(keyword: ast.keyword) -> list[ast.keyword]:
    if keyword.arg or not isinstance(keyword.value, ast.Dict):
        return [keyword]
    members = zip(keyword.value.keys, keyword.value.values, strict=True)
    return [ast.keyword(ast.literal_eval(key), value) for key, value in members if key]


def _statements(body: list[ast.stmt], folder: _Folder) -> list[ast.stmt]:
    """Up to the return that is reached."""
    kept: list[ast.stmt] = []
    for statement in body:
        if isinstance(statement, ast.If):
            kept += _statements(statement.body if folder.decide(statement.test) else statement.orelse, folder)
        elif isinstance(statement, ast.Return) and statement.value:
            kept.append(ast.Return(folder.visit(statement.value)))
        elif isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call):
            kept.append(ast.Expr(folder.visit(statement.value)))
        elif isinstance(statement, ast.Assign | ast.AugAssign):
            statement.value = folder.visit(statement.value)
            if _evaluate(statement.value, {}) is not _UNKNOWN:
                exec(ast.unparse(statement), {}, folder.constants)
                continue
            for node in ast.walk(statement):
                if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                    folder.constants.pop(node.id, None)
            kept.append(statement)
        if kept and isinstance(kept[-1], ast.Return):
            break
    return kept


def _stand_in(tensor: Tensor) -> SimpleNamespace:
    floats = tensor.dtype in abi.FLOATING
    return SimpleNamespace(ndim=tensor.rank, shape=list(tensor.shape), is_floating_point=lambda: floats)


def inline(function: Callable[..., Any], call: Call, result_names: list[str]) -> list[str]:
    """Lines that set the results from variables that have the names of the inputs."""
    definition = ast.parse(inspect.getsource(function)).body[0]
    assert isinstance(definition, ast.FunctionDef)
    named = {argument.arg for argument in definition.args.kwonlyargs}
    constants = {name: value for name, value in call.attrs.items() if name in named}
    if not call.inputs:
        constants.pop("dtype", None)  # the script has a variable for it
    constants |= {name: None for name, tensor in call.inputs.items() if not tensor}
    if definition.args.kwarg:
        constants[definition.args.kwarg.arg] = {k: v for k, v in call.attrs.items() if k not in named}
    shapes = {name: _stand_in(t) for name, t in call.inputs.items() if t}
    *steps, last = _statements(definition.body, _Folder(constants, shapes))
    assert isinstance(last, ast.Return)
    assert last.value
    count = len(last.value.elts) if isinstance(last.value, ast.Tuple) else len(call.outputs)
    return [*map(ast.unparse, steps), f"{', '.join(result_names[:count])} = {ast.unparse(last.value)}"]
