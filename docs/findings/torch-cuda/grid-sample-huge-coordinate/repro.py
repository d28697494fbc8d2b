import torch
import torch.nn.functional as F

x = torch.full([1, 1, 4, 4], 1.0, dtype=torch.float32, device="cuda")
grid = torch.full([1, 1, 1, 2], 1e+20, dtype=torch.float32, device="cuda")
y = F.grid_sample(x, grid, 'bilinear', 'zeros', True)
torch.zeros(1, device="cuda").item()  # raises an error that a launch has left
got = y[0, 0, 0, 0].item()
assert got == 0.0, f"got {got}, expected 0"
