"""Forks workers from an interpreter that has imported a framework: see harness/worker/fork_server.h."""

from __future__ import annotations

import os
import socket
import struct

_SOCKET, _MEMORY = 3, 4
_PID = struct.Struct("i")


def _fork_orphan() -> int:
    """As os.fork, but the child leads a process group, and opjudge has adopted it by now."""
    reader, writer = os.pipe()
    if parent := os.fork():
        os.close(writer)
        os.waitpid(parent, 0)
        with open(reader, "rb", buffering=0) as pipe:
            return int(_PID.unpack(pipe.read(_PID.size))[0])
    if child := os.fork():
        os.setpgid(child, child)
        os.write(writer, _PID.pack(child))
        os._exit(0)
    os.close(reader)
    os.close(writer)
    os.setpgid(0, 0)
    return 0


def fork_workers() -> None:
    """Returns in each new worker, with its descriptors in place. The server itself ends with opjudge."""
    control = socket.socket(fileno=_SOCKET)
    while received := socket.recv_fds(control, 1, 3)[1]:
        own_socket, memory, output = received
        if worker := _fork_orphan():
            control.send(_PID.pack(worker))
        else:
            control.detach()
            for source, target in ((own_socket, _SOCKET), (memory, _MEMORY), (output, 1), (output, 2)):
                os.dup2(source, target)
        for descriptor in received:
            os.close(descriptor)
        if not worker:
            return
    os._exit(0)
