import torch

a = torch.full([1, 16], 1.0, dtype=torch.float8_e4m3fn, device="cuda")
b = torch.full([16, 16], 1.0, dtype=torch.float8_e4m3fn, device="cuda")
scale_a = torch.tensor(1.0, dtype=torch.float32, device="cuda")
scale_b = torch.tensor(1.0, dtype=torch.float32, device="cuda")
bias = torch.tensor([0.0, 0.0, 1.0, 0.0, 2.0, 0.0, 3.0, 0.0, 4.0, 0.0, 5.0, 0.0, 6.0, 0.0, 7.0, 0.0, 8.0, 0.0, 9.0, 0.0, 10.0, 0.0, 11.0, 0.0, 12.0, 0.0, 13.0, 0.0, 14.0, 0.0, 15.0], dtype=torch.bfloat16, device="cuda")
bias = bias.as_strided([16], [2])
scale_a, scale_b = (scale_a.contiguous(), scale_b.contiguous())
dtype = getattr(torch, 'bfloat16')
y = torch._scaled_mm(a.contiguous(), b.contiguous().t(), scale_a, scale_b.t(), bias, out_dtype=dtype)
torch.zeros(1, device="cuda").item()  # raises an error that a launch has left
got = y[0, 1].item()
assert 16.875 <= got <= 17.125, f"got {got}, expected 17"
