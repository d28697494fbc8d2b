import torch
import torch.nn.functional as F
from liger_kernel.transformers.functional import liger_cross_entropy

logits = torch.arange(6.0, device="cuda").view(3, 2).T.requires_grad_()
target = torch.tensor([0, 2], device="cuda")
(expected,) = torch.autograd.grad(F.cross_entropy(logits, target), logits)
(got,) = torch.autograd.grad(liger_cross_entropy(logits, target), logits)
torch.testing.assert_close(got, expected)  # got is the logits themselves
