import paddle

paddle.set_device("cpu")

a = paddle.full([3, 2, 2], 1.0, "float32")
b = paddle.full([2, 3, 2, 2], 1.0, "float32")
grad_y = paddle.full([2, 3, 2, 2], 1.0, "float32")
a.stop_gradient = False
b.stop_gradient = False
y = paddle.matmul(a, b)
[grad_a, grad_b] = paddle.grad(y, [a, b], grad_y)
