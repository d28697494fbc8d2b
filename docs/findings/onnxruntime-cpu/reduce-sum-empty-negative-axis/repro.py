import numpy as np
import onnx
import onnxruntime

x = np.full([0, 2], 0, "float32")
model = onnx.parser.parse_model("""
<
   ir_version: 9,
   opset_import: ["" : 20]
>
sum (float[0,2] x) => (float[] y)
   <int64[1] c0 =  {-1}>
{
   y = ReduceSum <keepdims: int = 1> (x, c0)
}""")
providers = ["CPUExecutionProvider"]
session = onnxruntime.InferenceSession(model.SerializeToString(), providers=providers)
[y] = session.run(None, {"x": x})
assert y is not None and list(y.shape) == [0, 1], y
