import torch

x = torch.full([300, 2], 1.0, dtype=torch.bfloat16, device="cuda")
y = torch.cumsum(x, 0)
torch.zeros(1, device="cuda").item()  # raises an error that a launch has left
got = y[299, 0].item()
assert got == 300.0, f"got {got}, expected 300"
