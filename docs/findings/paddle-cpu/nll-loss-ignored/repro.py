import paddle
import paddle.nn.functional as F

paddle.set_device("cpu")

x = paddle.full([100000, 1], -1.0, "float32")
target = paddle.full([100000], -100, "int64")
y = F.nll_loss(x, target, None, reduction='mean', ignore_index=-100)
