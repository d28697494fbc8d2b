import torch
import torch.nn.functional as F

q = torch.zeros([1, 65536, 1, 1], dtype=torch.float16, device="cuda")
F.scaled_dot_product_attention(q, q, q)
torch.zeros(1, device="cuda").item()  # raises an error that a launch has left
