import paddle
import paddle.nn.functional as F

paddle.set_device("cpu")

x = paddle.to_tensor([[[[1.0, 2.0]]]], "float32")
grid = paddle.full([1, 1, 1, 2], 0.0, "float32")
grad_y = paddle.to_tensor([[[[1.0]]]], "float32")
grid.stop_gradient = False
y = F.grid_sample(x, grid, mode='bilinear', padding_mode='zeros', align_corners=False)
[grad_grid] = paddle.grad(y, [grid], grad_y)
