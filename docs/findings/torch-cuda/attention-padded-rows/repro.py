import torch
import torch.nn.functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

q = torch.ones(1, 2, 32, 67, dtype=torch.bfloat16, device="cuda")[..., :64]
with sdpa_kernel(SDPBackend.FLASH_ATTENTION):
    F.scaled_dot_product_attention(q, q, q)
torch.zeros(1, device="cuda").item()  # raises an error that a launch has left
