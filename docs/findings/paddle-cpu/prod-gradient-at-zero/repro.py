import paddle

paddle.set_device("cpu")

x = paddle.to_tensor([0.0, 3.0], "float32")
grad_y = paddle.to_tensor(1.0, "float32")
x.stop_gradient = False
y = paddle.prod(x, None, False)
[grad_x] = paddle.grad(y, [x], grad_y)
got = grad_x[0].item()
assert 2.9999992847442627 <= got <= 3.0000007152557373, f"got {got}, expected 3"
