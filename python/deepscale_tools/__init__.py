"""Starts the wheel's programs. It is apart from the package, so that they do not wait for PyTorch."""

import os
import signal
import sys

# These programs do what the name says that they are called by.
ALIASES = dict.fromkeys(["3dtrn", "kubectl-deepscale", "sps2mfu", "sps2tpd"], "deepscale")
ALIASES |= dict.fromkeys(["topoassign", "topoeval"], "topoviz")
IN_PYTHON = ("deepscale-generate", "deepscale-tokenize")


def main() -> None:
    name = os.path.basename(sys.argv[0])
    program = os.path.join(os.path.dirname(__file__), "bin", ALIASES.get(name, name))
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # which Python ignores
        signal.signal(number, signal.SIG_DFL)
    if name in IN_PYTHON:
        os.execv(sys.executable, [sys.executable, program, *sys.argv[1:]])
    os.execv(program, sys.argv)
