import torch
from liger_kernel.transformers.functional import liger_fused_linear_cross_entropy

# With these sizes each token is a chunk of its own.
tokens, width, classes = 1024, 8, 8192
x = torch.ones(tokens, width, dtype=torch.bfloat16, device="cuda", requires_grad=True)
weight = torch.zeros(classes, width, dtype=torch.bfloat16, device="cuda", requires_grad=True)
liger_fused_linear_cross_entropy(x, weight, torch.zeros(tokens, dtype=torch.int64, device="cuda")).backward()
torch.testing.assert_close(weight.grad[0].float(), torch.full((width,), -1.0, device="cuda"), rtol=0.01, atol=0)
