import paddle

paddle.set_device("cpu")

x = paddle.full([2], 1.0, "float32")
mat1 = paddle.full([2, 2], 1.0, "float32")
mat2 = paddle.full([2, 2], 1.0, "float32")
grad_y = paddle.to_tensor([[0.85830677, 0.49893534], [-0.4681834, -0.5558896]], "float32")
mat1.stop_gradient = False
y = paddle.addmm(x, mat1, mat2, beta=1, alpha=1)
[grad_mat1] = paddle.grad(y, [mat1], grad_y)
