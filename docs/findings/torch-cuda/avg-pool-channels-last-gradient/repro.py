import torch
import torch.nn.functional as F

x = torch.full([18], 1.0, dtype=torch.float32, device="cuda")
x = x.as_strided([1, 2, 3, 3], [18, 1, 6, 2])
grad_y = torch.full([1, 2, 2, 2], 1.0, dtype=torch.float32, device="cuda")
x.requires_grad_()
y = F.avg_pool2d(x, kernel_size=[3, 3], stride=[2, 2], padding=[1, 1], ceil_mode=False, count_include_pad=True)
[grad_x] = torch.autograd.grad(y, [x], grad_y)
torch.zeros(1, device="cuda").item()  # raises an error that a launch has left
got = grad_x[0, 0, 2, 2].item()
assert 0.11111107468605042 <= got <= 0.11111114919185638, f"got {got}, expected 0.111111111"
