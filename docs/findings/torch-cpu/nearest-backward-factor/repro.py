import torch
import torch.nn.functional as F

x = torch.full([1, 1, 2], 1.0, dtype=torch.float32)
grad_y = torch.full([1, 1, 4], 1.0, dtype=torch.float32)
x.requires_grad_()
y = F.interpolate(x, align_corners=None, size=None, scale_factor=[2.1], mode='nearest', antialias=False)
[grad_x] = torch.autograd.grad(y, [x], grad_y)
got = grad_x[0, 0, 1].item()
assert got == 1.0, f"got {got}, expected 1"
