import paddle

paddle.set_device("cpu")

x = paddle.to_tensor([0.0], "float64")
mat1 = paddle.to_tensor([[1.0]], "float64")
mat2 = paddle.to_tensor([[1.0]], "float64")
y = paddle.addmm(x, mat1, mat2, beta=1, alpha=0.3)
got = y[0, 0].item()
assert 0.2999999999999997 <= got <= 0.30000000000000027, f"got {got}, expected 0.3"
