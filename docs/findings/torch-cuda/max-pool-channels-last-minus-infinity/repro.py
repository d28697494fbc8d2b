import torch
import torch.nn.functional as F

x = torch.full([1, 2, 2, 4], -torch.inf, device="cuda").contiguous(memory_format=torch.channels_last)
_, indices = F.max_pool2d(x, 2, return_indices=True)
assert indices[0, 0, 0, 1].item() == 2, indices
