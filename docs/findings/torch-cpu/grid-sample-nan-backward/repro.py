from math import nan

import torch
import torch.nn.functional as F

x = torch.tensor([[[[1.0]]]], dtype=torch.float32)
grid = torch.tensor([[[[nan, 0.0]]]], dtype=torch.float32)
grad_y = torch.tensor([[[[1.0]]]], dtype=torch.float32)
x.requires_grad_()
y = F.grid_sample(x, grid, 'bilinear', 'border', False)
[grad_x] = torch.autograd.grad(y, [x], grad_y)
