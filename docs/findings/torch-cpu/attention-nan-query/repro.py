from math import nan

import torch
import torch.nn.functional as F

q = torch.tensor([[[[nan]]]], dtype=torch.float32)
k = torch.tensor([[[[0.0]]]], dtype=torch.float32)
v = torch.tensor([[[[1.0]]]], dtype=torch.float32)
y = F.scaled_dot_product_attention(q, k, v, None, is_causal=False, scale=None)
got = y[0, 0, 0, 0].item()
assert got != got, f"got {got}, expected nan"
