"""Where in the user's code a call was made."""

from __future__ import annotations

import os
import sys
from types import FrameType

import torch

from opjudge.errors import Untraceable
from opjudge.tracing.graph import Line

_NOT_THE_USERS = tuple(os.path.dirname(path) + os.sep for path in (torch.__file__, os.path.dirname(__file__)))


def users_line() -> Line | None:
    frame: FrameType | None = sys._getframe(1)
    while frame and frame.f_code.co_filename.startswith(_NOT_THE_USERS):
        frame = frame.f_back
    return Line(frame.f_code.co_filename, frame.f_lineno) if frame else None


def refusal(what: str) -> Untraceable:
    return Untraceable(f"{users_line()}: the reference {what}")
