from math import inf

import numpy as np
import onnx
import onnxruntime

x = np.array([[[0.0]], [[inf]]], "float32")
model = onnx.parser.parse_model("""
<
   ir_version: 9,
   opset_import: ["" : 20]
>
interpolate (float[2,1,1] x) => (float[] y)
   <int64[3] c0 =  {2,1,2}>
{
   y = Resize <coordinate_transformation_mode: string = "half_pixel", mode: string = "linear"> (x, "", "", c0)
}""")
providers = ["CPUExecutionProvider"]
session = onnxruntime.InferenceSession(model.SerializeToString(), providers=providers)
[y] = session.run(None, {"x": x})
got = y[0, 0, 0].item()
assert -7.052966104933725e-38 <= got <= 7.052966104933725e-38, f"got {got}, expected 0"
