"""The Python call. PyTorch is imported only when one is made."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

from opjudge.errors import Untraceable
from opjudge.options import Keywords, Options
from opjudge.result import Result

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from opjudge.watching.block import Watch

Function = Callable[..., Any]


def check(kernel: Function, reference: Function, /, *args: Any, **options: Unpack[Keywords]) -> Result:
    """Judges `kernel(*args)` and its gradients against what `reference(*args)` means.

    Raises Untraceable for a reference that opjudge cannot express."""
    from opjudge.checking.judging import judge

    __tracebackhide__ = True
    try:
        return judge(kernel, reference, args, Options.of(options))
    except Untraceable as error:  # it names the user's line, and the tracer's frames would bury that
        raise error.with_traceback(None) from None


def assert_correct(kernel: Function, reference: Function, /, *args: Any, **options: Unpack[Keywords]) -> None:
    """As `check`, but raises AssertionError for anything but a pass that is not weak."""
    __tracebackhide__ = True
    if not (result := check(kernel, reference, *args, **options)):
        raise AssertionError(str(result))


def fuzz(
    kernel: Function,
    reference: Function,
    make: Function,
    sizes: Mapping[str, Any] | None = None,
    seconds: float = 10,
    **options: Unpack[Keywords],
) -> list[Result]:
    """Checks the arguments that `make(**sizes)` returns, and gives the smallest failing call of each cause.

    A size is a pair of bounds, both included, a range, or a list of choices."""
    from opjudge.checking.search import Search

    return Search(kernel, reference, make, sizes or {}, Options.of(options)).run(seconds)


def watch(*, raises: bool = True, **options: Any) -> AbstractContextManager[Watch]:
    """Judges every call that PyTorch makes within the block. The options are those of `opjudge watch`.

    With `raises`, the block ends with AssertionError on a finding, and CheckError if nothing was judged."""
    from opjudge.watching.block import watching
    from opjudge.watching.settings import Settings

    return watching(Settings(**options), raises=raises)
