"""One check, from the caller's arguments to libopjudge's conclusion."""

from __future__ import annotations

import dataclasses
import shutil
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import torch

from opjudge.checking import places
from opjudge.checking.arguments import Arguments
from opjudge.checking.arithmetic import support, withholds_transform
from opjudge.checking.case import Case
from opjudge.checking.hints import hints
from opjudge.checking.kernel import Kernel
from opjudge.checking.reference import Trace
from opjudge.options import Options
from opjudge.result import Result
from opjudge.tracing.functions import GradWanted


def _device(arguments: Arguments) -> torch.device:
    devices = {tensor.device for tensor in arguments.given.values()} - {torch.device("cpu")}
    if len(devices) > 1 or any(device.type != "cuda" for device in devices):
        found = ", ".join(sorted(map(str, devices)))
        raise ValueError(f"the arguments are on {found}; expected the CPU or one CUDA device")
    return devices.pop() if devices else torch.device("cpu")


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


def _judge_once(
    function: Callable[..., Any], reference: Callable[..., Any], args: tuple[Any, ...], options: Options
) -> tuple[Result, bool]:
    """Also whether the lack of `transform` may be why it fails."""
    arguments = Arguments(reference, function, args, dict(options.kwargs))
    given, device, fixed = arguments.given, _device(arguments), arguments.named("fixed", options.fixed)
    scratch = arguments.named("overwrites", [item for item in options.overwrites if item != "grad"])
    scratch += ["grad"] if "grad" in options.overwrites else []
    trace = _trace(reference, arguments, options.backward and torch.is_grad_enabled())
    kernel = Kernel(
        function,
        arguments,
        trace.promise,
        support(trace, device.type, options),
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
    inexact = result.verdict in ("mismatch", "imprecise")
    return result, inexact and withholds_transform(trace, device.type, options)


def _wrong(result: Result) -> set[str]:
    return {finding.get("tensor", "") for finding in result.findings}


def judge(
    function: Callable[..., Any], reference: Callable[..., Any], args: tuple[Any, ...], options: Options
) -> Result:
    for role, item in (("kernel", function), ("reference", reference)):
        if not callable(item):
            raise TypeError(f"the {role} is a {type(item).__name__}; pass a function, and then its arguments")
    result, may_transform = _judge_once(function, reference, args, options)
    if not may_transform:
        return result
    # cuDNN chooses Winograd or FFT for few calls. Where PyTorch's own results show that, the kernel may too.
    probes = {finding["probe"] for finding in result.findings} & {"values", "layout"}
    own = dataclasses.replace(options, probes=probes, isolate=False, save=False)
    if not _wrong(result) <= _wrong(_judge_once(reference, reference, args, own)[0]):
        return result
    remove_saved(result)
    declared = dataclasses.replace(options, arithmetic=[*options.arithmetic, "transform"])
    return _judge_once(function, reference, args, declared)[0]
