import torch
import torch.nn.functional as F

theta = torch.full([1, 2, 3], 0.0, dtype=torch.float16)
y = F.affine_grid(theta, [1, 1, 1, 2], False)
