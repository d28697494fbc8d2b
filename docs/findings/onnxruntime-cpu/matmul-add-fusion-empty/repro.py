import numpy as np
import onnx
import onnxruntime

x = np.full([1, 2, 0], 0, "float32")
weight = np.full([1, 0], 0, "float32")
bias = np.array([1.0], "float32")
model = onnx.parser.parse_model("""
<
   ir_version: 9,
   opset_import: ["" : 20]
>
linear (float[1,2,0] x, float[1,0] weight, float[1] bias) => (float[] y) {
   t0_0 = Transpose (weight)
   t1_0 = MatMul (x, t0_0)
   y = Add (t1_0, bias)
}""")
providers = ["CPUExecutionProvider"]
session = onnxruntime.InferenceSession(model.SerializeToString(), providers=providers)
[y] = session.run(None, {"x": x, "weight": weight, "bias": bias})
