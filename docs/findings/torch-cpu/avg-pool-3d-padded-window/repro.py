import torch
import torch.nn.functional as F

x = torch.full([1, 1, 2, 2, 2], 1.0, dtype=torch.float32)
y = F.avg_pool3d(x, kernel_size=[3, 3, 3], stride=[3, 3, 3], padding=[1, 1, 1], ceil_mode=False, count_include_pad=True)
