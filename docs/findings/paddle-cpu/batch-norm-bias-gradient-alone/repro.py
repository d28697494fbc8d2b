import paddle
import paddle.nn.functional as F

paddle.set_device("cpu")

x = paddle.to_tensor([[1.0], [2.0]], "float32")
weight = paddle.to_tensor([1.0], "float32")
bias = paddle.to_tensor([0.0], "float32")
running_mean = paddle.to_tensor([0.0], "float32")
running_var = paddle.to_tensor([1.0], "float32")
grad_y = paddle.full([2, 1], 1.0, "float32")
bias.stop_gradient = False
mean, var = (running_mean.clone(), running_var.clone())
y, new_running_mean = (F.batch_norm(x, mean, var, weight, bias, False, 0.9, 1e-05), mean)
[grad_bias] = paddle.grad(y, [bias], grad_y)
assert grad_bias is not None and list(grad_bias.shape) == [1], grad_bias
