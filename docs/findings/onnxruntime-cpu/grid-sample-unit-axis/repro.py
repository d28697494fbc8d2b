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


x = fenced(np.array([[[[7.0]]]], "float32"))
grid = fenced(np.array([[[[0.5, 0.5]]]], "float32"))
model = onnx.parser.parse_model("""
<
   ir_version: 9,
   opset_import: ["" : 20]
>
grid_sample (float[1,1,1,1] x, float[1,1,1,2] grid) => (float[] y) {
   y = GridSample <align_corners: int = 1, mode: string = "linear", padding_mode: string = "reflection"> (x, grid)
}""")
providers = ["CPUExecutionProvider"]
session = onnxruntime.InferenceSession(model.SerializeToString(), providers=providers)
[y] = session.run(None, {"x": x, "grid": grid})
got = y[0, 0, 0, 0].item()
assert 6.999991416931152 <= got <= 7.000008583068848, f"got {got}, expected 7"
