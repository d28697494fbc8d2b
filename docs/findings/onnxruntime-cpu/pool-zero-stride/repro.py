import numpy as np
import onnx
import onnxruntime

x = np.array([[[[1.0]]]], "float32")
model = onnx.parser.parse_model("""
<
   ir_version: 9,
   opset_import: ["" : 20]
>
max_pool2d (float[1,1,1,1] x) => (float[] y)
   <int64 c0 =  {1}>
{
   y, t0_1 = MaxPool <ceil_mode: int = 0, dilations: ints = [1, 1], kernel_shape: ints = [1, 1], pads: ints = [0, 0, 0, 0], strides: ints = [0, 0]> (x)
   t1_0 = Mod (t0_1, c0)
}""")
providers = ["CPUExecutionProvider"]
session = onnxruntime.InferenceSession(model.SerializeToString(), providers=providers)
[y] = session.run(None, {"x": x})
