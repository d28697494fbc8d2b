import torch
import torch.nn.functional as F

x = torch.randn(361, device="cuda")[1:].view(3, 5, 3, 8).permute(0, 3, 1, 2)
weight = torch.ones(9, device="cuda")[1:]
F.batch_norm(x, None, None, weight, weight, training=True)
torch.zeros(1, device="cuda").item()  # raises an error that a launch has left
