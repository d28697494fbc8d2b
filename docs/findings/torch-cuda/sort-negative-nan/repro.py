from math import nan

import torch

x = torch.full([41], 2.0, dtype=torch.float32, device="cuda")
x[0] = 1.0
x[1] = -nan
y, indices = torch.sort(x, dim=-1, descending=False, stable=False)
torch.zeros(1, device="cuda").item()  # raises an error that a launch has left
got = y[0].item()
assert got == 1.0, f"got {got}, expected 1"
