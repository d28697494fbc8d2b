import torch
import torch.nn.functional as F

x = torch.full([65536, 2], 1.0, dtype=torch.float32, device="cuda")
grad_y = torch.full([65536, 4], 1.0, dtype=torch.float32, device="cuda")
x.requires_grad_()
y = F.pad(x, [1, 1], 'reflect', 0)
[grad_x] = torch.autograd.grad(y, [x], grad_y)
torch.zeros(1, device="cuda").item()  # raises an error that a launch has left
