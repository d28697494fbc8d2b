import torch
import torch.nn.functional as F

x = torch.tensor([[[[0.0], [1.0], [2.0]]]], dtype=torch.float32)
y = F.interpolate(x, align_corners=None, size=[2, 1], scale_factor=None, mode='bilinear', antialias=True)
got = y[0, 0, 1, 0].item()
assert 1.6249966621398926 <= got <= 1.6250033378601074, f"got {got}, expected 1.625"
