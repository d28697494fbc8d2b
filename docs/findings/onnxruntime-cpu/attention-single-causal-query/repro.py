import numpy as np
import onnx
import onnxruntime

q = np.array([[[[0.0]]]], "float32")
k = np.full([1, 1, 2, 1], 0.0, "float32")
v = np.array([[[[1.0], [3.0]]]], "float32")
model = onnx.parser.parse_model("""
<
   ir_version: 11,
   opset_import: ["" : 23]
>
attention (float[1,1,1,1] q, float[1,1,2,1] k, float[1,1,2,1] v) => (float[] y) {
   y = Attention <is_causal: int = 1> (q, k, v)
}""")
providers = ["CPUExecutionProvider"]
session = onnxruntime.InferenceSession(model.SerializeToString(), providers=providers)
[y] = session.run(None, {"q": q, "k": k, "v": v})
got = y[0, 0, 0, 0].item()
assert 0.9999988675117493 <= got <= 1.0000011920928955, f"got {got}, expected 1"
