import paddle
import paddle.nn.functional as F

paddle.set_device("cpu")

x = paddle.to_tensor([-100.0, 1.0], "float32")
grad_y = paddle.full([2], 1.0, "float32")
x.stop_gradient = False
y = F.silu(x)
[grad_x] = paddle.grad(y, [x], grad_y)
got = grad_x[0].item()
assert -1.1872533300700876e-36 <= got <= 1.1872459760557469e-36, f"got {got}, expected -3.68287522e-42"
