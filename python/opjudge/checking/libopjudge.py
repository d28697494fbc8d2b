"""include/opjudge/check.h, through ctypes."""

from __future__ import annotations

import ctypes
import signal
import weakref
from collections.abc import Iterable, Sequence
from ctypes import (
    POINTER,
    Structure,
    byref,
    c_bool,
    c_char_p,
    c_double,
    c_int32,
    c_size_t,
    c_uint64,
    c_void_p,
    sizeof,
)
from dataclasses import dataclass
from functools import cache
from typing import Any

from opjudge import abi, installation
from opjudge.call import Tensor
from opjudge.errors import CheckError


class _Options(Structure):
    _fields_ = (
        ("size", c_size_t),
        ("table", POINTER(abi.Backend)),
        ("command", POINTER(c_char_p)),
        ("backend", c_char_p),
        ("modules", c_char_p),
        ("device", c_int32),
        ("timeout", c_double),
    )


class _Question(Structure):
    _fields_ = (
        ("size", c_size_t),
        ("text", c_char_p),
        ("tensors", POINTER(POINTER(abi.DLTensor))),
        ("tensor_count", c_int32),
        ("seed", c_uint64),
        ("probes", c_char_p),
        ("save", c_char_p),
        ("fixed", POINTER(c_char_p)),
        ("scratch", POINTER(c_char_p)),
        ("terse", c_bool),
    )


class _Conclusion(Structure):
    _fields_ = (
        ("size", c_size_t),
        ("verdict", c_char_p),
        ("weak", c_char_p),
        ("saved", c_char_p),
        ("bound_share", c_double),
    )


@cache
def library() -> ctypes.CDLL:
    loaded = ctypes.CDLL(str(installation.library()))
    loaded.oj_context_open.restype = POINTER(c_void_p)
    loaded.oj_context_check.restype = POINTER(_Conclusion)
    loaded.oj_conclusion_show.restype = c_char_p
    loaded.oj_question_write.restype = c_char_p
    return loaded


def _call(function: Any, *arguments: Any) -> Any:
    """As with a system call, it starts again after a SIGINT whose handler has let the program go on."""
    text = ctypes.create_string_buffer(4096)
    while True:
        returned = function(*arguments, byref(abi.Note(sizeof(abi.Note), ctypes.addressof(text), len(text))))
        if isinstance(returned, bytes) or returned:
            return returned
        if text.value != b"interrupted":
            raise CheckError(text.value.decode(errors="replace"))
        if signal.getsignal(signal.SIGINT) is signal.default_int_handler:  # a hook has caught what it raised
            raise KeyboardInterrupt


def _encoded(text: str | None) -> bytes | None:
    return text.encode(errors="surrogateescape") if text else None


def _decoded(text: bytes | None) -> str | None:
    return text.decode(errors="surrogateescape") if text else None


def _words(words: Iterable[str]) -> Any:
    encoded = [word.encode(errors="surrogateescape") for word in words]
    return (c_char_p * (len(encoded) + 1))(*encoded)


class OnGpu(Tensor):
    """In CUDA memory, which no work may still be writing."""

    __slots__ = ()


def _described(tensor: Tensor) -> Any:
    sizes, (code, bits) = ctypes.c_int64 * tensor.rank, abi.DTYPES[tensor.dtype]
    shape, strides = sizes(*tensor.shape), sizes(*tensor.strides)
    device = (abi.DEVICES["cuda"], tensor.device_id) if isinstance(tensor, OnGpu) else (abi.DEVICES["cpu"], 0)
    return ctypes.pointer(
        abi.DLTensor(tensor.address, *device, tensor.rank, code, bits, max(8 // bits, 1), shape, strides)
    )


@dataclass
class Question:
    text: str
    tensors: Sequence[Tensor]  # in host memory, but for those that are OnGpu
    seed: int = 0
    probes: str | None = None
    save: str | None = None
    fixed: Sequence[str] = ()
    scratch: Sequence[str] = ()
    terse: bool = False

    def packed(self) -> _Question:
        count = len(self.tensors)
        return _Question(
            sizeof(_Question),
            self.text.encode(),
            (POINTER(abi.DLTensor) * count)(*map(_described, self.tensors)),
            count,
            self.seed,
            _encoded(self.probes),
            _encoded(self.save),
            _words(self.fixed),
            _words(self.scratch),
            self.terse,
        )

    def write(self, path: str) -> None:
        _call(library().oj_question_write, byref(self.packed()), _encoded(path))


class Conclusion:
    def __init__(self, pointer: Any) -> None:
        self._pointer = pointer
        weakref.finalize(self, library().oj_conclusion_free, pointer)
        self.verdict: str = pointer[0].verdict.decode()
        self.bound_share: float = pointer[0].bound_share
        self.weak, self.saved = _decoded(pointer[0].weak), _decoded(pointer[0].saved)

    def show(self, form: str) -> str:
        text: bytes = _call(library().oj_conclusion_show, self._pointer, form.encode())
        return text.decode(errors="replace")


class Context:
    """With neither a table nor a command, it judges observed results."""

    def __init__(
        self,
        table: abi.Backend | None = None,
        command: Sequence[str] = (),
        device: int = 0,
        timeout: float = 0,
    ) -> None:
        self._table = table and ctypes.pointer(table)
        words = _words(command) if command else None
        options = _Options(sizeof(_Options), self._table, words, device=device, timeout=timeout)
        self._pointer = _call(library().oj_context_open, byref(options))

    def check(self, question: Question) -> Conclusion:
        return Conclusion(_call(library().oj_context_check, self._pointer, byref(question.packed())))

    def cancel(self) -> None:
        library().oj_context_cancel(self._pointer)

    def close(self) -> None:
        library().oj_context_close(self._pointer)
