"""Names and messages can hold any characters. This keeps them from acting on a terminal."""

from __future__ import annotations

import os
import re
import shlex
from typing import TextIO

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def escaped(text: str) -> str:
    """Newlines and tabs stay."""
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def shell_word(text: str) -> str:
    """Quoted so that a shell reads it back, with nothing left to escape."""

    def spelled(found: re.Match[str]) -> str:
        return "'$'" + "".join(f"\\x{byte:02x}" for byte in os.fsencode(found[0])) + "''"

    return _CONTROL.sub(spelled, shlex.quote(text))


def say(text: str, file: TextIO | None = None) -> None:
    print(escaped(text), file=file)
