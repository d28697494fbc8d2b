"""Two kernels on NumPy arrays: opjudge run --backend examples/numpy_kernels.py"""

import numpy as np

import opjudge


def softmax(x, *, dim):
    e = np.exp(x - x.max(dim, keepdims=True, initial=-np.inf))
    return e / e.sum(dim, keepdims=True)


def softmax_backward(grad_y, x, *, dim, y):
    return y * (grad_y - (grad_y * y).sum(dim, keepdims=True))


def relu(x, *, out):  # `out` lies between guard pages, so stray writes are caught
    np.maximum(x, 0, out=out)


backend = opjudge.Kernels(
    forward={"softmax": softmax, "relu": relu},
    backward={"softmax": softmax_backward},
    dtypes=["f32", "f64"],
)
