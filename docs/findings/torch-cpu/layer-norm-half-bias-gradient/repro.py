import torch
import torch.nn.functional as F

x = torch.zeros([65536, 1], dtype=torch.bfloat16)
weight, bias = torch.ones(1), torch.zeros(1, requires_grad=True)
y = F.layer_norm(x, [1], weight, bias)
[grad_bias] = torch.autograd.grad(y, [bias], torch.ones_like(y))
got = grad_bias[0].item()
assert got == 65536.0, f"got {got}, expected 65536"
