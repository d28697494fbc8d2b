import paddle
import paddle.nn.functional as F

paddle.set_device("cpu")

x = paddle.full([1, 1, 1, 2], 5.0, "float32")
grid = paddle.to_tensor([[[[1.0, 0.0]]]], "float32")
grad_y = paddle.to_tensor([[[[1.0]]]], "float32")
x.stop_gradient = False
grid.stop_gradient = False
y = F.grid_sample(x, grid, mode='bilinear', padding_mode='border', align_corners=True)
[grad_x, grad_grid] = paddle.grad(y, [x, grid], grad_y)
got = grad_grid[0, 0, 0, 0].item()
assert -2.6822108338819817e-06 <= got <= 2.6822108338819817e-06, f"got {got}, expected 0"
