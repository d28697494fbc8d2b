from math import nan

import paddle
import paddle.nn.functional as F

paddle.set_device("cpu")

x = paddle.to_tensor([nan], "float32")
y = F.relu(x)
got = y[0].item()
assert got != got, f"got {got}, expected nan"
