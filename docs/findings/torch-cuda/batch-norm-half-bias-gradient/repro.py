import torch
import torch.nn.functional as F

x = torch.zeros([3, 1, 4096], dtype=torch.bfloat16, device="cuda")
weight, bias = torch.ones(1, device="cuda"), torch.zeros(1, device="cuda", requires_grad=True)
y = F.batch_norm(x, None, None, weight, bias, training=True)
[grad_bias] = torch.autograd.grad(y, [bias], torch.full_like(y, 255 / 256))
got = grad_bias[0].item()
assert got == 12240.0, f"got {got}, expected 12240"
