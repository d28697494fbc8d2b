import torch

param = torch.full([32], 1.0, dtype=torch.bfloat16)
gradient = torch.full([32], 1.0, dtype=torch.bfloat16)
torch._fused_sgd_([param], [gradient], [], momentum=0, is_first_step=False, lr=0.5, dampening=0, weight_decay=0, nesterov=False, maximize=False)
new_param, new_momentum_buffer = (param, None)
got = new_param[0].item()
assert 0.498046875 <= got <= 0.50390625, f"got {got}, expected 0.5"
