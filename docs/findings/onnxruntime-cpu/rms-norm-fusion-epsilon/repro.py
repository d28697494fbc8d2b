import numpy as np
import onnx
import onnxruntime

x = np.full([1, 2], 1.0, "float16")
weight = np.full([2], 1.0, "float16")
model = onnx.parser.parse_model("""
<
   ir_version: 8,
   opset_import: ["" : 17]
>
spelt_rms_norm (float16[1,2] x, float16[2] weight) => (float16[] y, float16[] other) {
   _2 = Identity ("#0.c0")
   _3 = Pow (x, _2)
   _4 = ReduceMean <axes: ints = [-1], keepdims: int = 1> (_3)
   _5 = Identity ("#3.c0")
   _6 = Add (_4, _5)
   _7 = Sqrt (_6)
   _8 = Div (x, _7)
   y = Mul (_8, weight)
   _10 = Identity ("#8.c0")
   other = Add (x, _10)
}""")
model.graph.initializer.append(onnx.numpy_helper.from_array(np.array(2.0, "float16"), "#0.c0"))
model.graph.initializer.append(onnx.numpy_helper.from_array(np.array(0.25, "float16"), "#3.c0"))
model.graph.initializer.append(onnx.numpy_helper.from_array(np.array(0.25, "float16"), "#8.c0"))
providers = ["CPUExecutionProvider"]
session = onnxruntime.InferenceSession(model.SerializeToString(), providers=providers)
[y, other] = session.run(None, {"x": x, "weight": weight})
got = y[0, 0].item()
assert 0.89306640625 <= got <= 0.89599609375, f"got {got}, expected 0.894427191"
