import torch
import torch.nn.functional as F

x = torch.tensor([[[1.0, 2.0]]], dtype=torch.float32)
bias = torch.tensor([0.0], dtype=torch.float32)
grad_y = torch.full([1, 1, 2], 1.0, dtype=torch.float32)
bias.requires_grad_()
y = F.group_norm(x, 1, None, bias, 1e-05)
[grad_bias] = torch.autograd.grad(y, [bias], grad_y)
