import torch
import torch.nn.functional as F

x = torch.full([8], -1.0, dtype=torch.float32)
x = x.as_strided([1, 2, 2, 2], [8, 1, 4, 2])
target = torch.full([1, 2, 2], 0, dtype=torch.int64)
grad_y = torch.tensor(0.45137247, dtype=torch.float32)
x.requires_grad_()
y = F.nll_loss(x, target, None, reduction='mean', ignore_index=-100)
[grad_x] = torch.autograd.grad(y, [x], grad_y)
