"""Usage: ./dev bench [NAME]. Without a name it runs them all."""

import importlib
import pkgutil
import signal
import sys
from pathlib import Path

# A trailing underscore keeps a file from hiding a standard module from the scripts in this folder.
available = {
    module.name.rstrip("_"): module.name
    for module in pkgutil.iter_modules([str(Path(__file__).parent)])
    if module.name[0] != "_"
}
wanted = sys.argv[1:] or list(available)
if unknown := set(wanted) - set(available):
    sys.exit(
        f"./dev bench: there is no benchmark {', '.join(sorted(unknown))}. Choose from {', '.join(available)}"
    )
# As for Ctrl-C, so that a benchmark takes its cluster down.
signal.signal(signal.SIGTERM, signal.default_int_handler)
sys.exit(max(importlib.import_module(f"bench.{available[name]}").main() for name in wanted))
