import torch
import torch.nn.functional as F

x = torch.full([1, 1, 1, 258], 0.0, dtype=torch.bfloat16)
x[0, 0, 0, 257] = 1.0
y, indices = F.adaptive_max_pool2d(x, [1, 1], True)
got = indices[0, 0, 0, 0].item()
assert got == 257.0, f"got {got}, expected 257"
