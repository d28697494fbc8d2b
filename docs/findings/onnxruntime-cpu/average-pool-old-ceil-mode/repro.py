import numpy as np
import onnx
import onnxruntime

x = np.full([1, 1, 3], 1.0, "float32")
model = onnx.parser.parse_model("""
<
   ir_version: 8,
   opset_import: ["" : 18]
>
avg_pool1d (float[1,1,3] x) => (float[] y) {
   y = AveragePool <ceil_mode: int = 1, count_include_pad: int = 1, kernel_shape: ints = [2], pads: ints = [0, 0], strides: ints = [2]> (x)
}""")
providers = ["CPUExecutionProvider"]
session = onnxruntime.InferenceSession(model.SerializeToString(), providers=providers)
[y] = session.run(None, {"x": x})
got = y[0, 0, 1].item()
assert 0.9999995827674866 <= got <= 1.0000004768371582, f"got {got}, expected 1"
