"""A device of PyTorch's, `toy`, with a few kernels in NumPy. Its tanh is wrong beyond 3."""

import numpy as np
import torch
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

_setup_privateuseone_for_python_backend("toy")
kernels = torch.library.Library("aten", "IMPL")


def on_device(array, dtype=torch.float32):
    tensor = torch._C._acc.create_empty_tensor(array.shape, dtype)
    tensor.array = array
    return tensor


def empty(size, *_strides, dtype=None, **_options):
    return on_device(np.zeros(size, np.float32), dtype or torch.float32)


def copy_from(source, target, _non_blocking=False):
    array = source.detach().numpy() if source.is_cpu else source.array
    (target.numpy() if target.is_cpu else target.array)[...] = array
    return target


for name, kernel in {
    "empty.memory_format": empty,
    "empty_strided": empty,
    "_copy_from": copy_from,
    "detach": lambda x: on_device(x.array),
    "exp": lambda x: on_device(np.exp(x.array)),
    "tanh": lambda x: on_device(np.asarray(np.tanh(np.minimum(x.array, 3)))),
}.items():
    kernels.impl(name, kernel, "PrivateUse1")
