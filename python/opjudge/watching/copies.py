"""Tensors of any device, as places in host memory."""

from __future__ import annotations

import ctypes
from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from opjudge.call import Tensor as Place
from opjudge.tracing.contents import NAMES
from opjudge.watching.journal import Journal

_ALIGNMENT = 64
_MOST_SPAN_PER_ELEMENT = 4  # beyond it, the gaps are not copied


def span_of(tensor: Tensor) -> int:
    if tensor.is_contiguous():
        return int(tensor.numel())
    reach = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
    return reach + 1 if tensor.numel() else 0


def room_for(tensor: Tensor) -> int:
    """In bytes."""
    return -(-span_of(tensor) * int(tensor.itemsize) // _ALIGNMENT) * _ALIGNMENT


def place_of(tensor: Tensor, address: int) -> Place:
    return Place(NAMES[tensor.dtype], tuple(tensor.shape), tensor.stride(), address)


def on_host(journal: Journal, place: Place, like: Tensor) -> Tensor:
    """All the memory of a copy that is not empty."""
    offset, span = place.address - journal.address, span_of(like)
    is_pinned = journal.pinned and offset + span * like.itemsize <= len(journal.pinned)
    memory = journal.pinned if is_pinned else journal.memory
    return torch.frombuffer(memory, dtype=like.dtype, count=span, offset=offset)


def _is_block(tensor: Tensor, span: int) -> bool:
    return bool(span <= _MOST_SPAN_PER_ELEMENT * tensor.numel())


def copy_to(target: Tensor, tensor: Tensor) -> None:
    """Where it can, as one block of bytes, since the kernels that copy are under suspicion too.

    A CUDA tensor's copy is only queued.
    """
    span, strides = target.numel(), tensor.stride()
    with torch.no_grad():
        if tensor.is_contiguous():  # a young device need have no views
            target.view(tensor.shape).copy_(tensor, non_blocking=tensor.is_cuda)
        elif _is_block(tensor, span):
            target.copy_(tensor.as_strided([span], [1]), non_blocking=tensor.is_cuda)
        else:
            shape = [size if stride else 1 for size, stride in zip(tensor.shape, strides, strict=True)]
            target.as_strided(shape, strides).copy_(tensor.as_strided(shape, strides))


def _copy(tensor: Tensor, journal: Journal, place: Place) -> None:
    if not (span := span_of(tensor)):
        return
    if tensor.is_cpu and _is_block(tensor, span):
        ctypes.memmove(place.address, tensor.data_ptr(), span * tensor.itemsize)
    else:
        copy_to(on_host(journal, place, tensor), tensor)


def copy_into(journal: Journal, tensors: Sequence[Tensor]) -> list[Place]:
    """Each copy has its tensor's strides, and is there after `wait_for`."""
    sizes = list(map(room_for, tensors))
    journal.reserve(sum(sizes))
    places, address = [], journal.address
    for tensor, size in zip(tensors, sizes, strict=True):
        places.append(place_of(tensor, address))
        _copy(tensor, journal, places[-1])
        address += size
    return places


def is_capturing(device: str) -> bool:
    return device == "cuda" and bool(torch.cuda.is_current_stream_capturing())


def wait_for(devices: Iterable[torch.device]) -> None:
    """So that an error or a hang is put down to its call, and a copy to the host has ended."""
    for device in set(devices):
        if device.type in ("cuda", "xpu") and not is_capturing(device.type):
            getattr(torch, device.type).current_stream(device).synchronize()


def results_on_host(scratch: Journal, tensors: Sequence[Tensor]) -> list[Place]:
    copies = iter(copy_into(scratch, [t for t in tensors if not t.is_cpu]))
    wait_for(t.device for t in tensors)
    return [place_of(t, t.data_ptr()) if t.is_cpu else next(copies) for t in tensors]


def lower_zeros(copy: Tensor) -> None:
    """Makes a ReLU's result an input that has this result, and no element at the kink."""
    copy.masked_fill_(copy == 0, -1)
