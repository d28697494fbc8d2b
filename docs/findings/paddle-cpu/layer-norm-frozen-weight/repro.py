import paddle
import paddle.nn.functional as F

paddle.set_device("cpu")

x = paddle.to_tensor([[1.0, 2.0, 4.0]], "float32")
weight = paddle.full([3], 2.0, "float32")
grad_y = paddle.to_tensor([[1.0, 0.0, 0.0]], "float32")
x.stop_gradient = False
y = F.layer_norm(x, [3], weight, None, 1e-05)
[grad_x] = paddle.grad(y, [x], grad_y)
got = grad_x[0, 1].item()
assert -0.6872425675392151 <= got <= -0.6872374415397644, f"got {got}, expected -0.687240003"
