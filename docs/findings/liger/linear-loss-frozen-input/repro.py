import torch
import torch.nn.functional as F
from liger_kernel.transformers.functional import liger_fused_linear_cross_entropy

x, weight = torch.ones(2, 4, device="cuda"), torch.zeros(3, 4, device="cuda", requires_grad=True)
target = torch.tensor([0, 0], device="cuda")
(expected,) = torch.autograd.grad(F.cross_entropy(x @ weight.T, target), weight)
loss = liger_fused_linear_cross_entropy(x, weight, target)
(got,) = torch.autograd.grad(loss, weight, materialize_grads=True)
torch.testing.assert_close(got, expected)  # there was none, so got is all zeros
