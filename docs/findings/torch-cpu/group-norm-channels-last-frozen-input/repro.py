import torch
import torch.nn.functional as F

x = torch.tensor([0.0, 0.0, 1.0, 1.0], dtype=torch.float32)
x = x.as_strided([1, 2, 1, 2], [4, 1, 4, 2])
weight = torch.full([2], 1.0, dtype=torch.float32)
bias = torch.full([2], 0.0, dtype=torch.float32)
grad_y = torch.full([4], 1.0, dtype=torch.float32)
grad_y = grad_y.as_strided([1, 2, 1, 2], [4, 1, 4, 2])
bias.requires_grad_()
y = F.group_norm(x, 1, weight, bias, 1e-05)
[grad_bias] = torch.autograd.grad(y, [bias], grad_y)
