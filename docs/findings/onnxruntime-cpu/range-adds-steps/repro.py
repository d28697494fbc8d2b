import onnx
import onnxruntime

model = onnx.parser.parse_model("""
<
   ir_version: 9,
   opset_import: ["" : 20]
>
arange () => (float[] y)
   <float c0 =  {0}, float c1 =  {99.95}, float c2 =  {0.1}>
{
   y = Range (c0, c1, c2)
}""")
providers = ["CPUExecutionProvider"]
session = onnxruntime.InferenceSession(model.SerializeToString(), providers=providers)
[y] = session.run(None, {})
got = y[999].item()
assert 99.89997863769531 <= got <= 99.90001678466797, f"got {got}, expected 99.9"
