"""CUDA tensors that libopjudge takes where they lie."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable
from contextlib import closing
from functools import cache

import torch
from torch import Tensor

from opjudge.call import Tensor as Place
from opjudge.checking.libopjudge import Context, OnGpu, Question
from opjudge.errors import CheckError
from opjudge.tracing.contents import NAMES

_LEAST_ELEMENTS = 1 << 15  # the host is done with fewer before a GPU has started


def place_of(tensor: Tensor, memory: Tensor | None = None) -> Place:
    """With `memory`, of a copy that starts there."""
    address = (tensor if memory is None else memory).data_ptr()
    layout = (NAMES[tensor.dtype], tuple(tensor.shape), tensor.stride(), address)
    return OnGpu(*layout, tensor.get_device()) if tensor.is_cuda else Place(*layout)


@cache
def _engine_reaches(device: torch.device) -> bool:
    if torch.version.hip:
        return False
    zero, given = torch.zeros(1, dtype=torch.float32, device=device), {"given": 0}
    torch.cuda.current_stream(device).synchronize()
    case = {"name": "trial", "op": "neg", "inputs": {"x": given}, "observed": {"trial": {"y": given}}}
    with closing(Context()) as context:
        try:
            context.check(Question(json.dumps(case), [place_of(zero)]))
        except CheckError:
            return False
    return True


def stay(tensors: Iterable[Tensor]) -> bool:
    """Whether the CUDA tensors among a call's are to be judged there."""
    on_gpu = [tensor for tensor in tensors if tensor.is_cuda]
    return (
        sum(tensor.numel() for tensor in on_gpu) >= _LEAST_ELEMENTS
        and os.environ.get("OPJUDGE_ENGINE") not in ("scalar", "openblas")
        and _engine_reaches(on_gpu[0].device)
    )
