from math import nan

import numpy as np
import onnx
import onnxruntime

x = np.array([0.0, nan], "float64")
model = onnx.parser.parse_model("""
<
   ir_version: 9,
   opset_import: ["" : 20]
>
log_softmax (double[2] x) => (double[] y) {
   y = LogSoftmax <axis: int = -1> (x)
}""")
providers = ["CPUExecutionProvider"]
session = onnxruntime.InferenceSession(model.SerializeToString(), providers=providers)
[y] = session.run(None, {"x": x})
got = y[0].item()
assert got != got, f"got {got}, expected nan"
