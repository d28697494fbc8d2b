import paddle
import paddle.nn.functional as F

paddle.set_device("cpu")

x = paddle.to_tensor([[[[1.0, 2.0, 3.0]]]], "float32")
y = F.interpolate(x, size=[1, 1], scale_factor=None, mode='bilinear', align_corners=False)
got = y[0, 0, 0, 0].item()
assert 1.9999953508377075 <= got <= 2.000004529953003, f"got {got}, expected 2"
