import ctypes
import mmap

import numpy as np
import onnx
import onnxruntime


def fenced(array):
    """A copy that ends at an unmapped page, with NaNs on its other side."""
    size = (array.nbytes // mmap.PAGESIZE + 3) * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, size), np.uint8)
    memory[:] = 0xFF
    for page in (0, size - mmap.PAGESIZE):
        ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + page), mmap.PAGESIZE, 0)
    copy = np.ndarray(array.shape, array.dtype, memory, size - mmap.PAGESIZE - array.nbytes)
    copy[...] = array
    return copy


x = fenced(np.array([[[[1.0]]]], "float32"))
weight = fenced(np.array([[[[1.0]]], [[[1.0]]], [[[1.0]]], [[[1.0]]], [[[1.0]]], [[[1.0]]], [[[1.0]]], [[[1.0]]]], "float32"))
bias = fenced(np.array([1.0], "float32"))
model = onnx.parser.parse_model("""
<
   ir_version: 9,
   opset_import: ["" : 20]
>
conv2d (float[1,1,1,1] x, float[8,1,1,1] weight, float[1] bias) => (float[] y) {
   y = Conv <dilations: ints = [1, 1], group: int = 1, pads: ints = [0, 0, 0, 0], strides: ints = [1, 1]> (x, weight, bias)
}""")
providers = ["CPUExecutionProvider"]
session = onnxruntime.InferenceSession(model.SerializeToString(), providers=providers)
[y] = session.run(None, {"x": x, "weight": weight, "bias": bias})
