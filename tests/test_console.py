"""What a run prints while it goes, on a terminal and in a log."""

import contextlib
import os
import pty
import subprocess

import pytest

from saved import HOSTILE


@pytest.fixture
def wrong(write_case):
    case = {
        "name": HOSTILE.replace("\u202e", ""),
        "op": "relu",
        "inputs": {"x": {"data": [1, 2]}},
        "observed": {"mine": {"y": {"data": [1, 3]}}},
    }
    return write_case([case, case | {"name": "other", "observed": {"mine": {"y": {"data": [1, 2]}}}}])


def on_terminal(opjudge, *words, **env):
    reader, writer = pty.openpty()
    env = os.environ | {"TERM": "xterm", "NO_COLOR": ""} | env
    with subprocess.Popen([opjudge.path, *words], stdout=writer, env=env):
        os.close(writer)
        shown = b""
        with contextlib.suppress(OSError):  # how a terminal ends
            while chunk := os.read(reader, 4096):
                shown += chunk
    os.close(reader)
    return shown.decode()


def test_a_terminal_has_colour_unless_asked_not_to(opjudge, wrong):
    words = ["run", wrong, "--backend", "observed"]
    assert "\x1b[1;31mmismatch: relu on observed:mine" in on_terminal(opjudge, *words)
    assert "\x1b" not in on_terminal(opjudge, *words, NO_COLOR="1").replace("\r\x1b[K", "")
    assert "\x1b" not in on_terminal(opjudge, *words, TERM="dumb")


def test_a_log_is_plain_and_names_the_element(opjudge, wrong):
    out = opjudge("run", wrong, "--backend", "observed").stdout
    assert "\x1b" not in out
    assert out.splitlines()[1].startswith("mismatch: </script>")
    assert "y[1] is 3, accepted 2 to 2" in out


def test_the_printed_command_repeats_the_finding_and_nothing_else(opjudge, wrong, tmp_path):
    out = opjudge("run", wrong, "--backend", "observed").stdout
    command = out.split("repeat: ")[1].splitlines()[0]
    env = os.environ | {"PATH": f"{opjudge.path.parent}:{os.environ['PATH']}"}
    again = subprocess.run(["bash", "-c", command], env=env, cwd=tmp_path, capture_output=True, check=False)
    assert (again.returncode, again.stderr) == (1, b"")
    assert again.stdout.splitlines()[-1].startswith(b"1 check in ")


def test_backends_that_cannot_run_take_one_line(opjudge, wrong):
    outcome = opjudge.run(wrong, env={"CUDA_VISIBLE_DEVICES": ""})
    lines = [line for line in outcome.stdout.splitlines() if "cudnn" in line]
    assert len(lines) == 1
    assert lines[0].startswith("Not run: ")
    assert "(" in lines[0]
