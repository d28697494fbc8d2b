"""What `opjudge import` runs: import_onnx.py OPJUDGE [OPTION...] -- PATH..."""

import sys

from opjudge.loader import missing_module
from opjudge.terminal import say

if __name__ == "__main__":
    try:
        from opjudge.importing.command import main

        sys.exit(main(sys.argv[1:]))
    except ModuleNotFoundError as error:
        say(f"opjudge: {missing_module(error)}", file=sys.stderr)
        sys.exit(2)
