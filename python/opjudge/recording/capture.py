"""Runs a PyTorch script, and writes each distinct call of one of our operators as a case."""

from __future__ import annotations

import inspect
import os
import runpy
import sys
import types
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from opjudge.adapter import public_functions
from opjudge.call import Failure
from opjudge.eager import as_sequence
from opjudge.recording import torch_calls
from opjudge.recording.folder import CaseFolder
from opjudge.recording.record import Inexpressible
from opjudge.recording.torch_first_call import FirstCall, TorchCall
from opjudge.server import explain
from opjudge.terminal import say

Translator = Callable[..., TorchCall | None]

_CASTS = {"half": torch.half, "bfloat16": torch.bfloat16, "float": torch.float, "double": torch.double}
_CASTS |= {"int": torch.int, "long": torch.long, "byte": torch.uint8, "bool": torch.bool}
_TRANSLATORS: dict[str, Translator] = public_functions(torch_calls) | {"type_as": torch_calls.to}
_TRANSLATORS |= {name: partial(torch_calls.to, dtype=dtype) for name, dtype in _CASTS.items()}

# These take their arguments in another order than their namesakes in torch.nn.functional.
_OTHER_SIGNATURE = (torch.batch_norm, torch.embedding)
# What copies or initializes a tensor is not worth a mention.
_HOUSEKEEPING = {"clone", "contiguous", "copy", "cpu", "cuda", "deepcopy", "detach", "fill", "flatten", "get"}
_HOUSEKEEPING |= {"reshape", "zero"}
_HOUSEKEEPING_ENDINGS = ("_like", "uniform", "normal", "requires_grad")
_LIBRARY_FOLDERS = (str(Path(torch.__file__).parent), str(Path(__file__).parents[1]), "<frozen")


def _place() -> str:
    """The innermost line of the script, or of a package that it uses."""
    frame = inspect.currentframe()
    while frame and frame.f_back and frame.f_code.co_filename.startswith(_LIBRARY_FOLDERS):
        frame = frame.f_back
    return f"{Path(frame.f_code.co_filename).name}:{frame.f_lineno}" if frame else "?"


@cache
def _opened(function: types.FunctionType) -> types.FunctionType:
    """A copy that runs its own body where the original would hand the call to the mode again."""
    checks = {f"has_torch_function{kind}": lambda *_: False for kind in ("", "_unary", "_variadic")}
    scope = function.__globals__ | checks
    opened = types.FunctionType(function.__code__, scope, None, function.__defaults__, function.__closure__)
    opened.__kwdefaults__ = function.__kwdefaults__
    return opened


def _is_composite(function: Any) -> bool:
    """Written in Python over other operators, as multi_head_attention_forward and __rsub__ are."""
    if not isinstance(function, types.FunctionType):
        return False
    return function.__module__ == "torch.nn.functional" or function.__name__.startswith("__r")


def _computes(name: str, args: tuple[Any, ...], returned: Any) -> bool:
    """Whether a function made new floating values, as against a view or a copy."""
    x, y = (next(iter(as_sequence(group)), None) for group in (args[0] if args else None, returned))
    if not (isinstance(x, Tensor) and isinstance(y, Tensor) and y.is_floating_point()):
        return False
    stem = name.strip("_")
    is_view = name == stem or name.startswith("__")
    return not (stem in _HOUSEKEEPING or stem.endswith(_HOUSEKEEPING_ENDINGS) or (is_view and y._is_view()))


def _alias(argument: Any) -> Any:
    tracked = isinstance(argument, Tensor) and argument.requires_grad
    return torch.ops.aten.alias(argument) if tracked else argument


def _translate(translator: Translator, args: tuple[Any, ...], kwargs: dict[str, Any]) -> TorchCall | None:
    numpy_spellings = {"axis": "dim", "keepdims": "keepdim"}
    try:
        call = translator(*args, **{numpy_spellings.get(k, k): v for k, v in kwargs.items() if k != "out"})
    except (TypeError, ValueError, AttributeError):
        raise Inexpressible("its arguments have a form that capture does not know") from None
    floating = call and any(isinstance(t, Tensor) and t.is_floating_point() for t in call.inputs.values())
    return call if call and (floating or call.op in ("cast", "fill")) else None


class _Recorder(TorchFunctionMode):  # type: ignore[misc, unused-ignore]
    def __init__(self, origin: str, folder: CaseFolder, *, tensors: bool) -> None:
        super().__init__()
        self._origin = origin
        self._folder = folder
        self._tensors = tensors
        self._process = os.getpid()
        self._reasons: dict[str, str | None] = {}  # for each distinct call, why it has no case
        self._entered: list[Any] = []

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        name = getattr(func, "__name__", "")
        translator = _TRANSLATORS.get(name.strip("_"))
        if os.getpid() != self._process:  # a data loader's worker
            return func(*args, **kwargs)
        if not translator or func in _OTHER_SIGNATURE:
            return self._call_other(func, name, args, kwargs)
        try:
            call = _translate(translator, args, kwargs)
            key = call and FirstCall(call).key
            if key and key not in self._reasons:
                return self._call_first(key, func, translator, args, kwargs)
            reason = self._reasons[key] if key else None
        except Inexpressible as error:
            reason = str(error)
        if reason:
            self._folder.leave_out(name.strip("_"), reason, _place())
        return func(*args, **kwargs)

    def _call_other(self, func: Any, name: str, args: Any, kwargs: Any) -> Any:
        if _is_composite(func) and func not in self._entered:
            self._entered.append(func)
            try:
                with self:
                    return _opened(func)(*args, **kwargs)
            finally:
                self._entered.pop()
        returned = func(*args, **kwargs)
        if _computes(name, args, returned):
            self._folder.count_unknown(name.strip("_"))
        return returned

    def _call_first(self, key: str, func: Any, translator: Translator, args: Any, kwargs: Any) -> Any:
        name = func.__name__
        in_place = (
            (name.endswith("_") and not name.endswith("__")) or kwargs.get("inplace") or "out" in kwargs
        )
        watch = self._tensors and torch.is_grad_enabled() and not in_place
        if watch:
            args, kwargs = tuple(map(_alias, args)), {k: _alias(v) for k, v in kwargs.items()}
        call = _translate(translator, args, kwargs)
        assert call
        first_call = FirstCall(call)
        if self._tensors:
            first_call.keep_inputs()
        first_call.record.note = place = _place()
        case = self._folder.new_name(self._origin, call.op)
        write = partial(self._folder.write, case, first_call.record)
        write()  # now, in case the call ends the process
        self._reasons[key] = None
        returned = None
        try:
            returned = func(*args, **kwargs)
        finally:
            try:
                if returned is not None:
                    first_call.note_results(returned, with_values=self._tensors)
                    write()
                self._folder.validate(case)
            except Inexpressible as error:
                self._folder.remove(case)
                self._folder.leave_out(name.strip("_"), str(error), place)
                self._reasons[key] = str(error)
        if watch and not self._reasons[key]:
            first_call.watch_gradients(returned, write)
        return returned


def capture(argv: list[str], folder: CaseFolder, *, tensors: bool) -> bool:
    """Whether the script ran to its end."""
    script = Path(argv[0])
    if not script.is_file():
        raise Failure(f"there is no script {script}")
    sys.argv, sys.path[0] = argv, str(script.resolve().parent)
    try:
        with _Recorder(script.stem, folder, tensors=tensors):
            runpy.run_path(argv[0], run_name="__main__")
    except SystemExit as error:
        if error.code:
            say(f"opjudge: {script} exited with {error.code}", file=sys.stderr)
        return not error.code
    except (Exception, KeyboardInterrupt) as error:
        say(explain(error), file=sys.stderr)
        return False
    return True
