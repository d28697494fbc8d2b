"""The call in progress and its inputs, in memory that outlasts the process which makes the call."""

from __future__ import annotations

import ctypes
import mmap
import os
import pickle
import struct
import time
from dataclasses import dataclass, field, replace

from opjudge.checking.libopjudge import Question
from opjudge.watching.events import Called

_CLOSE_ON_EXEC = 1
_HEADER = struct.Struct("dQ")  # the deadline, and the length of the pickled entry that follows
_TENSORS = 1 << 27  # where they begin: past the longest text of a case. The file has holes.
PINNED_BYTES = 1 << 27
_FOR_ANY_CONTEXT = 1
_STILL_PINNED: list[mmap.mmap] = []  # the driver would take other memory at their address for them


def memory_file() -> int:
    """os.memfd_create, which the portable builds of Python lack."""
    descriptor = int(ctypes.CDLL(None, use_errno=True).memfd_create(b"opjudge", _CLOSE_ON_EXEC))
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), "cannot create a file in memory")
    return descriptor


def _address(memory: mmap.mmap) -> int:
    return ctypes.addressof(ctypes.c_char.from_buffer(memory))


@dataclass
class Entry:
    call: Called
    questions: list[Question] = field(default_factory=list)  # none if no case says what the call does
    address: int = 0  # of the tensors' memory, in the process that wrote this
    memory: mmap.mmap | None = None  # which a reader must keep
    error: str = ""  # the exception that ended the call, and then the script


class Journal:
    def __init__(self, descriptor: int | None = None) -> None:
        self.descriptor = memory_file() if descriptor is None else descriptor
        self.memory = mmap.mmap(-1, 1)
        self.address = 0
        self.pinned: mmap.mmap | None = None  # the start of `memory` again, which a GPU writes faster
        self._has_asked = False

    def _map(self, size: int) -> None:
        self.memory = mmap.mmap(self.descriptor, size, offset=_TENSORS)
        self.address = _address(self.memory)

    def reserve(self, size: int) -> None:
        """Room for tensors, at `address`."""
        if size >= len(self.memory) or not self.address:
            os.ftruncate(self.descriptor, _TENSORS + 2 * size + 1)
            self._map(2 * size + 1)

    def pin(self) -> None:
        """On a thread that has used a GPU. The driver may refuse."""
        if self._has_asked:
            return
        self._has_asked = True
        self.reserve(PINNED_BYTES)
        memory = mmap.mmap(self.descriptor, PINNED_BYTES, offset=_TENSORS)
        start, size = ctypes.c_void_p(_address(memory)), ctypes.c_size_t(PINNED_BYTES)
        if ctypes.CDLL("libcuda.so.1").cuMemHostRegister_v2(start, size, _FOR_ANY_CONTEXT) == 0:
            self.pinned = memory

    def open(self, entry: Entry, seconds: float) -> None:
        entry.address = self.address
        data = pickle.dumps(entry)
        os.pwrite(self.descriptor, _HEADER.pack(time.monotonic() + seconds, len(data)) + data, 0)

    def close(self) -> None:
        os.pwrite(self.descriptor, _HEADER.pack(0, 0), 0)

    def discard(self) -> None:
        if self.pinned and ctypes.CDLL("libcuda.so.1").cuMemHostUnregister(
            ctypes.c_void_p(_address(self.pinned))
        ):
            _STILL_PINNED.append(self.pinned)
        self.pinned = None
        self.memory = mmap.mmap(-1, 1)
        os.close(self.descriptor)

    def _header(self) -> tuple[float, int]:
        return _HEADER.unpack(os.pread(self.descriptor, _HEADER.size, 0).ljust(_HEADER.size, b"\0"))

    @property
    def is_overdue(self) -> bool:
        deadline, length = self._header()
        return bool(length) and time.monotonic() > deadline

    def read(self) -> Entry | None:
        """With its tensors in this process's memory."""
        if not (length := self._header()[1]):
            return None
        entry: Entry = pickle.loads(os.pread(self.descriptor, length, _HEADER.size))
        if (size := os.fstat(self.descriptor).st_size - _TENSORS) > 0:
            self._map(size)
            entry.memory = self.memory
        for question in entry.questions:
            question.tensors = [
                replace(t, address=t.address - entry.address + self.address) for t in question.tensors
            ]
        return entry
