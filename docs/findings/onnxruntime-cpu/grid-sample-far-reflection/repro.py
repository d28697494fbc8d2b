import numpy as np
import onnx
import onnxruntime

x = np.array([[[[1.0, 2.0], [3.0, 4.0]]]], "float32")
grid = np.array([[[[10000000000.0, 0.0]]]], "float32")
model = onnx.parser.parse_model("""
<
   ir_version: 9,
   opset_import: ["" : 20]
>
grid_sample (float[1,1,2,2] x, float[1,1,1,2] grid) => (float[] y) {
   y = GridSample <align_corners: int = 0, mode: string = "linear", padding_mode: string = "reflection"> (x, grid)
}""")
providers = ["CPUExecutionProvider"]
session = onnxruntime.InferenceSession(model.SerializeToString(), providers=providers)
[y] = session.run(None, {"x": x, "grid": grid})
