import torch
import torch.nn.functional as F

x = torch.tensor([[[[0.0, 1.0, 3.0]], [[2.0, 0.0, 1.0]]]], dtype=torch.float32)
grad_y = torch.tensor([0.0, 1.0, 0.0, 0.0, 0.0, 0.0], dtype=torch.float32)
grad_y = grad_y.as_strided([1, 2, 1, 3], [6, 1, 6, 2])
x.requires_grad_()
y = F.instance_norm(x, weight=None, bias=None, eps=1e-05)
[grad_x] = torch.autograd.grad(y, [x], grad_y)
got = grad_x[0, 0, 0, 0].item()
assert -4.203895392974451e-45 <= got <= 4.203895392974451e-45, f"got {got}, expected 0"
