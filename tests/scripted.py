"""Scripts for `watch` and `capture`, and a way to run them without importing PyTorch each time."""

import multiprocessing
import os
import sys
import textwrap

from driver import Outcome

# On one line, so that a script's own lines count from 2.
IMPORTS = "import ctypes, os, signal, torch, torch.nn.functional as F; from torch import nn; "
IMPORTS += (
    "kernels = torch.library.Library('aten', 'IMPL'); import warnings; warnings.simplefilter('ignore')\n"
)

SECOND_CALL = """
    def softmax(x, dim, half):  # it forgets to subtract the maximum
        return x.exp() / x.exp().sum(dim, keepdim=True)
    kernels.impl("_softmax", softmax, "CPU")
    for scale in (1, 100):
        torch.softmax(torch.tensor([0., 1.]) * scale, 0)
"""
IN_PLACE_GRADIENT = """
    kernels.impl("threshold_backward", lambda g, y, threshold: g * 7, "CPU")
    F.relu(torch.randn(4, 9, requires_grad=True).clone(), inplace=True).sum().backward()
"""
MISCOMPILED = """
    def miscompile(module, _):
        for node in module.graph.find_nodes(op="call_function", target=torch.tanh):
            node.target = torch.sigmoid
        module.recompile()
        return module
    def f(x):
        return torch.tanh(x)
    assert torch.compile(f, backend=miscompile)(torch.ones(1)).item() < 0.75
"""
CRASHES = """
    x = torch.tanh(torch.relu(torch.randn(4, 4)))
    kernels.impl("tanh", lambda x: os.kill(os.getpid(), signal.SIGSEGV), "CPU")
    x = torch.tensor([0.5, float("inf"), 2])
    torch.sigmoid(torch.tanh(x))
"""
CRASHES_UNSEEN = """
    torch.ones(3).exp()
    ctypes.string_at(0)
"""


def _main(folder, words):
    from opjudge.watching import command, lines

    os.chdir(folder)
    lines.START = os.path.join(folder, "")
    for descriptor, name in ((1, "stdout"), (2, "stderr")):
        os.dup2(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), descriptor)
    sys.exit(command.main(words))


def write_script(folder, source, name="train.py"):
    (folder / name).write_text(IMPORTS + textwrap.dedent(source).lstrip("\n"))


def run_script(opjudge, command, source, *words, arguments=()):
    """As the program would. Each word is a whole option, such as `--op=mm`."""
    write_script(opjudge.folder, source)
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["opjudge.watching.recorder", "opjudge.watching.command"])
    process = context.Process(
        target=_main, args=(opjudge.folder, [command, *words, "--", "train.py", *arguments])
    )
    process.start()
    process.join()
    return Outcome(process.exitcode, *((opjudge.folder / name).read_text() for name in ("stdout", "stderr")))
