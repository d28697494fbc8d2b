from math import inf

import paddle

paddle.set_device("cpu")

x = paddle.full([2], -inf, "float32")
y = paddle.logsumexp(x, None, False)
got = y.item()
assert got == -inf, f"got {got}, expected -inf"
