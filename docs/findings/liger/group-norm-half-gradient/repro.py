import torch
from liger_kernel.transformers.functional import liger_group_norm

options = {"dtype": torch.bfloat16, "device": "cuda", "requires_grad": True}
x, weight, bias = torch.randn(1000, 2, 16, **options), torch.ones(2, **options), torch.zeros(2, **options)
y = liger_group_norm(x, weight, bias, 2, 1, 1e-5)
y.backward(torch.full_like(y, 1 / 16))
torch.testing.assert_close(bias.grad, torch.full_like(bias, 1000))  # it is 256
