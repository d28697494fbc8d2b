"""Jobs for kernels that are functions on a library's arrays."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from opjudge.adapter import Job
from opjudge.call import Call, Failure, Tensor
from opjudge.libraries import Library

# Takes the inputs in the operator's order, and returns a result or a sequence of them.
Function = Callable[..., Any]


def as_sequence(returned: Any) -> list[Any]:
    return list(returned) if isinstance(returned, tuple | list) else [returned]


def wrap_inputs(library: Library, call: Call, *, tracked: bool) -> dict[str, Any]:
    """With `tracked`, forward too knows which gradients will be wanted, as it does in training."""
    library.use_device(call.device_id)
    library.use_stream(call.stream)
    arrays = {name: tensor and library.wrap(tensor) for name, tensor in call.inputs.items()}
    if tracked:
        for name in call.grads:
            library.track(arrays[name])
    return arrays


class EagerJob(Job):
    """Runs `kernel`, whose results are in memory of its own, and copies them to `targets`."""

    def __init__(
        self,
        library: Library,
        call: Call,
        kernel: Callable[[], Any],
        targets: dict[str, Tensor | None],
        given: list[Any],
    ) -> None:
        self._library = library
        self._call = call
        self._kernel = kernel
        self._targets = targets
        self._given = [array for array in map(library.accept, given) if array is not None]
        self._returned: Any = None

    def run(self) -> None:
        self._returned = None  # so that a repeat reuses the memory
        self._returned = self._kernel()

    def finish(self) -> None:
        self._library.synchronize()
        if not self._targets or (self._call.may_be_invalid and not self._call.backward):
            return
        values = dict(zip(self._targets, as_sequence(self._returned), strict=False))
        due = {name: t for name, t in self._targets.items() if t and name not in self._call.updates}
        results = [(self._checked(name, values.get(name), t), t) for name, t in due.items()]
        for array, target in results:
            self._library.copy(array, target)
        self._library.poison([array for array, _ in results], self._given)
        self._library.synchronize()

    def _checked(self, name: str, value: Any, target: Tensor) -> Any:
        array = self._library.accept(value)
        if array is None:
            raise Failure(f"{name} is {type(value).__name__}, expected a tensor")
        if tuple(array.shape) != target.shape:
            raise Failure(f"{name} has shape {list(array.shape)}, expected {list(target.shape)}")
        if array.dtype != self._library.dtype(target.dtype):
            raise Failure(f"{name} has dtype {array.dtype}, expected {target.dtype}")
        return array


def _update_copies(library: Library, call: Call, function: Function, arrays: dict[str, Any]) -> list[Any]:
    """Autograd lets nothing be written over an array whose gradient it tracks."""
    copies = {name: a.clone() if name in call.updates.values() else a for name, a in arrays.items()}
    results = dict(zip(call.outputs, as_sequence(function(*copies.values())), strict=False))
    for result, name in call.updates.items():
        results[result] = copies[name]
        if not call.backward:
            library.copy(copies[name], call[name])
    return [results.get(name) for name in call.outputs]


def autograd_job(library: Library, call: Call, function: Function) -> Job:
    """Either phase of `function`. Calls keep no state, so backward first builds the graph anew."""
    arrays = wrap_inputs(library, call, tracked=True)
    given = list(arrays.values())
    kernel: Callable[[], Any] = partial(function, *given)
    if call.updates and (call.grads or not library.shares_memory):
        kernel = partial(_update_copies, library, call, function, arrays)
    if call.backward:
        results = dict(zip(call.outputs, as_sequence(kernel()), strict=False))
        upstream = [library.wrap(tensor) for tensor in call.upstream.values()]
        given += upstream
        wanted = [arrays[name] for name in call.grads]
        kernel = library.differentiate([results.get(name) for name in call.upstream], wanted, upstream)
    return EagerJob(library, call, kernel, dict(call.results), given)
