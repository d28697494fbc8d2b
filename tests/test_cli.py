"""The frame of the command line."""

import re
import subprocess

import pytest


def commands(opjudge):
    listing = opjudge("--help").stdout.split("Commands:\n")[1]
    return re.findall(r"^  (\w+)", listing, re.MULTILINE)


def test_version(opjudge):
    assert re.fullmatch(r"opjudge \d+\.\d+\.\d+\n", opjudge("--version").stdout)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "Usage: opjudge COMMAND"),
        (["marge"], 'there is no command "marge"; did you mean "merge"?'),
        (["merge", "--jsno", "a"], "merge has no option --jsno; did you mean --json?"),
        (["merge", "--json"], "--json needs a value: --json FILE"),
        (["merge", "--json", "--html", "a"], "--json needs a value"),
        (["merge", "--json=a", "--json=b"], "--json is given twice"),
        (["merge", "--", "--help"], "--help"),
        (["merge"], "no report is named"),
    ],
)
def test_bad_usage(opjudge, words, message):
    outcome = opjudge(*words)
    assert (outcome.status, outcome.stdout) == (2, "")
    assert message in outcome.stderr


def test_the_help_the_manual_and_the_completion_have_the_same_options(opjudge):
    manual, completion = opjudge("man").stdout.replace("\\-", "-"), opjudge("completion").stdout

    def complete(*words):
        script = 'COMP_WORDS=(opjudge "$@"); COMP_CWORD=$#; _opjudge; echo "${COMPREPLY[@]}"'
        command = ["bash", "-c", completion + script, "bash", *words]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()

    assert complete("") == commands(opjudge)
    assert complete("mer") == ["merge"]
    for command in commands(opjudge):
        options = re.findall(r"^  (--[\w-]+)", opjudge(command, "--help").stdout, re.MULTILINE)
        section = manual.split(f".SS opjudge {command} ")[1].split("\n.S")[0]
        assert re.findall(r"\\fB(--[\w-]+)", section) == options
        assert complete(command, "--") == ["--help", *options]
