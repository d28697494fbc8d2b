import torch
import torch.nn.functional as F

x = torch.zeros([1, 2], device="cuda")
bias = torch.zeros(2, device="cuda", requires_grad=True)
y = F.batch_norm(x, torch.zeros(2, device="cuda"), torch.ones(2, device="cuda"), None, bias)
torch.autograd.grad(y, [bias], torch.ones_like(y))
