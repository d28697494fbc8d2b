"""The arithmetic that a kernel is allowed without declaring it."""

from __future__ import annotations

from opjudge.adapter import Support
from opjudge.checking.reference import Trace
from opjudge.frameworks import torch_adapter
from opjudge.options import Options
from opjudge.tracing import graph

# PyTorch adds their gradients with atomics on the CPU too.
_INDEXING = {"index", "index_put"}
_PRODUCTS = {"matmul", "linear", "scaled_matmul"}


def _fp8_arithmetic(trace: Trace) -> set[str]:
    """Where both factors of a product were fp8, the kernel may use the tensor cores for that."""
    allowed, from_fp8 = set[str](), set[graph.Value]()
    for value in graph.ancestry(trace.results.values()):
        step = value.step
        if value.dtype in ("e4m3fn", "e5m2") or (step and from_fp8.intersection(step.operands)):
            from_fp8.add(value)
        if step and step.op in _PRODUCTS and from_fp8.issuperset(step.operands[:2]):
            allowed |= {"fp8_accumulator_128", *step.arithmetic}
    return allowed


def _of_pytorch(trace: Trace, device: str) -> set[str]:
    return {name for op, dtype in trace.ops for name in torch_adapter.arithmetic(op, dtype, device)}


def withholds_transform(trace: Trace, device: str, options: Options) -> bool:
    """Below f32 a transform is 20 times as noisy as a direct sum, and few kernels use one."""
    allowed = _of_pytorch(trace, device)
    if "transform" not in allowed or "transform" in options.arithmetic:
        return False
    return "tf32" in allowed or any(dtype in ("f16", "bf16") for _, dtype in trace.ops)


def support(trace: Trace, device: str, options: Options) -> Support:
    """What PyTorch's settings allow the reference, they allow the kernel, but for a half-precision sum."""
    allowed = _of_pytorch(trace, device) - torch_adapter.HALF_SUMS
    if device == "cuda":
        allowed |= _fp8_arithmetic(trace)
        allowed -= {"transform"} if withholds_transform(trace, device, options) else set()
    atomics = device == "cuda" or any(op in _INDEXING for op, _ in trace.ops)
    return Support(allowed | set(options.arithmetic), atomics if options.atomics is None else options.atomics)
