import paddle
import paddle.nn.functional as F

paddle.set_device("cpu")

x = paddle.to_tensor([[[1.0, 2.0, 4.0]]], "float32")
grad_y = paddle.to_tensor([[[1.0, 0.0, 0.0]]], "float32")
x.stop_gradient = False
y = F.group_norm(x, 1, 1e-05, None, None)
[grad_x] = paddle.grad(y, [x], grad_y)
got = grad_x[0, 0, 1].item()
assert -0.34362125396728516 <= got <= -0.3436187505722046, f"got {got}, expected -0.343620001"
