import numpy as np
import onnx
import onnxruntime

x = np.full([0, 1], 0, "float32")
model = onnx.parser.parse_model("""
<
   ir_version: 9,
   opset_import: ["" : 20]
>
topk (float[0,1] x) => (float[] y, int64[] indices)
   <int64[1] c0 =  {1}>
{
   y, indices = TopK <axis: int = -1, largest: int = 1> (x, c0)
}""")
providers = ["CPUExecutionProvider"]
session = onnxruntime.InferenceSession(model.SerializeToString(), providers=providers)
[y, indices] = session.run(None, {"x": x})
