import torch
import torch.nn.functional as F

index = torch.full([300], 0, dtype=torch.int64)
weight = torch.tensor([[1.0]], dtype=torch.bfloat16)
grad_y = torch.full([300, 1], 1.0, dtype=torch.bfloat16)
weight.requires_grad_()
y = F.embedding(index, weight, None)
[grad_weight] = torch.autograd.grad(y, [weight], grad_y)
got = grad_weight[0, 0].item()
assert got == 300.0, f"got {got}, expected 300"
