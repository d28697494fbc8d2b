"""Write kernels in Python for opjudge to judge: see Kernels."""

from opjudge.call import Call, Tensor
from opjudge.kernels import Kernels

__all__ = ["Call", "Kernels", "Tensor"]
