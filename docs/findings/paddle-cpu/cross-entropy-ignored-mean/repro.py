import paddle
import paddle.nn.functional as F

paddle.set_device("cpu")

x = paddle.full([2, 2], 0.0, "float32")
target = paddle.to_tensor([0, -100], "int64")
y = F.cross_entropy(x, target, None, axis=-1, reduction='mean', ignore_index=-100, label_smoothing=0)
got = y.item()
assert 0.6931460499763489 <= got <= 0.6931482553482056, f"got {got}, expected 0.693147181"
