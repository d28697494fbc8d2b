"""Fills an oj_backend with hooks that call an adapter."""

from __future__ import annotations

import ctypes
import traceback
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import Any

from opjudge import abi
from opjudge.adapter import Adapter, Job
from opjudge.call import Declined, Failure, Misdeclared, Overran, read_call

_PACKAGE = str(Path(__file__).parent)

# What a kernel raises by a slip of its author's, and never because of its arguments.
DEFECTS = (NameError, ImportError, AttributeError, SyntaxError, RecursionError, SystemExit)


def explain(error: BaseException) -> str:
    """The exception on the first line, for a summary, then its traceback without our own frames."""
    if isinstance(error, Declined | Failure):
        return str(error)
    frames = traceback.extract_tb(error.__traceback__)
    theirs = [f for f in frames if not f.filename.startswith((_PACKAGE, "<frozen"))]
    lines = traceback.format_exception_only(type(error), error)
    if theirs:
        lines += ["Traceback (most recent call last):\n", *traceback.format_list(theirs)]
    return "".join(lines).rstrip()


def _write(address: int, capacity: int, text: str) -> None:
    whole_characters = text.encode(errors="replace")[: capacity - 1].decode(errors="ignore")
    data = whole_characters.encode() + b"\0"
    ctypes.memmove(address, data, len(data))


def _mask(names: Collection[str], in_order: Iterable[str]) -> int:
    return sum(1 << bit for bit, name in enumerate(in_order) if name in names)


def _status(error: BaseException) -> int:
    if isinstance(error, Declined):
        return abi.DECLINED
    if isinstance(error, Misdeclared):
        return abi.MISDECLARED
    if isinstance(error, Overran):
        return abi.OVERRAN
    return abi.DEFECT if isinstance(error, DEFECTS) else abi.ERROR


def _guarded(hook: Callable[..., None]) -> Callable[..., int]:
    """ctypes turns an exception that leaves a callback into an arbitrary status, so none may."""

    def guarded(call: Any, *rest: Any) -> int:
        try:
            hook(call[0], *rest)
        except BaseException as error:
            _write(call[0].message, call[0].message_capacity, explain(error))
            return _status(error)
        return abi.OK

    return guarded


class _Hooks:
    def __init__(self, adapter: Adapter) -> None:
        self._adapter = adapter
        self._job: Job | None = None

    def start(self, note: Any) -> int:
        try:
            versions = self._adapter.start()
            status, text = abi.OK, "".join(f"{name}={version}\n" for name, version in versions.items())
        except BaseException as error:
            status, text = abi.ERROR, explain(error)
        _write(note[0].text, note[0].capacity, text)
        return status

    def supports(self, call: abi.Call, answer: Any) -> None:
        support = self._adapter.supports(read_call(call))
        answer[0].arithmetic = _mask(support.arithmetic, abi.ARITHMETIC)
        answer[0].uses_atomics = support.atomics
        if support.omitted:
            names = (name.decode() for name in call.output_names[: call.output_count])
            answer[0].omitted_outputs = _mask(support.omitted, names)

    def prepare(self, call: abi.Call) -> None:
        self._job = None
        self._job = self._adapter.prepare(read_call(call))

    def run(self, _call: abi.Call) -> None:
        assert self._job
        self._job.run()

    def finish(self, _call: abi.Call) -> None:
        job, self._job = self._job, None
        if job:
            job.finish()


def backend_table(adapter: Adapter) -> abi.Backend:
    hooks = _Hooks(adapter)
    run = abi.PhaseHook(_guarded(hooks.run))
    ops = [op.encode() for op in adapter.ops or ()]
    return abi.Backend(
        size=ctypes.sizeof(abi.Backend),
        abi_version=abi.VERSION,
        name=adapter.name.encode(),
        ops=None if adapter.ops is None else (ctypes.c_char_p * (len(ops) + 1))(*ops),
        dtypes=_mask(adapter.dtypes, abi.DTYPES),
        flags=adapter.flags | abi.KEEPS_INPUTS,
        device=abi.DEVICES[adapter.device],
        forward=run,
        backward=run if adapter.has_backward else abi.PhaseHook(),
        supports=abi.SupportsHook(_guarded(hooks.supports)),
        start=abi.StartHook(hooks.start),
        prepare=abi.PhaseHook(_guarded(hooks.prepare)),
        finish=abi.PhaseHook(_guarded(hooks.finish)),
        revision=adapter.revision,
    )
