import numpy as np
import onnx
import onnxruntime

x = np.full([1, 1, 2, 1], 1.0, "float32")
model = onnx.parser.parse_model("""
<
   ir_version: 9,
   opset_import: ["" : 20]
>
avg_pool2d (float[1,1,2,1] x) => (float[] y) {
   y = AveragePool <ceil_mode: int = 0, count_include_pad: int = 1, kernel_shape: ints = [2, 1], pads: ints = [1, 0, 1, 0], strides: ints = [2, 1]> (x)
}""")
providers = ["CPUExecutionProvider"]
session = onnxruntime.InferenceSession(model.SerializeToString(), providers=providers)
[y] = session.run(None, {"x": x})
got = y[0, 0, 1, 0].item()
assert 0.4999997913837433 <= got <= 0.5000002384185791, f"got {got}, expected 0.5"
