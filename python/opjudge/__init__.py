"""Judge a kernel against a PyTorch reference (assert_correct), or write a backend in Python (Kernels)."""

from opjudge.api import assert_correct, check, fuzz, watch
from opjudge.call import Call, Tensor
from opjudge.errors import CheckError, Untraceable
from opjudge.kernels import Kernels
from opjudge.result import Result

__all__ = [
    "Call",
    "CheckError",
    "Kernels",
    "Result",
    "Tensor",
    "Untraceable",
    "assert_correct",
    "check",
    "fuzz",
    "watch",
]
