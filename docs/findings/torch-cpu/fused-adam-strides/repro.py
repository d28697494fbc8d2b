import torch

param = torch.full([2, 2], 1.0, dtype=torch.float32)
gradient = torch.tensor([1.0, 1.0, -1.0, -1.0], dtype=torch.float32)
gradient = gradient.as_strided([2, 2], [1, 2])
exp_avg = torch.full([2, 2], 0.0, dtype=torch.float32)
exp_avg_sq = torch.full([2, 2], 0.0, dtype=torch.float32)
steps = [torch.tensor(1, dtype=torch.float32, device=param.device)]
torch._fused_adamw_([param], [gradient], [exp_avg], [exp_avg_sq], [], steps, amsgrad=False, maximize=False, lr=0.5, beta1=0.9, beta2=0.999, eps=1e-08, weight_decay=0.01)
new_param, new_exp_avg, new_exp_avg_sq = (param, exp_avg, exp_avg_sq)
got = new_param[0, 1].item()
assert 1.494466781616211 <= got <= 1.4955331087112427, f"got {got}, expected 1.495"
