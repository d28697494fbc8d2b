"""The inputs of a call that is judged on its GPU: copies there, and what the journal gets of them."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor

from opjudge.watching import copies
from opjudge.watching.journal import PINNED_BYTES

_ALWAYS_THERE = 1 << 28  # bytes. Asking the driver takes longer than copying them.
_MOST_OF_FREE = 0.25


def _has_room(device: torch.device, size: int) -> bool:
    if size <= _ALWAYS_THERE:
        return True
    cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return bool(size <= _MOST_OF_FREE * (torch.cuda.mem_get_info(device)[0] + cached))


def hold(tensors: Sequence[Tensor]) -> list[Tensor] | None:
    """Each is all the memory of a copy with the tensor's strides. None where the script may need the room."""
    if tensors and not _has_room(tensors[0].device, sum(map(copies.room_for, tensors))):
        return None
    try:
        held = [torch.empty(copies.span_of(t), dtype=t.dtype, device=t.device) for t in tensors]
    except torch.OutOfMemoryError:
        return None
    for tensor, target in zip(tensors, held, strict=True):
        copies.copy_to(target, tensor)
    return held


def worth_journaling(tensors: Sequence[Tensor]) -> set[int]:
    """Their positions. A crash seldom depends on floating values, so the largest of those are left out."""
    sizes = list(map(copies.room_for, tensors))
    chosen, room = set(), PINNED_BYTES
    for i in sorted(range(len(tensors)), key=lambda i: (tensors[i].is_floating_point(), sizes[i])):
        room -= sizes[i]
        if room >= 0 or not tensors[i].is_floating_point():
            chosen.add(i)
    return chosen
