"""Reads .npz and .pt files for harness/case/archive.c: archive.py MOST_BYTES.

On the socket that is its standard input, it answers a path with the names of the file's tensors, and
then the position of one of them with that tensor as a .npy file.
"""

from __future__ import annotations

import ctypes
import shutil
import socket
import struct
import sys
import zipfile
from collections.abc import Iterator
from functools import lru_cache
from io import BufferedRWPair, BytesIO
from pathlib import Path
from typing import IO, Any

_TYPES = {"bfloat16": "V2", "bool": "b1", "float4_e2m1fn_x2": "e2m1x2"}
_TYPES |= {"float8_e4m3fn": "e4m3fn", "float8_e5m2": "e5m2", "float8_e8m0fnu": "e8m0"}


class Refusal(Exception):
    pass


def _check_size(what: str, size: int) -> int:
    if size > int(sys.argv[1]):
        raise Refusal(f"{what} takes {size / 2**30:.1f} GiB unpacked, over a quarter of the memory")
    return size


def _leaves(value: Any, kind: type, names: tuple[str, ...] = ()) -> Iterator[tuple[str, Any]]:
    if isinstance(value, kind):
        yield ".".join(names), value
    elif isinstance(value, dict | list | tuple):
        for name, member in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(member, kind, (*names, str(name)))


def _load_torch(path: str, *, mapped: bool) -> list[tuple[str, Any]]:
    try:
        import torch
    except ModuleNotFoundError:
        advice = "install it there, or name another interpreter in OPJUDGE_PYTHON"
        raise Refusal(f"a .pt file needs PyTorch, which {sys.executable} lacks; {advice}") from None
    try:
        return list(_leaves(torch.load(path, "cpu", weights_only=True, mmap=mapped), torch.Tensor))
    except Exception as error:
        if "weights_only" in str(error):
            raise Refusal(
                "it holds more than tensors, or is damaged; save a tensor or a state_dict"
            ) from None
        raise


@lru_cache(maxsize=16)
def _load(path: str) -> list[tuple[str, Any]]:
    """Each tensor with its name, as a zip archive's member or as PyTorch's."""
    with Path(path).open("rb") as file:
        if file.read(2) != b"PK":
            return _load_torch(path, mapped=False)
    archive = zipfile.ZipFile(path)
    members = archive.infolist()
    if not any(member.filename.endswith("/data.pkl") for member in members):
        return [(m.filename[:-4], (archive, m)) for m in members if m.filename.endswith(".npy")]
    packed = [member.file_size for member in members if member.compress_type != zipfile.ZIP_STORED]
    _check_size("it", sum(packed))
    return _load_torch(path, mapped=not packed)


def _as_npy(tensor: Any) -> tuple[int, IO[bytes]]:
    size = _check_size("the tensor", tensor.numel() * tensor.element_size())
    name = str(tensor.dtype).removeprefix("torch.")
    plain = name.rstrip("0123456789") in {"float", "int", "uint"}
    code = f"{name[0]}{tensor.element_size()}" if plain else _TYPES.get(name, name)
    dense = tensor.detach().to_dense().resolve_neg().contiguous()
    header = repr({"descr": code, "fortran_order": False, "shape": tuple(tensor.shape)}).encode()
    npy = BytesIO()
    npy.write(b"\x93NUMPY\x01\x00" + struct.pack("<H", 246) + header.ljust(246))
    npy.write((ctypes.c_char * size).from_address(dense.data_ptr()) if size else b"")
    npy.seek(0)
    return len(npy.getbuffer()), npy


def _open(tensor: Any) -> tuple[int, IO[bytes]]:
    if not isinstance(tensor, tuple):
        return _as_npy(tensor)
    archive, member = tensor
    return _check_size("the tensor", member.file_size), archive.open(member)


def _question(peer: BufferedRWPair) -> str:
    word = bytearray()
    while (byte := peer.read(1)) != b"\0":
        word += byte or sys.exit(0)
    return word.decode(errors="surrogateescape")


def _answer(peer: BufferedRWPair, length: int, contents: IO[bytes]) -> None:
    peer.write(struct.pack("q", length))
    shutil.copyfileobj(contents, peer)
    peer.flush()


def main() -> None:
    peer = socket.socket(fileno=0).makefile("rwb")
    while True:
        try:
            tensors = _load(_question(peer))
            names = b"".join(name.replace("\0", "").encode(errors="replace") + b"\0" for name, _ in tensors)
            _answer(peer, len(names), BytesIO(names))
            size, npy = _open(tensors[int(_question(peer))][1])
        except Exception as error:
            lead = "" if isinstance(error, Refusal) else "it is damaged or cut short: "
            message = (lead + str(error).partition("\n")[0]).encode(errors="replace")
            _answer(peer, -len(message), BytesIO(message))
            return
        _answer(peer, size, npy)
        if npy.tell() != size:
            return


if __name__ == "__main__":
    main()
