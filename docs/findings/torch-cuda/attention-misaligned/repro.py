import torch
import torch.nn.functional as F

q = torch.ones(1025, device="cuda")[1:].view(1, 2, 32, 16)
F.scaled_dot_product_attention(q, q, q)
torch.zeros(1, device="cuda").item()  # raises an error that a launch has left
