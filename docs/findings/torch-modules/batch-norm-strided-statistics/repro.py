import torch
import torch.nn.functional as F

x, weight = torch.ones(2, 3, 4, 4, device="cuda"), torch.ones(3, device="cuda")
mean, var = torch.zeros(6, device="cuda")[::2], torch.ones(6, device="cuda")[::2]
F.batch_norm(x, mean, var, weight, weight, training=True, momentum=0.5)
torch.testing.assert_close(mean, torch.full_like(mean, 0.5))  # it is still 0
