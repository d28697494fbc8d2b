"""One check, from the caller's arguments to libopjudge's conclusion."""

from __future__ import annotations

import shutil
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import torch

from opjudge.adapter import Support
from opjudge.checking import places
from opjudge.checking.arguments import Arguments
from opjudge.checking.case import Case
from opjudge.checking.hints import hints
from opjudge.checking.kernel import Kernel
from opjudge.checking.reference import Trace
from opjudge.frameworks import torch_adapter
from opjudge.options import Options
from opjudge.result import Result
from opjudge.tracing import graph
from opjudge.tracing.functions import GradWanted

# PyTorch adds their gradients with atomics on the CPU too.
_INDEXING = {"index", "index_put"}
_PRODUCTS = {"matmul", "linear", "scaled_matmul"}


def _device(arguments: Arguments) -> torch.device:
    devices = {tensor.device for tensor in arguments.given.values()} - {torch.device("cpu")}
    if len(devices) > 1 or any(device.type != "cuda" for device in devices):
        found = ", ".join(sorted(map(str, devices)))
        raise ValueError(f"the arguments are on {found}; expected the CPU or one CUDA device")
    return devices.pop() if devices else torch.device("cpu")


def _fp8_arithmetic(trace: Trace) -> set[str]:
    """Where both factors of a product were fp8, the kernel may use the tensor cores for that."""
    allowed, from_fp8 = set[str](), set[graph.Value]()
    for value in graph.ancestry(trace.results.values()):
        step = value.step
        if value.dtype in ("e4m3fn", "e5m2") or (step and from_fp8.intersection(step.operands)):
            from_fp8.add(value)
        if step and step.op in _PRODUCTS and from_fp8.issuperset(step.operands[:2]):
            allowed |= {"fp8_accumulator_128", *step.arithmetic}
    return allowed


def _support(trace: Trace, device: str, options: Options) -> Support:
    """What PyTorch's settings allow the reference, they allow the kernel, but for a half-precision sum."""
    ops = trace.ops
    allowed = {name for op, dtype in ops for name in torch_adapter.arithmetic(op, dtype, device)}
    allowed |= _fp8_arithmetic(trace) if device == "cuda" else set()
    atomics = device == "cuda" or any(op in _INDEXING for op, _ in ops)
    # At a lower precision than f32, the bound of a transform would let an error of a tenth pass.
    coarse = "tf32" in allowed or any(dtype in ("f16", "bf16") for _, dtype in ops)
    allowed -= {"transform"} if coarse else set()
    declared = allowed - {"half_accumulator"} | set(options.arithmetic)
    return Support(declared, atomics if options.atomics is None else options.atomics)


def _trace(reference: Callable[..., Any], arguments: Arguments, backward: bool) -> Trace:
    with suppress(GradWanted):
        return Trace(reference, arguments, backward=backward)
    arguments.add_grads()
    return Trace(reference, arguments, backward=backward)


def _fails_on_other_values(result: Result) -> bool:
    return {finding["probe"] for finding in result.findings} <= {"values", "layout"} and bool(result.findings)


def remove_saved(result: Result) -> None:
    """For a result that the caller never sees. The library gave it a folder of its own."""
    if result.saved:
        shutil.rmtree(result.saved.parent)


def judge(
    function: Callable[..., Any], reference: Callable[..., Any], args: tuple[Any, ...], options: Options
) -> Result:
    for role, item in (("kernel", function), ("reference", reference)):
        if not callable(item):
            raise TypeError(f"the {role} is a {type(item).__name__}; pass a function, and then its arguments")
    arguments = Arguments(reference, function, args, dict(options.kwargs))
    given, device, fixed = arguments.given, _device(arguments), arguments.named("fixed", options.fixed)
    scratch = arguments.named("overwrites", [item for item in options.overwrites if item != "grad"])
    scratch += ["grad"] if "grad" in options.overwrites else []
    trace = _trace(reference, arguments, options.backward and torch.is_grad_enabled())
    kernel = Kernel(
        function,
        arguments,
        trace.promise,
        _support(trace, device.type, options),
        strides={name: tensor.stride() for name, tensor in given.items()},
        elsewhere={name: tensor.device for name, tensor in given.items() if tensor.device != device},
        non_leaves=[name for name, t in given.items() if not t.is_leaf and name not in arguments.state],
        autocast=torch.get_autocast_dtype(device.type) if torch.is_autocast_enabled(device.type) else None,
    )
    if options.isolate:
        place = places.isolated(kernel, device, options.timeout)
    else:
        place = places.in_process(kernel, device)
    with place as opened:
        case = Case(trace, opened.unshared)
        result = Result(case.ask(opened.context, fixed, scratch, options))
        # A module may pack its weights in its first call, and then sees no new ones.
        if not result and opened.has_cached() and _fails_on_other_values(result):
            remove_saved(result)
            result = Result(case.ask(opened.context, [*fixed, *arguments.state], scratch, options))
    result.hints = list(hints(result, trace, options.isolate)) if result.verdict != "pass" else []
    return result
