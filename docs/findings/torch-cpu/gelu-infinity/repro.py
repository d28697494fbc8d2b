from math import inf

import torch
import torch.nn.functional as F

x = torch.tensor([-inf, inf], dtype=torch.float32)
y = F.gelu(x, approximate='none')
got = y[0].item()
assert got == 0.0, f"got {got}, expected 0"
