import torch

x = torch.tensor([1.0078125], dtype=torch.bfloat16)
torch._foreach_mul_([x], 0.998)
got = x[0].item()
assert got == 1.0078125, f"got {got}, expected 1.00579687"
