"""Tensors of any device, as places in host memory."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence

import torch
from torch import Tensor

from opjudge.call import Tensor as Place
from opjudge.tracing.contents import NAMES
from opjudge.watching.journal import Journal

_ALIGNMENT = 64
_MOST_SPAN_PER_ELEMENT = 4  # beyond it, the gaps are not copied


def _span(tensor: Tensor) -> int:
    reach = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
    return reach + 1 if tensor.numel() else 0


def place_of(tensor: Tensor, address: int) -> Place:
    return Place(NAMES[tensor.dtype], tuple(tensor.shape), tensor.stride(), address)


def on_host(journal: Journal, place: Place, dtype: torch.dtype, span: int) -> Tensor:
    return torch.frombuffer(journal.memory, dtype=dtype, count=span, offset=place.address - journal.address)


def _copy(tensor: Tensor, journal: Journal, place: Place) -> None:
    """Where it can, as one block of bytes, since the kernels that copy are under suspicion too."""
    if not (span := _span(tensor)):
        return
    is_block = span <= _MOST_SPAN_PER_ELEMENT * tensor.numel()
    if is_block and tensor.is_cpu:
        ctypes.memmove(place.address, tensor.data_ptr(), span * tensor.itemsize)
        return
    target = on_host(journal, place, tensor.dtype, span)
    with torch.no_grad():
        if tensor.is_contiguous():  # a young device need have no views
            target.view(place.shape).copy_(tensor)
        elif is_block:
            target.copy_(tensor.as_strided([span], [1]))
        else:
            shape = [size if stride else 1 for size, stride in zip(place.shape, place.strides, strict=True)]
            target.as_strided(shape, place.strides).copy_(tensor.as_strided(shape, place.strides))


def copy_into(journal: Journal, tensors: Sequence[Tensor]) -> list[Place]:
    """Each copy has its tensor's strides."""
    sizes = [-(-_span(t) * t.itemsize // _ALIGNMENT) * _ALIGNMENT for t in tensors]
    journal.reserve(sum(sizes))
    places, address = [], journal.address
    for tensor, size in zip(tensors, sizes, strict=True):
        places.append(place_of(tensor, address))
        _copy(tensor, journal, places[-1])
        address += size
    return places


def results_on_host(scratch: Journal, tensors: Sequence[Tensor]) -> list[Place]:
    copies = iter(copy_into(scratch, [t for t in tensors if not t.is_cpu]))
    return [place_of(t, t.data_ptr()) if t.is_cpu else next(copies) for t in tensors]


def lower_zeros(journal: Journal, place: Place, like: Tensor) -> None:
    """Makes a ReLU's result an input that has this result, and no element at the kink."""
    if span := _span(like):
        copy = on_host(journal, place, like.dtype, span)
        copy.masked_fill_(copy == 0, -1)
