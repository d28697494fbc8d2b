"""The kernel under test, as a backend."""

from __future__ import annotations

import reprlib
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from opjudge import abi
from opjudge.adapter import Adapter, Job, Support
from opjudge.call import Call, Declined, Failure, Misdeclared, Overran
from opjudge.call import Tensor as Place
from opjudge.checking.allocations import Allocations
from opjudge.checking.arguments import Arguments, Filled, results_in
from opjudge.checking.modules import Attributes
from opjudge.checking.reference import Promise
from opjudge.libraries.torch_library import TorchLibrary
from opjudge.server import DEFECTS

_NAN_PAIR = 0x7FFA  # the harness's usual poison


@dataclass
class Kernel:
    function: Callable[..., Any]
    arguments: Arguments
    promise: Promise
    support: Support
    strides: dict[str, tuple[int, ...]]  # as the caller gave them
    elsewhere: dict[str, torch.device]  # the inputs that are not on the kernel's device
    non_leaves: list[str]
    autocast: torch.dtype | None


class KernelAdapter(Adapter):
    """It serves one kernel after another."""

    name = "kernel"
    ops = None
    dtypes = tuple(abi.DTYPES)
    flags = abi.DECLINES_LATE

    def __init__(self, device: str) -> None:
        self.device = device
        self.kernel: Kernel | None = None
        self.attributes = Attributes(None)
        self.on_cache: Callable[[], object] = lambda: None  # after a run that leaves tensors in the module
        self.cancel: Callable[[], None] = lambda: None
        self.interruption: BaseException | None = None
        self._library = TorchLibrary(device)

    def start(self) -> dict[str, str]:
        return self._library.start()

    def supports(self, call: Call) -> Support:
        assert self.kernel
        return self.kernel.support

    def prepare(self, call: Call) -> Job:
        assert self.kernel
        return _Run(self, self.kernel, self._library, call)


class _Run(Job):
    """Backward runs forward again, as calls keep no state."""

    def __init__(self, adapter: KernelAdapter, kernel: Kernel, library: TorchLibrary, call: Call) -> None:
        self._adapter, self._kernel, self._library, self._call = adapter, kernel, library, call
        self._results: dict[str, Tensor] = {}
        self._leaked: dict[str, Tensor] = {}

    def run(self) -> None:
        try:
            with self._surroundings():
                self._allocations = Allocations(self._poison())
                self._results = self._compute()
                # On the call's stream and with no wait, as the next operator of a model would read them.
                for name, result in self._results.items():
                    self._library.wrap(self._call.results[name]).copy_(result.detach())
                if self._call.stream:  # its inputs are held back, while work on any other stream runs ahead
                    torch.cuda.synchronize()
        except (Failure, torch.AcceleratorError, *DEFECTS):
            raise
        except torch.OutOfMemoryError as error:  # no finding: the check's own copies may be why
            raise Misdeclared(f"the GPU has no room to check the kernel: {error}") from None
        except Exception as error:
            if self._is_unusual():
                raise Declined(f"{type(error).__name__}: {error}") from None
            raise
        except BaseException as error:  # an interrupt, or a test runner's own exception
            self._adapter.interruption = error
            self._adapter.cancel()
            raise

    def finish(self) -> None:
        self._library.synchronize()
        # The inputs' memory is only lent for the run.
        self._adapter.attributes.drop_views_of(self._library.wrap(t) for t in self._call.inputs.values() if t)
        if self._adapter.attributes.gained():
            self._adapter.on_cache()
        for name, result in self._results.items():
            if distance := self._allocations.overrun(result):
                raise Overran(f"the kernel wrote up to {distance} bytes past the end of {name}")
        for name, gradient in self._leaked.items():
            if gradient.any():
                raise Failure(f"grad.{name} is not 0, but the reference passes no gradient to {name}")

    @contextmanager
    def _surroundings(self) -> Iterator[None]:
        with ExitStack() as stack:
            if self._library.device == "cuda":
                stack.enter_context(torch.cuda.device(self._call.device_id))
                stack.callback(torch.cuda.set_stream, torch.cuda.current_stream())
                self._library.use_stream(self._call.stream)
            if dynamo := sys.modules.get(
                "torch._dynamo"
            ):  # past these limits it would run the plain function
                stack.enter_context(
                    dynamo.config.patch(recompile_limit=1 << 20, accumulated_recompile_limit=1 << 20)
                )
            yield

    def _is_unusual(self) -> bool:
        """A kernel may refuse a layout or an alignment that a probe has chosen, if it says so."""
        given, call = self._kernel.strides, self._call
        if any(
            t.address % 16 or not _same_steps(t, given[n]) for n, t in call.inputs.items() if t and n in given
        ):
            return True
        upstream = call.upstream.values() if call.backward else ()
        return any(t.address % 16 or not self._library.wrap(t).is_contiguous() for t in upstream)

    def _poison(self) -> Tensor:
        """What the harness has put into the results, so that it knows an unwritten element again."""
        for name, place in self._call.results.items():
            if place.count and place.itemsize > 1 and name not in self._kernel.promise.updates.values():
                return (
                    self._library.wrap(Place("f16", (), (), place.address, place.device_id))
                    .view(torch.int16)
                    .clone()
                )
        return torch.full((), _NAN_PAIR, dtype=torch.int16, device=self._library.device)

    def _input(self, name: str) -> Tensor:
        kernel, call = self._kernel, self._call
        tensor = self._library.wrap(call[name])
        if name in kernel.elsewhere:
            tensor = tensor.to(kernel.elsewhere[name])
        elif kernel.arguments.is_parameter(name) and _can_return(call[name], kernel.strides[name]):
            # No caller chooses its layout, as a probe does for the other arguments.
            tensor = tensor.new_empty_strided(tensor.shape, kernel.strides[name]).copy_(tensor)
        elif call.backward and name in kernel.promise.updates:
            tensor = tensor.clone()
        return tensor.requires_grad_(name in call.grads or name in kernel.promise.unreached)

    def _compute(self) -> dict[str, Tensor]:
        kernel, device = self._kernel, self._library.device
        leaves = {name: self._input(name) for name in kernel.strides}
        tensors = leaves | {name: _Alias.apply(leaves[name]) for name in kernel.non_leaves}
        with kernel.arguments.filled(tensors) as call, self._allocations.guarded():
            with torch.autocast(device, kernel.autocast) if kernel.autocast else ExitStack():
                results = self._named(kernel.function(*call.args, **call.kwargs), call)
            if not self._call.backward:
                return {name: results[name].detach() for name in self._call.outputs}
            with torch.autocast(device, enabled=False):
                return self._gradients(results, leaves)

    def _named(self, returned: Any, call: Filled) -> dict[str, Tensor]:
        promise = self._kernel.promise
        results = {result: call.afterwards(name, -1) for name, result in promise.updates.items()}
        promised = [(name, kind) for name, kind in promise.returns if kind is not None]
        leaves = [leaf for _, leaf in results_in(returned)]
        if len(leaves) == len(promise.returns):
            leaves = [
                leaf for leaf, (_, kind) in zip(leaves, promise.returns, strict=True) if kind is not None
            ]
        if promised and len(leaves) != len(promised):
            raise Failure(
                f"the kernel returns {len(leaves)} results, and the reference {len(promise.returns)}"
            )
        for (name, kind), leaf in zip(promised, leaves, strict=False):
            if isinstance(kind, torch.dtype):
                results[name] = self._checked(name, leaf, kind, self._call.outputs[name].shape)
            elif isinstance(leaf, Tensor) or leaf != kind:
                raise Failure(f"{name} is {leaf!r}, expected {kind!r}")
        return results

    def _checked(self, name: str, leaf: Any, dtype: torch.dtype, shape: tuple[int, ...]) -> Tensor:
        if isinstance(leaf, float) and not shape:  # as the trace makes of a reference's .item()
            return torch.tensor(leaf, dtype=dtype)
        tensor = self._library.accept(leaf)
        if tensor is None:
            raise Failure(f"{name} is {reprlib.repr(leaf)}, expected a tensor")
        if tensor.dtype != dtype:
            raise Failure(f"{name} has dtype {tensor.dtype}, and the reference's has {dtype}")
        tensor = torch.view_as_real(tensor) if tensor.is_complex() else tensor
        if tensor.shape != shape:
            raise Failure(f"{name} has shape {list(tensor.shape)}, and the reference's has {list(shape)}")
        return tensor

    def _gradients(self, results: dict[str, Tensor], leaves: dict[str, Tensor]) -> dict[str, Tensor]:
        call, promise, state = self._call, self._kernel.promise, self._kernel.arguments.state
        ends = [
            name for name in promise.differentiable if name in call.upstream and results[name].requires_grad
        ]
        if not ends:
            raise Failure("autograd cannot differentiate the kernel's results; pass backward=False")
        # An input may be two parameters, of which the kernel uses either.
        sources = [
            (name, tensor)
            for name in (*call.grads, *promise.unreached)
            for tensor in ([s.tensor for s in state[name]] if name in state else [leaves[name]])
        ]
        upstream = [self._library.wrap(call.upstream[name]).to(results[name].device) for name in ends]
        with warnings.catch_warnings():  # a parameter may belong to a graph that another stream made
            warnings.filterwarnings("ignore", "The AccumulateGrad node's stream")
            found = torch.autograd.grad(
                [results[n] for n in ends], [t for _, t in sources], upstream, allow_unused=True
            )
        gradients: dict[str, Tensor] = {}
        for (name, _), gradient in zip(sources, found, strict=True):
            if gradient is not None:
                gradient = gradient.to_dense()
                gradients[name] = gradients[name] + gradient if name in gradients else gradient
        self._leaked = {name: gradients[name] for name in promise.unreached if name in gradients}
        return {
            f"grad.{n}": gradients[n] if n in gradients else torch.zeros_like(leaves[n]) for n in call.grads
        }


def _same_steps(place: Place, strides: tuple[int, ...]) -> bool:
    return all(
        n < 2 or mine == theirs for n, mine, theirs in zip(place.shape, place.strides, strides, strict=True)
    )


def _can_return(place: Place, strides: tuple[int, ...]) -> bool:
    """Whether the tensor has left these strides, and a copy can have them again."""
    return not _same_steps(place, strides) and all(strides)


class _Alias(torch.autograd.Function):  # type: ignore[misc]
    """The same memory as a tensor that is no leaf, which autograd lets a kernel change in place."""

    @staticmethod
    def forward(_context: Any, tensor: Tensor) -> Tensor:
        return tensor.data

    @staticmethod
    def backward(_context: Any, gradient: Tensor) -> Tensor:
        return gradient
