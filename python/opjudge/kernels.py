"""A user's own kernels: the file that `--backend FILE.py` names."""

from __future__ import annotations

import dataclasses
import importlib.util
import inspect
import sys
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import cache, partial
from pathlib import Path
from typing import Any

from opjudge import abi
from opjudge.adapter import Adapter, Job, Support
from opjudge.call import Call, Declined, Failure, Misdeclared, Tensor
from opjudge.eager import EagerJob, Function, as_sequence, autograd_job, wrap_inputs
from opjudge.libraries import Library
from opjudge.sources import SourceLoader, ignore_bytecode

_LIBRARIES = {"numpy": "NumpyLibrary", "torch": "TorchLibrary"}


@dataclasses.dataclass(kw_only=True)
class Kernels:
    """A backend, which its file must assign to the name `backend`.

    A forward function gets the operator's inputs by position and its attributes by name, and returns
    the results. A backward function gets the gradient of `y` in front of those, and returns a gradient
    for each input; it also gets each result, such as `y`, for which it has a keyword-only parameter.
    Either may take `out` and fill that in, in place of returning. For a defined operator, backward gets
    the gradient of each floating result, and forward itself writes over the inputs that are updated.
    """

    forward: Mapping[str, Function]
    backward: Mapping[str, Function] = dataclasses.field(default_factory=dict)
    name: str | None = None  # default: the file's
    arrays: str = "numpy"
    device: str = "cpu"
    dtypes: Collection[str] | None = None  # default: the floating ones that the array library has
    contiguous_only: bool = False
    supports: Callable[[Call], str | None] | None = None  # returns the reason to decline a call
    autograd: bool = True  # of PyTorch, for a function that has no backward and takes no `out`
    arithmetic: Collection[str] = ()
    atomics: bool = False
    omitted: Collection[str] = ()  # results after `y` that are not computed
    validates: bool = False
    revision: int = 1  # of the operators; what came later is not shown, or declined

    def __post_init__(self) -> None:
        check_names("arrays", [self.arrays], _LIBRARIES)
        check_names("device", [self.device], abi.DEVICES if self.arrays == "torch" else ["cpu"])
        check_names("dtypes", self.dtypes or (), abi.DTYPES)
        check_names("arithmetic", self.arithmetic, abi.ARITHMETIC)
        check_names("backward", self.backward, self.forward)
        for op, function in [*self.forward.items(), *self.backward.items()]:
            if not callable(function):
                raise TypeError(f"the kernel of {op} is {function!r}, expected a function")


def check_names(key: str, given: Iterable[str], known: Collection[str]) -> None:
    if isinstance(given, str):
        raise TypeError(f"{key} is {given!r}, expected a list such as [{given!r}]")
    for name in given:
        if name not in known:
            raise ValueError(f"{key} has {name!r}, expected one of {', '.join(known)}")


@cache
def _signature(function: Function) -> inspect.Signature | None:
    try:
        return inspect.signature(function)
    except ValueError:  # a built-in function need not have one
        return None


def _takes(function: Function, name: str) -> bool:
    signature = _signature(function)
    return signature is not None and name in signature.parameters


def _upstream_names(call: Call) -> list[str]:
    floating = [name for name, tensor in call.outputs.items() if tensor.dtype in abi.FLOATING]
    return [f"grad_{name}" for name in call.upstream or floating or ["y"]]


def _wanted_results(function: Function, call: Call) -> list[str]:
    return [name for name in call.outputs if _takes(function, name)]


def _trimmed(function: Function, arguments: Iterable[Any]) -> list[Any]:
    """Without the absent inputs at their end for which `function` has no parameter."""
    signature, kept = _signature(function), list(arguments)
    kinds = [p.kind for p in signature.parameters.values()] if signature else []
    if inspect.Parameter.VAR_POSITIONAL in kinds:
        return kept
    room = sum(kind <= inspect.Parameter.POSITIONAL_OR_KEYWORD for kind in kinds)
    while len(kept) > room and kept[-1] is None:
        kept.pop()
    return kept


def _check_parameters(function: Function, call: Call, *, backward: bool) -> None:
    """A function that needs what its operator does not have would decline every call, unnoticed."""
    signature = _signature(function)
    parameters = list(signature.parameters.values()) if signature else []
    positional = [*_upstream_names(call), *call.inputs] if backward else list(call.inputs)
    named = [*call.attrs, *(call.output_names if backward else ()), "out"]
    takes_any = any(p.kind == p.VAR_KEYWORD for p in parameters)
    takes_attrs = takes_any or all(_takes(function, name) for name in call.attrs)
    for position, p in enumerate(parameters):
        is_given = p.name in named or (p.kind <= p.POSITIONAL_OR_KEYWORD and position < len(positional))
        is_needed = p.default is p.empty or not takes_attrs
        if is_needed and not is_given and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD):
            expected = ", ".join([*positional, *call.attrs])
            raise Misdeclared(
                f"the {'backward' if backward else 'forward'} function of {call.op} has the parameter "
                f"`{p.name}`, which {call.op} does not have; expected ({expected})"
            )


def _check_fits(function: Function, call: Call) -> None:
    """Declines a call for whose inputs or attributes the function has no parameters."""
    signature = _signature(function)
    if not signature:
        return
    inputs = [name if tensor else None for name, tensor in call.inputs.items()]
    positional = _trimmed(function, [*_upstream_names(call), *inputs] if call.backward else inputs)
    named = [*call.attrs, *(_wanted_results(function, call) if call.backward else [])]
    named += ["out"] if _takes(function, "out") else []
    try:
        signature.bind(*positional, **dict.fromkeys(named))
    except TypeError as error:
        written = ", ".join([*map(str, positional), *(f"{name}=" for name in named)])
        raise Declined(f"the function cannot be called with ({written}): {error}") from None


class _KernelAdapter(Adapter):
    def __init__(self, kernels: Kernels, path: Path) -> None:
        module = importlib.import_module(f"opjudge.libraries.{kernels.arrays}_library")
        self._library: Library = getattr(module, _LIBRARIES[kernels.arrays])(kernels.device)
        self._kernels = kernels
        self.name = kernels.name or path.stem
        self.ops = kernels.forward
        self.device = kernels.device
        self.revision = kernels.revision
        self.dtypes = kernels.dtypes or abi.FLOATING
        self.flags = abi.CONTIGUOUS_ONLY * kernels.contiguous_only | abi.VALIDATES * kernels.validates
        self.has_backward = bool(kernels.backward) or any(map(self._uses_autograd, self.ops))

    def _uses_autograd(self, op: str) -> bool:
        kernels = self._kernels
        possible = kernels.autograd and kernels.arrays == "torch"
        return possible and op not in kernels.backward and not _takes(kernels.forward[op], "out")

    def start(self) -> dict[str, str]:
        return self._library.start()

    def supports(self, call: Call) -> Support:
        kernels = self._kernels
        if not call.backward:
            _check_parameters(kernels.forward[call.op], call, backward=False)
            if call.op in kernels.backward:
                _check_parameters(kernels.backward[call.op], call, backward=True)
        for tensor in filter(None, [*call.inputs.values(), *call.outputs.values()]):
            self._library.dtype(tensor.dtype)
        if kernels.supports and (reason := kernels.supports(call)):
            raise Declined(str(reason))
        if not call.backward:
            _check_fits(kernels.forward[call.op], call)
        elif call.op in kernels.backward:
            _check_fits(kernels.backward[call.op], call)
        elif not self._uses_autograd(call.op):
            raise Declined(f"{call.op} has no backward function")
        return Support(kernels.arithmetic, kernels.atomics, kernels.omitted)

    def prepare(self, call: Call) -> Job:
        call.omit(self._kernels.omitted)
        forward = self._kernels.forward[call.op]
        if self._uses_autograd(call.op):
            return autograd_job(self._library, call, lambda *x: forward(*_trimmed(forward, x), **call.attrs))
        inputs = list(wrap_inputs(self._library, call, tracked=False).values())
        if not call.backward:
            return self._job(call, forward, inputs, call.attrs, dict(call.outputs))
        backward = self._kernels.backward[call.op]
        named = call.attrs | self._results(call, _wanted_results(backward, call), inputs)
        targets = {f"grad.{name}": call.grads.get(name) for name in call.inputs}
        return self._job(
            call, backward, [*map(self._library.wrap, call.upstream.values()), *inputs], named, targets
        )

    def _results(self, call: Call, names: list[str], inputs: list[Any]) -> dict[str, Any]:
        """Forward's results for backward, computed anew unless the operator keeps them."""
        if all(call.outputs[name].address for name in names):
            return {name: self._library.wrap(call.outputs[name]) for name in names}
        forward = self._kernels.forward[call.op]
        if _takes(forward, "out"):
            results = [self._library.empty(tensor) for tensor in call.outputs.values()]
            forward(*_trimmed(forward, inputs), **call.attrs, out=_one_or_tuple(results))
        else:
            results = as_sequence(forward(*_trimmed(forward, inputs), **call.attrs))
        return {name: array for name, array in zip(call.outputs, results, strict=False) if name in names}

    def _job(
        self,
        call: Call,
        function: Function,
        arguments: list[Any],
        named: dict[str, Any],
        targets: dict[str, Tensor | None],
    ) -> Job:
        kernel = partial(function, *_trimmed(function, arguments), **named)
        if _takes(function, "out"):
            out = [tensor and self._library.wrap(tensor) for tensor in targets.values()]
            kernel, targets = partial(kernel, out=_one_or_tuple(out)), {}
        return EagerJob(self._library, call, kernel, targets, [*arguments, *named.values()])


def _one_or_tuple(arrays: list[Any]) -> Any:
    return arrays[0] if len(arrays) == 1 else tuple(arrays)


def load_kernels(path: Path) -> Adapter:
    if not path.is_file():
        raise Failure(f"there is no file {path}")
    ignore_bytecode()
    sys.path.insert(0, str(path.resolve().parent))
    kernels = _run_module(path).get("backend")
    if not isinstance(kernels, Kernels):
        found = "does not set it" if kernels is None else f"sets it to a {type(kernels).__name__}"
        raise Failure(f"{path} must set `backend = opjudge.Kernels(forward={{...}})`, and {found}")
    return _KernelAdapter(kernels, path)


def _run_module(path: Path) -> dict[str, Any]:
    """As a module that stays imported: Triton and dataclasses look a function's module up by name."""
    loader = SourceLoader("opjudge_kernels", str(path.absolute()))
    spec = importlib.util.spec_from_file_location(loader.name, loader.path, loader=loader)
    assert spec
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    loader.exec_module(module)
    return vars(module)
