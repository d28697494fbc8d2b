import torch
import torch.nn.functional as F

x = torch.tensor([9999.0, 9999.0, 10001.0, 10001.0], dtype=torch.float32)
x = x.as_strided([1, 2, 1, 2], [4, 1, 4, 2])
y = F.group_norm(x, 1, None, None, 1e-05)
got = y[0, 0, 0, 1].item()
assert 0.9911382794380188 <= got <= 1.0088517665863037, f"got {got}, expected 0.999995"
