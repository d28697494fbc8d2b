import torch
import torch.nn.functional as F

x = torch.full([1, 2], 1e+16, dtype=torch.float32)
grad_y = torch.tensor([[1.0, 0.0]], dtype=torch.float32)
x.requires_grad_()
y = F.rms_norm(x, [2], None, None)
[grad_x] = torch.autograd.grad(y, [x], grad_y)
got = grad_x[0, 1].item()
assert -5.000017620540904e-17 <= got <= -4.9999822172106865e-17, f"got {got}, expected -4.99999986e-17"
