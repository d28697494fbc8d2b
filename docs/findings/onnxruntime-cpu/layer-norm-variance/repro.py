import numpy as np
import onnx
import onnxruntime

x = np.array([[9999.0, 10001.0]], "float32")
weight = np.full([2], 1.0, "float32")
model = onnx.parser.parse_model("""
<
   ir_version: 9,
   opset_import: ["" : 20]
>
layer_norm (float[1,2] x, float[2] weight) => (float[] y) {
   y = LayerNormalization <axis: int = -1, epsilon: float = 1e-05, stash_type: int = 1> (x, weight)
}""")
providers = ["CPUExecutionProvider"]
session = onnxruntime.InferenceSession(model.SerializeToString(), providers=providers)
[y] = session.run(None, {"x": x, "weight": weight})
got = y[0, 0].item()
assert -1.0070515871047974 <= got <= -0.9929384589195251, f"got {got}, expected -0.999995"
