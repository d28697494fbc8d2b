import torch
import torch.nn.functional as F

index = torch.tensor([0, 1, 2], dtype=torch.int64, device="cuda")
weight = torch.full([4, 0], 0, dtype=torch.float32, device="cuda")
grad_y = torch.full([3, 0], 0, dtype=torch.float32, device="cuda")
weight.requires_grad_()
y = F.embedding(index, weight, None)
[grad_weight] = torch.autograd.grad(y, [weight], grad_y)
torch.zeros(1, device="cuda").item()  # raises an error that a launch has left
