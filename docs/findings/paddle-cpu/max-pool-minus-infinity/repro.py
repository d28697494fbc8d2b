from math import inf

import paddle
import paddle.nn.functional as F

paddle.set_device("cpu")

x = paddle.to_tensor([[[[-inf]]]], "float32")
y, indices = F.max_pool2d(x, return_mask=True, kernel_size=[1, 1], stride=[1, 1], padding=[0, 0], ceil_mode=False)
y, indices = (y, indices.astype('int64'))
got = y[0, 0, 0, 0].item()
assert got == -inf, f"got {got}, expected -inf"
