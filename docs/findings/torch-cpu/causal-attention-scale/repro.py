import torch
import torch.nn.functional as F

q = torch.tensor([[[[1.0], [2.0]]]], dtype=torch.float32)
k = torch.tensor([[[[1.0], [2.0]]]], dtype=torch.float32)
v = torch.tensor([[[[1.0], [2.0]]]], dtype=torch.float32)
y = F.scaled_dot_product_attention(q, k, v, None, is_causal=True, scale=0)
got = y[0, 0, 0, 0].item()
assert 0.9999988675117493 <= got <= 1.0000011920928955, f"got {got}, expected 1"
