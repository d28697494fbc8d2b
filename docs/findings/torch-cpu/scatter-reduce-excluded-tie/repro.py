import torch

x = torch.tensor([2.0], dtype=torch.float32)
index = torch.tensor([0], dtype=torch.int64)
src = torch.tensor([2.0], dtype=torch.float32)
grad_y = torch.tensor([1.0], dtype=torch.float32)
src.requires_grad_()
y = torch.scatter_reduce(x, -1, index, src, reduce='amax', include_self=False)
[grad_src] = torch.autograd.grad(y, [src], grad_y)
got = grad_src[0].item()
assert got == 1.0, f"got {got}, expected 1"
