import numpy as np
import onnx
import onnxruntime

x = np.array([[[[1.0, 2.0]]]], "float32")
weight = np.full([1, 1, 1, 2], 1.0, "float32")
model = onnx.parser.parse_model("""
<
   ir_version: 9,
   opset_import: ["" : 20]
>
conv_transpose2d (float[1,1,1,2] x, float[1,1,1,2] weight) => (float[] y) {
   y = ConvTranspose <dilations: ints = [1, 2], group: int = 1, output_padding: ints = [0, 1], pads: ints = [0, 0, 0, 0], strides: ints = [1, 1]> (x, weight)
}""")
providers = ["CPUExecutionProvider"]
session = onnxruntime.InferenceSession(model.SerializeToString(), providers=providers)
[y] = session.run(None, {"x": x, "weight": weight})
got = y[0, 0, 0, 2].item()
assert 0.9999999403953552 <= got <= 1.0, f"got {got}, expected 1"
