import paddle
import paddle.nn.functional as F

paddle.set_device("cpu")

x = paddle.to_tensor([0.0, -100.0], "float32")
y = F.log_softmax(x, -1)
got = y[1].item()
assert -100.00001525878906 <= got <= -99.99998474121094, f"got {got}, expected -100"
